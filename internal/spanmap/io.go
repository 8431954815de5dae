package spanmap

import "github.com/tracefold/tracefold/internal/jsonv"

// sides are a span's input and output.
type sides struct{ input, output jsonv.Value }

func (s *span) inputOutput() sides {
	io := s.firstFamily()
	if s.ParentSpanID == "" {
		io = sides{or(io.input, s.get(traceInputKey)), or(io.output, s.get(traceOutputKey))}
	}
	return io
}

// firstFamily takes both sides from the first family that applies. Later families fill a side that it left blank.
func (s *span) firstFamily() sides {
	var io sides
	won := false
	for _, f := range s.families {
		next, applies := f.read(s)
		if !applies {
			continue
		}
		if !won {
			io, won = next, true
		}
		if blank(io.input) && next.input.Filled() {
			io.input = next.input
		}
		if blank(io.output) && next.output.Filled() {
			io.output = next.output
		}
		if !blank(io.input) && !blank(io.output) {
			break
		}
	}
	return io
}

// blank reports whether a side is unset or {}.
func blank(v jsonv.Value) bool {
	return !v.IsSet() || v.Str() == "{}" || (v.Kind() == jsonv.Object && !v.Filled())
}

// given reports whether v is an input or output worth having. 0 and false are.
func given(v jsonv.Value) bool { return v.IsSet() && (v.Kind() != jsonv.String || v.Filled()) }

// either applies if one of the sides is given.
func either(input, output jsonv.Value) (sides, bool) {
	return sides{input, output}, given(input) || given(output)
}

// pair is the family of two attributes that pass through unchanged.
func pair(inputKey, outputKey string) func(*span) (sides, bool) {
	return func(s *span) (sides, bool) { return either(s.get(inputKey), s.get(outputKey)) }
}

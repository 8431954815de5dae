package spanmap

import (
	"slices"

	"github.com/tracefold/tracefold/internal/base/jsonv"
)

// sides are a span's input and output. Either one is called a side.
type sides struct{ input, output jsonv.Value }

func (s *span) inputOutput() sides {
	io := s.applyIORules()
	if blank(io.input) {
		io.input = or(known.input.first(s), io.input)
	}
	if blank(io.output) {
		io.output = or(known.output.first(s), io.output)
	}
	if s.isRoot() {
		io = sides{or(io.input, s.get(traceInputKey)), or(io.output, s.get(traceOutputKey))}
	}
	return io
}

// isRoot reports whether a span has no parent, or is marked as the first span of its application.
func (s *span) isRoot() bool {
	return s.ParentSpanID == "" || isTrue(s.get(appRootKey)) || isTrue(s.get(asRootKey))
}

// applyIORules takes both sides from the first ioRule that applies. Later rules fill a side that is still blank.
func (s *span) applyIORules() sides {
	var io sides
	won := false
	for _, rule := range s.ioRules {
		next, applies := rule.read(s)
		if !applies {
			continue
		}
		if !won {
			io = next
			won = true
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

// given reports whether v is set and is not the empty string. Unlike Truthy, it holds for 0 and false.
func given(v jsonv.Value) bool { return v.IsSet() && (v.Kind() != jsonv.String || v.Filled()) }

// either is the result of an ioRule that applies if one of the sides is given.
func either(input, output jsonv.Value) (sides, bool) {
	return sides{input, output}, given(input) || given(output)
}

// pair is the ioRule for two attributes that pass through unchanged.
func pair(inputKey, outputKey string) func(*span) (sides, bool) {
	return func(s *span) (sides, bool) { return either(s.get(inputKey), s.get(outputKey)) }
}

// take returns the first of some attributes that is given and not yet taken, and keeps it out of the metadata.
// The other attributes stay in the metadata.
func (s *span) take(keys ...string) jsonv.Value {
	for _, key := range keys {
		if v := s.get(key); given(v) && !slices.Contains(s.taken, key) {
			s.taken = append(s.taken, key)
			return v
		}
	}
	return jsonv.Value{}
}

// taking is the input or output rule that takes one of some attributes.
func taking(keys ...string) func(*span) jsonv.Value {
	return func(s *span) jsonv.Value { return s.take(keys...) }
}

// takingIndexed is taking for values that are spread over keys such as root.0.id.
func takingIndexed(roots ...string) func(*span) jsonv.Value {
	return func(s *span) jsonv.Value {
		for _, root := range roots {
			if !s.anyUnder(root) {
				continue
			}
			if v, _ := s.rebuild(root, nil); !blank(v) {
				s.taken = append(s.taken, root)
				return v
			}
		}
		return jsonv.Value{}
	}
}

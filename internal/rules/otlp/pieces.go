package otlp

import "iter"

// spanOverhead is what even an empty span costs once it is a row.
const spanOverhead = 500

// Pieces yields the trace cut into payloads, each with its weight: the bytes of its spans once each has its resource
// and scope. A piece ends with the span that takes it to limit, but not before it outweighs its own copy of those.
func (t Trace) Pieces(limit int) iter.Seq2[Trace, int] {
	return func(yield func(Trace, int) bool) {
		s, spans := t.unpack()
		for start, end := 0, 0; start < len(spans); start = end {
			weight, shared := 0, 0
			for ; end < len(spans) && weight < max(limit, 2*repeatFactor*shared); end++ {
				o := &s.export.origins[spans[end].origin]
				shared = len(o.resource) + len(o.scope)
				weight += spanOverhead + shared + len(spans[end].span)
			}
			piece := t
			if end-start < len(spans) {
				piece = s.pack(t.ID, spans[start:end])
			}
			if !yield(piece, weight) {
				return
			}
		}
	}
}

// unpack returns the spans of the payload, and a splitter that knows their origins and can pack any of them again.
func (t Trace) unpack() (*splitter, []placed) {
	s := new(splitter)
	spans := make([]placed, 0, t.Spans)
	for group, resources := 0, (reader{rest: t.Payload}); resources.next(); group++ {
		if resources.tag != exportResourceSpans {
			continue
		}
		resource := header(resources.bytes)
		for scopes := (reader{rest: resources.bytes}); scopes.next(); {
			if scopes.tag != groupItem {
				continue
			}
			s.export.origins = append(s.export.origins, origin{group, resource, header(scopes.bytes)})
			for r := (reader{rest: scopes.bytes}); r.next(); {
				if r.tag == groupItem {
					spans = append(spans, placed{origin: len(s.export.origins) - 1, span: r.bytes})
				}
			}
		}
	}
	return s, spans
}

func (s *splitter) pack(traceID string, spans []placed) Trace {
	w := writer{make([]byte, 0, s.payloadSize(spans))}
	s.write(&w, spans)
	return Trace{traceID, len(spans), w.b}
}

// Nests reports whether an attribute of the trace is nested more than depth levels deep.
func (t Trace) Nests(depth int) bool {
	return depth < MaxDepth && check(t.Payload, tracesMessage, MaxDepth-depth) != nil
}

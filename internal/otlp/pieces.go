package otlp

import "iter"

// Pieces yields the trace cut into payloads that each have about size bytes of spans, or one larger span.
func (t Trace) Pieces(size int) iter.Seq[Trace] {
	return func(yield func(Trace) bool) {
		if len(t.Payload) <= size {
			yield(t)
			return
		}
		var s splitter
		var spans []placed
		for group, resources := 0, (reader{rest: t.Payload}); resources.next(); group++ {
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
		for start, end := 0, 0; start < len(spans); start = end {
			bytes := 0
			for ; end < len(spans) && bytes < size; end++ {
				bytes += len(spans[end].span)
			}
			w := writer{make([]byte, 0, bytes+bytes/8)}
			if s.write(&w, spans[start:end]); !yield(Trace{t.ID, end - start, w.b}) {
				return
			}
		}
	}
}

// Nests reports whether an attribute of the trace is nested more than depth levels deep.
func (t Trace) Nests(depth int) bool {
	return depth < MaxDepth && check(t.Payload, tracesMessage, MaxDepth-depth) != nil
}

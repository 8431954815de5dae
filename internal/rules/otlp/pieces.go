package otlp

import (
	"iter"
	"slices"

	"github.com/tracefold/tracefold/internal/base/row"
)

// Pieces yields the trace cut into payloads, each with its weight: the bytes of its spans once each has its resource
// and scope, or the weight of their parts if that is more. A piece ends with the span that takes its weight to limit.
// A piece with a very large resource or scope takes more spans, since every piece has to repeat them.
func (t Trace) Pieces(limit int) iter.Seq2[Trace, int] {
	return func(yield func(Trace, int) bool) {
		s, spans := t.unpack()
		for start, end := 0, 0; start < len(spans); start = end {
			var weight, originBytes, originParts int
			for ; end < len(spans) && weight < max(limit, 2*repeatFactor*originBytes); end++ {
				p := spans[end]
				if end == start || p.origin != spans[end-1].origin {
					originBytes, originParts = s.export.origins[p.origin].weight()
				}
				weight += max(SpanOverhead+originBytes+len(p.span), originParts+partsWeight(p.span, spanMessage, 0))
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
	var d decoder
	groups := 0
	for group := range d.each(t.Payload, exportResourceSpans) {
		resource := header(group)
		for scoped := range d.each(group, groupItem) {
			s.export.origins = append(s.export.origins, origin{groups, resource, header(scoped)})
			for span := range d.each(scoped, groupItem) {
				spans = append(spans, placed{origin: len(s.export.origins) - 1, span: span})
			}
		}
		groups++
	}
	return s, spans
}

func (s *splitter) pack(traceID string, spans []placed) Trace {
	w := writer{make([]byte, 0, s.payloadSize(spans))}
	s.write(&w, spans)
	return Trace{traceID, len(spans), w.b}
}

// AddAttributes gives spans further attributes, which replace any of the same key.
// The map's key is a span's position in what Decode returns for the payload.
func (t *Trace) AddAttributes(added map[int]row.Map[string]) {
	s, spans := t.unpack()
	for position, attributes := range added {
		w := writer{slices.Clip(spans[position].span)}
		for _, attribute := range attributes {
			start := w.open(spanAttribute)
			w.text(pairKey, attribute.Key)
			w.text(pairValue, stringValue(attribute.Value))
			w.close(start)
		}
		spans[position].span = w.b
	}
	*t = s.pack(t.ID, spans)
}

// Nests reports whether an attribute of the trace is nested more than depth levels deep.
func (t Trace) Nests(depth int) bool {
	return depth < MaxDepth && check(t.Payload, tracesMessage, MaxDepth-depth) != nil
}

// HasRoot reports whether one of the trace's spans has no parent.
func (t Trace) HasRoot() bool {
	for span := range items(t.Payload) {
		if idsOf(span).parent.size() == 0 {
			return true
		}
	}
	return false
}

// Service returns the service.name in the resource of the trace's first span.
func (t Trace) Service() string {
	var d decoder
	for group := range d.each(t.Payload, exportResourceSpans) {
		return d.resource(group).Get("service.name").Str()
	}
	return ""
}

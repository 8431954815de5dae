package otlp

import "github.com/tracefold/tracefold/internal/base/row"

// AddAttributes gives spans further attributes, which replace any of the same key.
// The map is filed by a span's position in what Decode returns for the payload.
func (t *Trace) AddAttributes(added map[int]row.Map[string]) {
	var d decoder
	w := writer{make([]byte, 0, len(t.Payload)+128*len(added))}
	position := 0
	for group := range d.each(t.Payload, exportResourceSpans) {
		groupStart := w.open(exportResourceSpans)
		w.b = append(w.b, header(group)...)
		for scoped := range d.each(group, groupItem) {
			scopeStart := w.open(groupItem)
			w.b = append(w.b, header(scoped)...)
			for span := range d.each(scoped, groupItem) {
				w.spanWith(span, added[position])
				position++
			}
			w.close(scopeStart)
		}
		w.close(groupStart)
	}
	t.Payload = w.b
}

func (w *writer) spanWith(span []byte, attributes row.Map[string]) {
	spanStart := w.open(groupItem)
	w.b = append(w.b, span...)
	for _, attribute := range attributes {
		pairStart := w.open(spanAttribute)
		w.text(pairKey, attribute.Key)
		valueStart := w.open(pairValue)
		w.text(valueString, attribute.Value)
		w.close(valueStart)
		w.close(pairStart)
	}
	w.close(spanStart)
}

package otlp

import (
	"math"
	"strconv"

	"github.com/tracefold/tracefold/internal/base/nocopy"

	"github.com/tracefold/tracefold/internal/base/row"
)

// Redactor decides what becomes of each piece of a span. It returns what it leaves alone as it is.
type Redactor interface {
	// Text redacts a string, or bytes, which need not be UTF-8.
	Text(s string) string
	// Number returns the text that stands in for a number, if that must go.
	Number(decimal string) (instead string, hidden bool)
	// Named returns the text that stands in for the whole value of a key, if that must go.
	Named(key string) (instead string, hidden bool)
	// Key redacts a key. renamed is the redactor's memory of one list, by which it keeps the keys distinct.
	Key(key string, renamed *map[string]string) string
}

// Redact passes everything in the payloads through r, except for ids, times and counts. Unknown fields, and values
// that a later one overrides, are left out. The error is ErrTooLarge.
func (e *Export) Redact(r Redactor, maxBytes int) error {
	var d decoder
	for i := range e.Traces {
		payload := e.Traces[i].Payload
		w := redaction{writer{make([]byte, 0, len(payload)+len(payload)/16)}, r}
		for group := range d.each(payload, exportResourceSpans) {
			groupStart := w.open(exportResourceSpans)
			w.fields(group, resourceHeader)
			for scoped := range d.each(group, groupItem) {
				scopeStart := w.open(groupItem)
				w.fields(scoped, scopeHeader)
				for span := range d.each(scoped, groupItem) {
					w.message(groupItem, span, spanMessage)
				}
				w.close(scopeStart)
			}
			w.close(groupStart)
		}
		if maxBytes -= len(w.b); maxBytes < 0 {
			return ErrTooLarge
		}
		e.Traces[i].Payload = w.b
	}
	return d.err
}

type redaction struct {
	writer
	Redactor
}

func (w *redaction) message(t tag, b []byte, m message) {
	start := w.open(t)
	if m == valueMessage {
		w.value(valueOf(b))
	} else {
		w.fields(b, m)
	}
	w.close(start)
}

func (w *redaction) fields(b []byte, m message) {
	var renamed map[string]string
	for r := (reader{rest: b}); r.next(); {
		for i := range layouts[m] {
			f := &layouts[m][i]
			switch {
			case !f.holds(r.tag):
				continue
			case f.inner == pairMessage:
				w.pair(r.tag, r.bytes, &renamed)
			case f.inner != opaque:
				w.message(r.tag, r.bytes, f.inner)
			case r.tag&7 != delimited:
				w.number(r.tag, r.number)
			case f.form == formID || (f.form == formTime && isTime(r)):
				w.bytes(r.tag, r.bytes)
			default:
				w.text(r.tag, w.Text(nocopy.String(r.bytes)))
			}
			break
		}
	}
}

func isTime(r reader) bool {
	_, ok := timeOf(&r, new(row.Adjustments))
	return ok
}

func (w *redaction) pair(t tag, b []byte, renamed *map[string]string) {
	key, value, hasValue := pairOf(b)
	start := w.open(t)
	w.text(pairKey, w.Key(nocopy.String(key), renamed))
	if instead, hidden := w.Named(nocopy.String(key)); hidden {
		valueStart := w.open(pairValue)
		w.text(valueString, instead)
		w.close(valueStart)
	} else if hasValue {
		w.message(pairValue, value, valueMessage)
	}
	w.close(start)
}

func (w *redaction) value(v reader) {
	switch v.tag {
	case valueString, valueBytes, valueIntText:
		w.text(v.tag, w.Text(nocopy.String(v.bytes)))
	case valueBool:
		w.number(v.tag, v.number)
	case valueInt:
		w.numberUnlessHidden(v, strconv.FormatInt(int64(v.number), 10))
	case valueDouble:
		w.numberUnlessHidden(v, double(math.Float64frombits(v.number)).Text())
	case valueArray:
		w.message(v.tag, v.bytes, arrayMessage)
	case valuePairs:
		w.message(v.tag, v.bytes, pairsMessage)
	}
}

func (w *redaction) numberUnlessHidden(v reader, decimal string) {
	if instead, hidden := w.Number(decimal); hidden {
		w.text(valueString, instead)
	} else {
		w.number(v.tag, v.number)
	}
}

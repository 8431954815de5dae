package otlp

import (
	"slices"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/nocopy"
)

// A log record is stored in the form of a span, so that masking, media extraction and all else that works on a
// payload has one form to know. That span has the record's ids and attributes. Its name is the event's name, its start
// and end are the record's time and observed time, and its body is the attribute BodyKey.

const (
	// BodyKey is the attribute that holds a log record's body.
	BodyKey = "log.body"
	// EventNameKey is the attribute that named an event before log records had a field for that.
	EventNameKey = "event.name"
)

// SplitLogs is SplitProto or SplitJSON for an ExportLogsServiceRequest.
func SplitLogs(body []byte, asJSON bool, maxBytes int, wanted func(eventName string) bool) (*Export, error) {
	return Split(Request{Signal: Logs, Body: body, AsJSON: asJSON, MaxBytes: maxBytes, Wanted: wanted})
}

// protoLogRecord takes one LogRecord.
func (s *splitter) protoLogRecord(record []byte) error {
	name, err := protoEventName(record)
	if err != nil {
		return err
	}
	if !s.wanted(nocopy.String(name)) {
		s.export.Discarded++
		return nil
	}
	w := writer{make([]byte, 0, len(record)+len(name)+len(BodyKey)+16)}
	w.bytes(spanName, name)
	_ = s.reserve(cap(w.b)) // The splitter keeps the error.
	var body []byte
	for r := (reader{rest: record}); r.next(); {
		switch r.tag {
		case logTraceID:
			w.bytes(spanTraceID, r.bytes)
		case logSpanID:
			w.bytes(spanID, r.bytes)
		case logTime:
			w.number(spanStart, r.number)
		case logObservedTime:
			w.number(spanEnd, r.number)
		case logAttribute:
			w.bytes(spanAttribute, r.bytes)
		case logBody:
			body = r.bytes
		}
	}
	if len(body) > 0 {
		start := w.open(spanAttribute)
		w.text(pairKey, BodyKey)
		w.bytes(pairValue, body)
		w.close(start)
	}
	if err := check(w.b, spanMessage, 0); err != nil {
		return err
	}
	s.add(w.b)
	return nil
}

func protoEventName(record []byte) ([]byte, error) {
	var name, attribute []byte
	r := reader{rest: record}
	for r.next() {
		switch r.tag {
		case logEventName:
			name = r.bytes
		case logAttribute:
			key, value := pairOf(r.bytes)
			if string(key.bytes) == EventNameKey {
				attribute = valueOf(value.bytes).bytes
			}
		}
	}
	if len(name) == 0 {
		name = attribute
	}
	return name, r.err()
}

// logRecord writes a LogRecord as a span, and reports whether it is wanted.
func (t *transcoder) logRecord(v jsonv.Value) bool {
	name := jsonEventName(v)
	if !t.split.wanted(name) {
		return false
	}
	t.text(spanName, name)
	t.time(spanStart, field(v, "timeUnixNano", "time_unix_nano"))
	t.time(spanEnd, field(v, "observedTimeUnixNano", "observed_time_unix_nano"))
	t.attributes(spanAttribute, t.list(v.Get("attributes"), "attributes"), 0)
	if body := v.Get("body"); body.Filled() {
		start := t.open(spanAttribute)
		t.text(pairKey, BodyKey)
		t.anyValue(pairValue, body, 0)
		t.close(start)
	}
	t.requiredID(spanTraceID, field(v, "traceId", "trace_id"), traceIDSize, "traceId")
	t.requiredID(spanID, field(v, "spanId", "span_id"), spanIDSize, "spanId")
	return true
}

func jsonEventName(record jsonv.Value) string {
	if name := field(record, "eventName", "event_name").Str(); name != "" {
		return name
	}
	var value jsonv.Value
	for pair := range record.Get("attributes").EachItem {
		if pair.Get("key").Str() == EventNameKey {
			value = pair.Get("value")
		}
	}
	if value.Kind() == jsonv.Object {
		value = field(value, "stringValue", "string_value")
	}
	return value.Str()
}

// isZero reports whether an id is all zeros, which is how some SDKs say that a record was made outside any span.
func (i id) isZero() bool {
	return !i.isText && !slices.ContainsFunc(i.bytes, func(b byte) bool { return b != 0 })
}

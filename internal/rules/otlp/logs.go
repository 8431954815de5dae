package otlp

import (
	"cmp"
	"iter"
	"slices"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
)

// LogRecord is one event in a payload of logs.
type LogRecord struct {
	TraceID, SpanID string
	// ID is the same for a record that is sent again, and differs between all others of the span.
	ID uint64
	// Time and Observed are in nanoseconds. Time is the observed time if the record had no other, and 0 if it had none.
	Time, Observed uint64
	// Data is the record as the payload has it. DecodeEvent reads it.
	Data []byte
}

// readLogRecord reads all but the content of a record.
func readLogRecord(data []byte) LogRecord {
	record := LogRecord{Data: data}
	var ids spanIDs
	for r := (reader{rest: data}); r.next(); {
		switch r.tag {
		case spanStart, spanStartText:
			record.Time = nanoseconds(&r)
		case spanEnd, spanEndText:
			record.Observed = nanoseconds(&r)
		case logRecordID:
			record.ID = r.number
		default:
			ids.read(&r)
		}
	}
	record.Time = cmp.Or(record.Time, record.Observed)
	record.TraceID = string(ids.trace.append(nil))
	record.SpanID = string(ids.span.append(nil))
	return record
}

// nanoseconds reads the current field as a time, or returns 0.
func nanoseconds(r *reader) uint64 {
	if r.tag&7 == fixed64 {
		return r.number
	}
	micros, _ := timeOf(r, new(row.Adjustments))
	return uint64(micros) * 1000
}

// IdentifyLogs gives each record of an export of logs its ID, and one without a time that of the record before it.
// It must run before media are extracted, because that may fail for a request and succeed for its retry.
//
// OTLP gives a record no id, and a conversation may hold the same message twice with the same time. So a record is
// known by its position among the request's records with the same span and times, and by the content of all these.
func (e *Export) IdentifyLogs() {
	for i := range e.Traces {
		e.Traces[i].identifyLogs()
	}
}

func (t *Trace) identifyLogs() {
	type moment struct {
		spanID         string
		time, observed uint64
	}
	s, records := t.unpack()
	moments := make([]moment, len(records))
	previous := map[string]moment{}
	digests := map[moment]uint64{}
	for i := range records {
		record := readLogRecord(records[i].span)
		moments[i] = moment{record.SpanID, record.Time, record.Observed}
		before := previous[record.SpanID]
		if record.Time == 0 && before.time > 0 {
			w := writer{slices.Clip(record.Data)}
			w.number(spanStart, before.time)
			w.number(spanEnd, before.observed)
			moments[i] = before
			records[i].span = w.b
		}
		previous[record.SpanID] = moments[i]
		digests[moments[i]] = chain(digests[moments[i]], records[i].span)
	}
	const idBytes = 10
	all := writer{make([]byte, 0, len(t.Payload)+idBytes*len(records))}
	for i := range records {
		// Each record of a moment takes the next link of one chain of hashes.
		digests[moments[i]] = chain(digests[moments[i]], nil)
		start := len(all.b)
		all.b = append(all.b, records[i].span...)
		all.number(logRecordID, digests[moments[i]])
		records[i].span = all.b[start:]
	}
	*t = s.pack(t.ID, records)
}

// BySpan yields the logs of each span as a payload of their own, with the span's id.
func (t Trace) BySpan() iter.Seq2[string, Trace] {
	return func(yield func(string, Trace) bool) {
		s, records := t.unpack()
		var spanIDs []string
		bySpan := map[string][]placed{}
		for _, record := range records {
			spanID := readLogRecord(record.span).SpanID
			if bySpan[spanID] == nil {
				spanIDs = append(spanIDs, spanID)
			}
			bySpan[spanID] = append(bySpan[spanID], record)
		}
		for _, spanID := range spanIDs {
			if !yield(spanID, s.pack(t.ID, bySpan[spanID])) {
				return
			}
		}
	}
}

// DecodeLogs returns the records of a payload of logs, in order. They share its memory, so it must never change.
func DecodeLogs(payload []byte) ([]LogRecord, error) {
	if err := check(payload, tracesMessage, 0); err != nil {
		return nil, err
	}
	_, encoded := Trace{Payload: payload}.unpack()
	records := make([]LogRecord, len(encoded))
	for i := range encoded {
		records[i] = readLogRecord(encoded[i].span)
	}
	return records, nil
}

// DecodeEvent returns the name and the attributes in a LogRecord's Data. Of damaged data it returns what it can read.
func DecodeEvent(data []byte) Event {
	var d decoder
	event := Event{Attributes: jsonv.NewObject(d.pairs(nil, data, spanAttribute, 0)...)}
	for name := range d.each(data, spanName) {
		event.Name = text(name)
	}
	return event
}

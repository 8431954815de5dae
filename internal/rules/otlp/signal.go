package otlp

import (
	"fmt"

	"github.com/tracefold/tracefold/internal/base/jsonv"
)

// Signal is a kind of OTLP export. Its text is the last part of its path.
type Signal string

// The signals.
const (
	Traces  Signal = "traces"
	Logs    Signal = "logs"
	Metrics Signal = "metrics"
)

// WrongSignalError refuses an export that was sent to the path of another signal.
type WrongSignalError struct{ Sent Signal }

func (e *WrongSignalError) Error() string { return fmt.Sprintf("this is an export of %s", e.Sent) }

// vocabulary is what a signal calls its lists. Each list has a field's spellings in JSON, the usual one first.
type vocabulary struct {
	resources, scopes, items []string
	// export and plural name the request and its items in a message to the client.
	export, plural string
	// rejected is the field of the response that counts refused items.
	rejected string
}

// OTLP before 0.15 called a scope an instrumentation library.
var vocabularies = map[Signal]*vocabulary{
	Traces: {
		resources: []string{"resourceSpans", "resource_spans"},
		scopes: []string{
			"scopeSpans", "scope_spans", "instrumentationLibrarySpans", "instrumentation_library_spans",
		},
		items:  []string{"spans"},
		export: "trace export", plural: "spans", rejected: "rejectedSpans",
	},
	Logs: {
		resources: []string{"resourceLogs", "resource_logs"},
		scopes:    []string{"scopeLogs", "scope_logs", "instrumentationLibraryLogs", "instrumentation_library_logs"},
		items:     []string{"logRecords", "log_records"},
		export:    "log export", plural: "GenAI events", rejected: "rejectedLogRecords",
	},
	Metrics: {resources: []string{"resourceMetrics", "resource_metrics"}},
}

// CheckSignal returns a *WrongSignalError if a body is plainly an export of another signal than the expected one.
func CheckSignal(body []byte, asJSON bool, expected Signal) error {
	if !asJSON {
		return checkProtoSignal(body, expected)
	}
	request, _ := parseJSON(body) // What cannot be parsed is no export of any signal.
	return checkJSONSignal(request, expected)
}

func checkJSONSignal(request jsonv.Value, expected Signal) error {
	if field(request, vocabularies[expected].resources...).IsSet() {
		return nil
	}
	for _, signal := range []Signal{Traces, Logs, Metrics} {
		if field(request, vocabularies[signal].resources...).IsSet() {
			return &WrongSignalError{signal}
		}
	}
	return nil
}

// checkProtoSignal looks at the first item, because the messages around the items are alike in all signals.
func checkProtoSignal(body []byte, expected Signal) error {
	for item := range items(body) {
		if sent := signalOf(item); sent != "" && sent != expected {
			return &WrongSignalError{sent}
		}
		break
	}
	return nil
}

// signalOf tells a span, a log record and a metric apart by the wire types of their fields, or returns "".
func signalOf(item []byte) Signal {
	var traceID, ownID, body []byte
	for r := (reader{rest: item}); r.next(); {
		switch {
		case r.tag == spanKind || r.tag == spanStart || r.tag == spanEnd:
			return Traces
		case r.tag == logTime || r.tag == logObservedTime || r.tag == logSeverity || r.tag == logAttribute:
			return Logs
		case r.tag == spanTraceID:
			traceID = r.bytes
		case r.tag == spanID:
			ownID = r.bytes
		case holdsDataPoints(r):
			return Metrics
		case r.tag == logBody:
			body = r.bytes
		}
	}
	switch {
	case len(traceID) == traceIDSize && len(ownID) == spanIDSize:
		return Traces
	case traceID == nil && ownID == nil && valueOf(body).tag != 0 && check(body, valueMessage, 0) == nil:
		return Logs
	default:
		return ""
	}
}

// holdsDataPoints reports whether the current field is a metric's gauge, sum, histogram or summary. Each is a list
// of data points, and every type of data point has its time in the same field.
func holdsDataPoints(r reader) bool {
	const pointTime = 3<<3 | fixed64
	switch r.tag {
	case 5<<3 | delimited, 7<<3 | delimited, 9<<3 | delimited, 10<<3 | delimited, 11<<3 | delimited:
	default:
		return false
	}
	points := reader{rest: r.bytes}
	if !points.next() || points.tag != listItem {
		return false
	}
	// A span's attribute also starts with a delimited field, but no metric's data has a second one.
	isAttribute := count(r.bytes, pairValue) > 0
	return count(points.bytes, pointTime) == 1 && !isAttribute
}

package otlp

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	logs "go.opentelemetry.io/proto/otlp/logs/v1"
	metrics "go.opentelemetry.io/proto/otlp/metrics/v1"
	trace "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// logIDs are in base64, which both this package and the protobuf library read.
const logIDs = `"traceId":"AAECAwQFBgcICQoLDA0ODw==","spanId":"AQIDBAUGBwg="`

func isGenAI(name string) bool { return strings.HasPrefix(name, "gen_ai.") }

func logsJSON(records ...string) []byte {
	list := strings.Join(records, ",")
	return []byte(`{"resourceLogs":[{"scopeLogs":[{"scope":{"name":"s"},"logRecords":[` + list + `]}]}]}`)
}

func asProto(t testing.TB, body []byte, message proto.Message) []byte {
	t.Helper()
	if err := protojson.Unmarshal(body, message); err != nil {
		t.Fatal(err)
	}
	encoded, err := proto.Marshal(message)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func recordsOf(t *testing.T, body []byte, asJSON bool) (records []LogRecord, export *Export) {
	t.Helper()
	export, err := SplitLogs(body, asJSON, 1<<20, isGenAI)
	if err != nil {
		t.Fatal(err)
	}
	export.IdentifyLogs()
	for _, trace := range export.Traces {
		more, err := DecodeLogs(trace.Payload)
		if err != nil {
			t.Fatal(err)
		}
		records = append(records, more...)
	}
	return records, export
}

var mixedLogs = logsJSON(
	`{`+logIDs+`,"eventName":"gen_ai.user.message","timeUnixNano":"7","observedTimeUnixNano":"9",
		"body":{"kvlistValue":{"values":[{"key":"content","value":{"stringValue":"hello"}}]}}}`,
	`{`+logIDs+`,"body":{"stringValue":"an application's password"}}`,
	`{`+logIDs+`,"eventName":"click","attributes":[{"key":"event.name","value":{"stringValue":"gen_ai.choice"}}]}`,
	`{`+logIDs+`,"observedTimeUnixNano":"11",
		"attributes":[{"key":"event.name","value":{"stringValue":"gen_ai.choice"}}]}`,
	`{"eventName":"gen_ai.choice","body":{"stringValue":"a password outside any span"}}`,
	`{"traceId":"AAAAAAAAAAAAAAAAAAAAAA==","spanId":"AAAAAAAAAAA=","eventName":"gen_ai.choice"}`,
)

func TestOnlyWantedEventsOfASpanAreKept(t *testing.T) {
	want := []string{
		`0102030405060708 7 gen_ai.user.message {"log.body":{"content":"hello"}}`,
		`0102030405060708 11 gen_ai.choice {"event.name":"gen_ai.choice"}`,
	}
	for asJSON, body := range map[bool][]byte{true: mixedLogs, false: asProto(t, mixedLogs, new(logs.LogsData))} {
		records, export := recordsOf(t, body, asJSON)
		var got []string
		for _, r := range records {
			event := DecodeEvent(r.Data)
			got = append(got, fmt.Sprint(r.SpanID, " ", r.Time, " ", event.Name, " ", event.Attributes.JSON()))
		}
		if !slices.Equal(got, want) || strings.Contains(string(export.Traces[0].Payload), "password") {
			t.Errorf("JSON %v: got %q", asJSON, got)
		}
		reply := string(Reply(export, true))
		if export.Discarded != 2 || export.Refused() || !strings.Contains(reply, `"rejectedLogRecords":"2"`) {
			t.Errorf("JSON %v: %d are discarded, and the reply is %s", asJSON, export.Discarded, reply)
		}
	}
}

func TestARecordKeepsItsIDOnlyWhenItIsSentAgain(t *testing.T) {
	say := func(text string, time int) string {
		return fmt.Sprintf(`{%s,"eventName":"gen_ai.user.message","timeUnixNano":"%d","body":{"stringValue":%q}}`,
			logIDs, time, text)
	}
	for name, test := range map[string]struct {
		requests [][]string
		distinct int
	}{
		"equal messages in a request": {[][]string{{say("yes", 1), say("yes", 1), say("yes", 0)}}, 3},
		"the same request twice": {[][]string{
			{say("yes", 0), say("yes", 0)}, {say("yes", 0), say("yes", 0)},
		}, 2},
		"a retry in other batches":      {[][]string{{say("a", 1), say("b", 2)}, {say("b", 2), say("c", 3)}}, 3},
		"a conversation cut in two":     {[][]string{{say("yes", 1)}, {say("sure?", 1), say("yes", 1)}}, 3},
		"the same cut, without times":   {[][]string{{say("yes", 0)}, {say("sure?", 0), say("yes", 0)}}, 3},
		"equal messages at other times": {[][]string{{say("yes", 1)}, {say("yes", 2)}}, 2},
	} {
		ids := map[uint64]bool{}
		for _, request := range test.requests {
			records, _ := recordsOf(t, logsJSON(request...), true)
			for _, r := range records {
				ids[r.ID] = true
			}
		}
		if len(ids) != test.distinct {
			t.Errorf("%s: %d records, want %d", name, len(ids), test.distinct)
		}
	}
}

func TestAnExportOfAnotherSignalIsNamed(t *testing.T) {
	const point = `{"dataPoints":[{"timeUnixNano":"1"}]}`
	metric := func(fields string) string {
		return `{"resourceMetrics":[{"scopeMetrics":[{"metrics":[{` + fields + `}]}]}]}`
	}
	span := func(fields string) string { return `{"resourceSpans":[{"scopeSpans":[{"spans":[{` + fields + `}]}]}]}` }
	for _, test := range []struct {
		sent Signal
		body string
	}{
		{Traces, span(logIDs + `,"name":"n"`)},
		{Traces, span(`"startTimeUnixNano":"1"`)},
		{Logs, string(mixedLogs)},
		{Logs, string(logsJSON(`{"body":{"stringValue":"x"}}`))},
		{Metrics, metric(`"name":"sixteen.letters.","description":"8 chars.","gauge":` + point)},
		{Metrics, metric(`"name":"n","sum":` + point)},
		{Metrics, metric(`"name":"n","histogram":` + point)},
		{Metrics, metric(`"name":"n","exponentialHistogram":` + point)},
		{Metrics, metric(`"name":"n","summary":` + point)},
	} {
		messages := map[Signal]proto.Message{
			Traces: new(trace.TracesData), Logs: new(logs.LogsData), Metrics: new(metrics.MetricsData),
		}
		encoded := asProto(t, []byte(test.body), messages[test.sent])
		for expected := range messages {
			for asJSON, body := range map[bool][]byte{true: []byte(test.body), false: encoded} {
				wrong, isWrong := errors.AsType[*WrongSignalError](CheckSignal(body, asJSON, expected))
				if isWrong == (expected == test.sent) || (isWrong && wrong.Sent != test.sent) {
					t.Errorf("as %s, JSON %v: got %v for %s", expected, asJSON, wrong, test.body)
				}
			}
		}
	}
}

func FuzzSplitLogs(f *testing.F) {
	f.Add(mixedLogs, true)
	f.Add(asProto(f, mixedLogs, new(logs.LogsData)), false)
	f.Add(logsJSON(`{"trace_id":"t","span_id":"s","event_name":"gen_ai.choice",
		"time_unix_nano":"1e18","body":[1]}`), true)
	f.Fuzz(func(t *testing.T, body []byte, asJSON bool) {
		export, err := SplitLogs(body, asJSON, 1<<20, isGenAI)
		if err != nil {
			return
		}
		export.IdentifyLogs()
		for _, trace := range export.Traces {
			ids := map[string]bool{}
			for spanID, own := range trace.BySpan() {
				records, err := DecodeLogs(own.Payload)
				if err != nil {
					t.Fatal(err)
				}
				for _, r := range records {
					ids[fmt.Sprint(r.ID, r.SpanID)] = true
					if r.TraceID != trace.ID || r.SpanID != spanID || !isGenAI(DecodeEvent(r.Data).Name) {
						t.Fatalf("the span %q of %q has %+v", spanID, trace.ID, r)
					}
				}
			}
			if len(ids) != trace.Spans {
				t.Fatalf("%d records have %d ids", trace.Spans, len(ids))
			}
		}
	})
}

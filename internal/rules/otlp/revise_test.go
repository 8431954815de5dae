package otlp

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	common "go.opentelemetry.io/proto/otlp/common/v1"
	trace "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/tracefold/tracefold/internal/base/jsonv"
)

// describe prints all that the mapping reads.
func describe(e *Export) string {
	var out strings.Builder
	for _, s := range spansOf(e) {
		fmt.Fprintln(&out, s.TraceID, s.SpanID, s.ParentSpanID, s.Name, s.Start, s.HasStart, s.End, s.HasEnd,
			s.Adjusted, s.Failed,
			s.StatusMessage, s.Attributes.JSON(), s.Resource.JSON(), s.Scope.Fields.JSON())
		for _, event := range s.Events {
			fmt.Fprintln(&out, event.Name, event.Attributes.JSON())
		}
	}
	return out.String()
}

func samePayloads(a, b *Export) bool {
	for i := range min(len(a.Traces), len(b.Traces)) {
		var x, y trace.TracesData
		if proto.Unmarshal(a.Traces[i].Payload, &x) != nil || proto.Unmarshal(b.Traces[i].Payload, &y) != nil ||
			!proto.Equal(&x, &y) {
			return false
		}
	}
	return len(a.Traces) == len(b.Traces)
}

func TestJSONHasTheShapeOfTheRequestsEncoding(t *testing.T) {
	data := request(service("web", scoped("lib",
		&trace.Span{TraceId: []byte{1, 255}, SpanId: []byte{2}, Kind: 3, StartTimeUnixNano: 1<<63 + 1,
			Attributes: []*common.KeyValue{
				kv("n", &common.AnyValue{Value: &common.AnyValue_IntValue{IntValue: 7}}),
				kv("b", &common.AnyValue{Value: &common.AnyValue_BytesValue{BytesValue: []byte("hi")}}),
			}})))
	const frame = `[{"resource":{"attributes":[{"key":"service.name","value":{"stringValue":"web"}}]},` +
		`"scopeSpans":[{"scope":{"name":"lib"},"spans":[` +
		`{"traceId":%s,"spanId":%s,"kind":3,"startTimeUnixNano":"9223372036854775809",` +
		`"attributes":[{"key":"n","value":{"intValue":%s}},{"key":"b","value":{"bytesValue":%s}}]}]}]}]`
	want := fmt.Sprintf(frame, `{"type":"Buffer","data":[1,255]}`, `{"type":"Buffer","data":[2]}`, `"7"`,
		`{"type":"Buffer","data":[104,105]}`)
	if got := string(must(split(data).JSON(roomy))); got != want {
		t.Errorf("protobuf:\n got %s\nwant %s", got, want)
	}
	for _, seven := range []string{`7`, `"7"`} {
		want = fmt.Sprintf(frame, `"01ff"`, `"02"`, seven, `"aGk="`)
		sent := `{"resource_spans":` +
			strings.NewReplacer("traceId", "trace_id", "stringValue", "string_value").Replace(want) + `}`
		if got := string(must(must(SplitJSON([]byte(sent), roomy)).JSON(roomy))); got != want {
			t.Errorf("JSON:\n got %s\nwant %s", got, want)
		}
	}
}

func TestReviseChecksTheShape(t *testing.T) {
	const a, b = `{"traceId":"aa","spanId":"01"}`, `{"traceId":"aa","spanId":"02","parentSpanId":"01"}`
	in := func(spans ...string) string { return `[{"scopeSpans":[{"spans":[` + strings.Join(spans, ",") + `]}]}]` }
	e := must(SplitJSON([]byte(envelope(a+","+b)), roomy))
	for _, wrong := range []string{
		``, `ok`, `null`, `{}`, `[]`, `[1]`, `[{}]`, `[null]`, `[{"scopeSpans":[]}]`, `[{"scopeSpans":[{}]}]`,
		`{"resourceSpans":` + in(a, b) + `}`,
		in(a, `1`), in(a, `{}`), in(a, b, b), in(a, a, b), in(`{"traceId":"aa","spanId":"03"}`),
		in(a, `{"traceId":"bb","spanId":"03"}`),
		in(b, `{"traceId":"aa","spanId":"01","attributes":{"k":"v"}}`),
		in(b, `{"traceId":"aa","spanId":"01","attributes":["k"]}`),
	} {
		if _, err := e.Revise([]byte(wrong), roomy); err == nil {
			t.Errorf("%s was taken", wrong)
		}
	}
	for reply, want := range map[string]string{
		in(a, b): `[01< 02<01] 0 ""`,
		in(b, a): `[02<01 01<] 0 ""`,
		in(b):    `[02<01] 1 "masking dropped 1 of 2 spans"`,
		in():     `[] 2 "masking dropped 2 of 2 spans"`,
		in(`{"traceId":"aa","spanId":"[CARD]"}`,
			`{"traceId":"aa","spanId":"02","parentSpanId":"[CARD]"}`): `[01< 02<01] 0 ""`,
	} {
		revised := must(e.Revise([]byte(reply), roomy))
		var ids []string
		for _, s := range spansOf(revised) {
			ids = append(ids, s.SpanID+"<"+s.ParentSpanID)
		}
		if got := fmt.Sprintf("%v %d %q", ids, revised.Rejected, revised.Reason); got != want {
			t.Errorf("%s: got %s, want %s", reply, got, want)
		}
	}
}

func TestJSONRefusesWhatCouldNotBeReadBack(t *testing.T) {
	blob := &common.AnyValue{Value: &common.AnyValue_BytesValue{BytesValue: make([]byte, jsonv.MaxValues)}}
	_, err := split(request(service("web", scoped("lib", newSpan(1, 1, kv("blob", blob)))))).JSON(roomy)
	if !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

// leaveAlone is a Redactor that changes nothing.
type leaveAlone struct{}

func (leaveAlone) Attribute(at *Cursor) (key, replacement string) { return at.Key, "" }
func (leaveAlone) Text(_ *Cursor, text string) string             { return text }
func (leaveAlone) Number(string) string                           { return "" }

func TestRedactKeepsWhatIsLeftAlone(t *testing.T) {
	r := rand.New(rand.NewPCG(8, 2))
	for range rounds(100) {
		data := randomRequest(r)
		got := split(data)
		if err := got.Redact(leaveAlone{}, roomy); err != nil || !samePayloads(got, split(data)) {
			t.Fatalf("%v: %v", data, err)
		}
	}
}

func FuzzPrintAndRedact(f *testing.F) {
	f.Add(must(proto.Marshal(randomRequest(rand.New(rand.NewPCG(8, 3))))))
	f.Add(must(proto.Marshal(request(service("web", scoped("lib", newSpan(1, 2, kv("k", array(str("v"))))))))))
	f.Fuzz(func(t *testing.T, body []byte) {
		e, err := SplitProto(body, roomy)
		if err != nil || len(e.Traces) == 0 {
			return
		}
		want := describe(e)
		if got := describe(must(e.Revise(must(e.JSON(roomy)), roomy))); got != want {
			t.Errorf("revised:\n%s\nwant\n%s", got, want)
		}
		if err := e.Redact(leaveAlone{}, roomy); err != nil || describe(e) != want {
			t.Errorf("redacted: %v\n%s\nwant\n%s", err, describe(e), want)
		}
	})
}

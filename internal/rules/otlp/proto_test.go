package otlp

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	common "go.opentelemetry.io/proto/otlp/common/v1"
	resource "go.opentelemetry.io/proto/otlp/resource/v1"
	trace "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

const roomy = 1 << 24

func str(s string) *common.AnyValue {
	return &common.AnyValue{Value: &common.AnyValue_StringValue{StringValue: s}}
}

func array(items ...*common.AnyValue) *common.AnyValue {
	return &common.AnyValue{Value: &common.AnyValue_ArrayValue{ArrayValue: &common.ArrayValue{Values: items}}}
}

func kvlist(pairs ...*common.KeyValue) *common.AnyValue {
	return &common.AnyValue{Value: &common.AnyValue_KvlistValue{KvlistValue: &common.KeyValueList{Values: pairs}}}
}

func kv(key string, v *common.AnyValue) *common.KeyValue { return &common.KeyValue{Key: key, Value: v} }

func newSpan(traceID, spanID byte, attributes ...*common.KeyValue) *trace.Span {
	return &trace.Span{
		TraceId: bytes.Repeat([]byte{traceID}, 16), SpanId: bytes.Repeat([]byte{spanID}, 8), Attributes: attributes,
	}
}

func scoped(name string, spans ...*trace.Span) *trace.ScopeSpans {
	return &trace.ScopeSpans{Scope: &common.InstrumentationScope{Name: name}, Spans: spans}
}

func service(name string, scopes ...*trace.ScopeSpans) *trace.ResourceSpans {
	return &trace.ResourceSpans{
		Resource: &resource.Resource{Attributes: []*common.KeyValue{kv("service.name", str(name))}}, ScopeSpans: scopes,
	}
}

func request(groups ...*trace.ResourceSpans) *trace.TracesData {
	return &trace.TracesData{ResourceSpans: groups}
}

// rounds shrinks a property test in a short run.
func rounds(full int) int {
	if testing.Short() {
		return full / 5
	}
	return full
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func spansOf(e *Export) (spans []Span) {
	for _, t := range e.Traces {
		spans = append(spans, must(Decode(t.Payload))...)
	}
	return spans
}

func split(data *trace.TracesData) *Export { return must(SplitProto(must(proto.Marshal(data)), roomy)) }

func TestEachPayloadHoldsOneTraceInRequestOrder(t *testing.T) {
	a1, b1, a2, a3, b2 := newSpan(0xa, 1), newSpan(0xb, 1), newSpan(0xa, 2), newSpan(0xa, 3), newSpan(0xb, 2)
	e := split(request(service("web", scoped("http", a1, b1, a2), scoped("idle"), scoped("db", a3)),
		service("worker", scoped("queue", b2))))
	want := []*trace.TracesData{
		request(service("web", scoped("http", a1, a2), scoped("db", a3))),
		request(service("web", scoped("http", b1)), service("worker", scoped("queue", b2))),
	}
	if len(e.Traces) != 2 || e.Traces[0].ID != strings.Repeat("0a", 16) || e.Traces[0].Spans != 3 ||
		e.Traces[1].Spans != 2 {
		t.Fatalf("traces = %v", e.Traces)
	}
	for i := range want {
		var got trace.TracesData
		if err := proto.Unmarshal(e.Traces[i].Payload, &got); err != nil || !proto.Equal(&got, want[i]) {
			t.Errorf("payload %d = %v, %v; want %v", i, &got, err, want[i])
		}
	}
	var origins []string
	for o := range e.Origins() {
		origins = append(origins, o.Resource.Get("service.name").Str()+"/"+o.Scope.Name)
	}
	if want := []string{"web/http", "web/idle", "web/db", "worker/queue"}; !slices.Equal(origins, want) {
		t.Errorf("origins = %v, want %v", origins, want)
	}
}

func TestDecode(t *testing.T) {
	double := func(f float64) *common.AnyValue {
		return &common.AnyValue{Value: &common.AnyValue_DoubleValue{DoubleValue: f}}
	}
	sent := newSpan(1, 2,
		kv("twice", str("first")),
		kv("int", &common.AnyValue{Value: &common.AnyValue_IntValue{IntValue: math.MinInt64}}),
		kv("off", &common.AnyValue{Value: &common.AnyValue_BoolValue{}}),
		kv("bytes", &common.AnyValue{Value: &common.AnyValue_BytesValue{BytesValue: []byte{0xff, 0}}}),
		kv("doubles", array(double(2), double(0.25), double(math.Inf(-1)), double(math.NaN()))),
		kv("map", kvlist(kv("none", array()), kv("nothing", nil))),
		kv("twice", str("caf#")),
	)
	sent.ParentSpanId = make([]byte, 8)
	sent.Name = "step"
	sent.StartTimeUnixNano = 1_999_999
	sent.EndTimeUnixNano = math.MaxUint64
	sent.Status = &trace.Status{Code: trace.Status_STATUS_CODE_ERROR, Message: "boom"}
	sent.Events = []*trace.Span_Event{
		{Name: "retry", TimeUnixNano: 7_900_000, Attributes: []*common.KeyValue{kv("n", str("2"))}},
	}
	body := bytes.Replace(must(proto.Marshal(request(service("web", scoped("lib", sent))))), []byte("caf#"),
		[]byte("caf\xe9"), 1)

	s := spansOf(must(SplitProto(body, roomy)))[0]
	got := fmt.Sprintln(s.SpanID, s.ParentSpanID, s.Name, s.Start, s.End.Std().Year(),
		slices.Collect(s.Adjusted.Names()), s.Failed, s.StatusMessage,
		s.Events[0].Name, s.Events[0].Time, s.Events[0].Attributes.JSON(), s.Scope.Fields.JSON())
	want := `0202020202020202 0000000000000000 step 1000 2105 [time_clamped] true boom ` +
		`retry 7000 {"n":"2"} {"name":"lib","attributes":{}}` + "\n"
	if got != want {
		t.Errorf("got  %swant %s", got, want)
	}
	want = `{"twice":"caf` + "\uFFFD" +
		`","int":-9223372036854775808,"off":false,"bytes":"/wA=","doubles":[2,0.25,"-Infinity","NaN"],` +
		`"map":{"none":[],"nothing":null}}`
	if got := s.Attributes.JSON(); got != want {
		t.Errorf("attributes = %s\nwant %s", got, want)
	}
}

func TestDigestIgnoresBatchingAndSeesEveryChange(t *testing.T) {
	digest := func(groups ...*trace.ResourceSpans) uint64 {
		spans := spansOf(split(request(groups...)))
		return spans[len(spans)-1].Digest
	}
	s := newSpan(1, 1, kv("k", str("v")))
	alone := digest(service("web", scoped("lib", s)))
	got := digest(service("other", scoped("x", newSpan(1, 7))), service("web", scoped("lib", newSpan(1, 8), s)))
	if got != alone {
		t.Error("the digest depends on the other spans of the request")
	}
	for what, got := range map[string]uint64{
		"resource":  digest(service("api", scoped("lib", s))),
		"scope":     digest(service("web", scoped("app", s))),
		"attribute": digest(service("web", scoped("lib", newSpan(1, 1, kv("k", str("w")))))),
	} {
		if got == alone {
			t.Errorf("the digest misses a changed %s", what)
		}
	}
}

func TestRejectedSpansAreReported(t *testing.T) {
	long := newSpan(1, 3)
	long.ParentSpanId = make([]byte, MaxIDBytes/2+1)
	e := split(request(service("web", scoped("good", newSpan(1, 1)),
		scoped("logs", &trace.Span{Name: "secret"}, long))))
	const reason = `Invalid OTLP trace export: 2 of 3 spans refused (traceId:absent, spanId:absent,` +
		` parentSpanId:too_long) in scopes "logs"`
	if e.Rejected != 2 || e.Reason != reason || e.Refused() || e.Traces[0].Spans != 1 {
		t.Fatalf("export = %+v", e)
	}
	got := string(Reply(e, true))
	want := fmt.Sprintf(`{"partialSuccess":{"rejectedSpans":"2","errorMessage":%q}}`, reason)
	if got != want {
		t.Errorf("JSON reply = %s", got)
	}
	gotProto := Reply(e, false)
	wantProto := append([]byte{0x0a, byte(len(reason) + 4), 0x08, 2, 0x12, byte(len(reason))}, reason...)
	if !bytes.Equal(gotProto, wantProto) {
		t.Errorf("protobuf reply = %q", gotProto)
	}
	empty := split(request())
	if empty.Refused() || string(Reply(empty, true)) != "{}" || len(Reply(empty, false)) != 0 {
		t.Errorf("an empty export = %+v", empty)
	}
}

func TestLimitsHoldInBothEncodings(t *testing.T) {
	nest := func(levels int) *trace.TracesData {
		v := str("core")
		for range levels {
			v = kvlist(kv("k", v))
		}
		return request(service("web", scoped("lib", newSpan(1, 1, kv("deep", v)))))
	}
	var traces, oneTrace []*trace.Span
	for i := range byte(100) {
		traces, oneTrace = append(traces, newSpan(i, 1)), append(oneTrace, newSpan(1, i))
	}
	big := strings.Repeat("x", 1000)
	for name, c := range map[string]struct {
		data     *trace.TracesData
		maxBytes int
		want     error
	}{
		"deepest":                {nest(MaxDepth), roomy, nil},
		"too deep":               {nest(MaxDepth + 1), roomy, ErrTooDeep},
		"far too deep":           {nest(1000), roomy, ErrTooDeep},
		"resource in each trace": {request(service(big, scoped("lib", traces...))), 50_000, ErrTooLarge},
		"resource shared":        {request(service(big, scoped("lib", oneTrace...))), 50_000, nil},
		"resource in each row":   {request(service(big, scoped("lib", oneTrace...))), 10_000, ErrTooLarge},
		"countless scopes": {request(service("web", slices.Repeat([]*trace.ScopeSpans{{}}, 1000)...)), 10_000,
			ErrTooLarge},
	} {
		if _, err := SplitProto(must(proto.Marshal(c.data)), c.maxBytes); !errors.Is(err, c.want) {
			t.Errorf("%s, protobuf: %v, want %v", name, err, c.want)
		}
		if _, err := SplitJSON(must(protojson.Marshal(c.data)), c.maxBytes); !errors.Is(err, c.want) {
			t.Errorf("%s, JSON: %v, want %v", name, err, c.want)
		}
	}
}

func TestTruncatedProtobufIsMalformed(t *testing.T) {
	body := must(proto.Marshal(request(service("web", scoped("lib", newSpan(1, 1, kv("k", str("v"))))))))
	for n := 1; n < len(body); n++ {
		if _, err := SplitProto(body[:n], roomy); !errors.Is(err, ErrMalformed) {
			t.Errorf("%d bytes: %v", n, err)
		}
	}
}

func randomAttributes(r *rand.Rand, depth int) (pairs []*common.KeyValue) {
	for i := range r.IntN(4) {
		v := str(strings.Repeat("é\"\n", r.IntN(80)))
		switch kind := r.IntN(7); {
		case kind == 0:
			v.Value = &common.AnyValue_IntValue{IntValue: int64(r.Uint64())}
		case kind == 1:
			v.Value = &common.AnyValue_DoubleValue{DoubleValue: r.NormFloat64()}
		case kind == 2:
			v.Value = &common.AnyValue_BoolValue{BoolValue: r.IntN(2) == 0}
		case kind == 3:
			v.Value = &common.AnyValue_BytesValue{BytesValue: []byte{byte(r.Uint32()), 0xfb}}
		case kind == 4 && depth < 3:
			v = array(v, kvlist(randomAttributes(r, depth+1)...))
		}
		pairs = append(pairs, kv(fmt.Sprint("k", i), v))
	}
	return pairs
}

func randomRequest(r *rand.Rand) *trace.TracesData {
	data := request()
	for range 1 + r.IntN(3) {
		scope := scoped(fmt.Sprint("lib", r.IntN(3)))
		scope.SchemaUrl, scope.Scope.Attributes = "schema", randomAttributes(r, 0)
		for range r.IntN(4) {
			s := newSpan(byte(r.IntN(3))*125, byte(r.Uint32()), randomAttributes(r, 0)...)
			s.Kind = trace.Span_SpanKind(r.IntN(6))
			s.Flags = r.Uint32()
			s.StartTimeUnixNano = r.Uint64()
			s.DroppedLinksCount = r.Uint32N(2)
			s.Status = &trace.Status{Code: trace.Status_StatusCode(r.IntN(3))}
			s.Events = []*trace.Span_Event{{Name: "e", TimeUnixNano: r.Uint64(), Attributes: randomAttributes(r, 0)}}
			s.Links = []*trace.Span_Link{
				{TraceId: s.GetTraceId(), SpanId: s.GetSpanId(), Attributes: randomAttributes(r, 0), Flags: 1},
			}
			scope.Spans = append(scope.Spans, s)
		}
		data.ResourceSpans = append(data.ResourceSpans, service("web", scope))
	}
	return data
}

func TestEveryEncodingGivesTheSamePayloads(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 14))
	for range rounds(100) {
		data := randomRequest(r)
		want := split(data)
		for _, spelling := range []protojson.MarshalOptions{{UseEnumNumbers: true}, {UseProtoNames: true}} {
			got := must(SplitJSON(must(spelling.Marshal(data)), roomy))
			if !slices.EqualFunc(got.Traces, want.Traces, func(a, b Trace) bool {
				var x, y trace.TracesData
				return a.ID == b.ID && proto.Unmarshal(a.Payload, &x) == nil && proto.Unmarshal(b.Payload, &y) == nil &&
					proto.Equal(&x, &y)
			}) {
				t.Fatalf("JSON and protobuf differ for %v", data)
			}
		}
	}
}

// checkExport asserts that each payload decodes to the spans of its trace, and splits into itself.
func checkExport(t *testing.T, e *Export) {
	for _, tr := range e.Traces {
		spans, err := Decode(tr.Payload)
		if err != nil || len(spans) != tr.Spans ||
			slices.ContainsFunc(spans, func(s Span) bool { return s.TraceID != tr.ID || s.SpanID == "" }) {
			t.Fatalf("trace %q decodes to %v, %v", tr.ID, spans, err)
		}
		again, err := SplitProto(tr.Payload, math.MaxInt)
		if err != nil || len(again.Traces) != 1 || !bytes.Equal(again.Traces[0].Payload, tr.Payload) {
			t.Fatalf("trace %q splits into %v, %v", tr.ID, again, err)
		}
	}
}

func FuzzSplitProto(f *testing.F) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 5 {
		f.Add(must(proto.Marshal(randomRequest(r))))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		_, decodeErr := Decode(body)
		if e, err := SplitProto(body, roomy); err == nil {
			if decodeErr != nil {
				t.Fatalf("a request that splits does not decode: %v", decodeErr)
			}
			checkExport(t, e)
		}
	})
}

func BenchmarkSplit(b *testing.B) {
	const spans = 100
	scope := scoped("lib")
	for i := range byte(spans) {
		s := newSpan(i/5, i, kv("input", str(strings.Repeat("word ", 300))),
			kv("output", str(strings.Repeat("word ", 100))))
		for k := range 9 {
			s.Attributes = append(s.Attributes, kv(fmt.Sprint("some.short.attribute.", k), str("value")))
		}
		scope.Spans = append(scope.Spans, s)
	}
	data := request(service("web", scope))
	run := func(name string, body []byte, split func([]byte, int) (*Export, error)) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				must(split(body, roomy))
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*spans), "ns/span")
		})
	}
	run("protobuf", must(proto.Marshal(data)), SplitProto)
	run("json", must(protojson.Marshal(data)), SplitJSON)
}

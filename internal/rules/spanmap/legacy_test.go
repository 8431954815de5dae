package spanmap

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/batch"
	"github.com/tracefold/tracefold/internal/rules/entity/merge"
	"github.com/tracefold/tracefold/internal/rules/otlp"
)

// accepted returns the events of some spans, once the batch API has taken them and read them back.
func accepted(t *testing.T, spans ...otlp.Span) []jsonv.Value {
	t.Helper()
	events := Legacy(spans, arrived)
	for _, e := range events {
		a, err := batch.Accept(e, batch.Rules{})
		if err == nil {
			_, err = batch.Decode([]byte("[" + a.JSON + "]"))
		}
		if err != nil {
			t.Errorf("%.300s: %v", e.JSON(), err)
		}
	}
	return events
}

func wantJSON(t *testing.T, got jsonv.Value, want string) {
	t.Helper()
	if want = object(want).JSON(); got.JSON() != want {
		t.Errorf("got  %s\nwant %s", got.JSON(), want)
	}
}

func TestLegacyRoot(t *testing.T) {
	s := sample{root: true, name: "ask", scope: "lib", resource: `{"langfuse.trace.metadata.r":1}`,
		attributes: `{"model":"m","input":"own","output":[1],
		"langfuse.trace.input":"whole","langfuse.trace.metadata.t":2,"langfuse.observation.metadata.o":3,
		"gen_ai.usage.total":4}`}.span()
	s.Digest = 0xabc
	const origin = `"attributes":{"model":"m","gen_ai.usage.total":"4"},` +
		`"resourceAttributes":{"langfuse.trace.metadata.r":1},"scope":{"name":"lib"}`
	wantJSON(t, jsonv.NewArray(accepted(t, *s)...), `[
		{"id":"otel-trace-0000000000000abc","type":"trace-create","timestamp":"2026-02-03T04:05:06.000Z","body":{
			"id":"t1","timestamp":"2026-02-03T04:05:06.000Z","environment":"default","name":"ask","input":"whole",
			"output":"[1]",
			"metadata":{"r":1,"t":2,"o":3,`+origin+`}}},
		{"id":"otel-generation-0000000000000abc","type":"generation-create","timestamp":"2026-02-03T04:06:06.000Z",
		"body":{
			"id":"s2","traceId":"t1","name":"ask","startTime":"2026-02-03T04:05:06.000Z",
			"endTime":"2026-02-03T04:05:06.001Z",
			"environment":"default","level":"DEFAULT","input":"own","output":"[1]","metadata":{"r":1,"o":3,`+origin+`},
			"model":"m","modelParameters":{},"usageDetails":{"total":4}},
		"span":{"langfuse.observation.type":"GENERATION","name":"ask","langfuse.trace.metadata":"{\"t\":2}"}}]`)
}

func TestLegacyTraceEvents(t *testing.T) {
	child, earlier := *sample{name: "child"}.span(), *sample{attributes: `{"langfuse.environment":"dev"}`}.span()
	earlier.Start -= row.Millisecond
	events := accepted(t, child, earlier, child)
	if len(events) != 4 {
		t.Fatalf("%d events, want one stub and three observations", len(events))
	}
	wantJSON(t, events[0].Get("body"), `{"id":"t1","timestamp":"2026-02-03T04:05:05.999Z","environment":"dev"}`)

	update := *sample{name: "child", attributes: `{"session.id":"c9","input":"not the trace's"}`}.span()
	events = accepted(t, child, update,
		*sample{name: "top", attributes: `{"langfuse.internal.as_root":"true","langfuse.public":true}`}.span())
	if root := events[0].Get("body"); len(events) != 5 || root.Get("name").Str() != "top" ||
		!root.Get("public").Truthy() {
		t.Fatalf("events = %s", jsonv.NewArray(events...).JSON())
	}
	wantJSON(t, events[1].Get("body"), `{"id":"t1","timestamp":"2026-02-03T04:05:06.000Z","environment":"default",
		"sessionId":"c9",
		"metadata":{"resourceAttributes":{},"scope":{}}}`)
}

func TestLegacyWrapperCannotBePriced(t *testing.T) {
	s := sample{
		scope:      "ai",
		attributes: `{"ai.operationId":"ai.generateText","gen_ai.request.model":"m","gen_ai.usage.input_tokens":5}`,
	}.span()
	if body := accepted(t, *s)[1].Get("body"); body.Get("model").Present() || body.Get("usageDetails").Present() {
		t.Errorf("body = %s", body.JSON())
	}
}

func TestLegacyEventsPassValidation(t *testing.T) {
	deep := string(jsonv.AppendQuoted(nil,
		strings.Repeat(`{"a":`, jsonv.MaxDepth)+"1"+strings.Repeat("}", jsonv.MaxDepth)))
	for _, attributes := range []string{
		`"langfuse.trace.name":"a` + strings.Repeat("😀", 600) + `"`,
		`"langfuse.trace.name":[1],"langfuse.version":2,"langfuse.observation.status_message":true,` +
			`"user.id":{"a":1},"langfuse.tags":[1,null]`,
		`"langfuse.prompt.name":"p"`,
		`"langfuse.prompt.name":"p","langfuse.prompt.version":0`,
		`"langfuse.prompt.name":7,"langfuse.prompt.version":"3"`,
		`"langfuse.observation.completion_start_time":"2026-02-03 04:05","langfuse.trace.public":"yes"`,
		`"langfuse.observation.usage_details":7,"langfuse.observation.cost_details":"[]",` +
			`"model_config":"{\"a\":{\"b\":[1]}}"`,
		`"langfuse.trace.metadata":` + deep + `,"langfuse.observation.usage_details":` + deep + `,"genkit:input":` +
			deep,
	} {
		s := sample{root: true, scope: "genkit-tracer", attributes: `{"model":"m",` + attributes + `}`}.span()
		s.SpanID, s.TraceID = "a\rb", strings.Repeat("\r", otlp.MaxIDBytes)
		types := []string{}
		for _, e := range accepted(t, *s) {
			types = append(types, e.Get("type").Str())
		}
		if !slices.Equal(types, []string{"trace-create", "generation-create"}) {
			t.Errorf("%.100s gave %v", attributes, types)
		}
	}
}

func TestLegacyChildResetsNothingOnItsTrace(t *testing.T) {
	const resource = `{"service.version":"build-9","user.id":"service","session.id":"shared"}`
	root := *sample{
		root:       true,
		attributes: `{"langfuse.version":"v2","langfuse.release":"r1","langfuse.public":true,"user.id":"ann"}`,
	}.span()
	child := *sample{
		resource: resource, attributes: `{"langfuse.trace.name":"late","langfuse.environment":"dev"}`,
	}.span()
	child.Start += 5 * row.Millisecond

	var trace merge.Trace
	for _, request := range []otlp.Span{root, child} {
		events, err := batch.Decode([]byte(jsonv.NewArray(accepted(t, request)...).JSON()))
		if err != nil {
			t.Fatal(err)
		}
		trace.Apply(events, merge.Origin{Arrival: arrived})
	}
	r := trace.Row("p", "t1")
	got := fmt.Sprintln(r.Name, *r.UserID, *r.SessionID, *r.Version, *r.Release, r.Public, r.Timestamp == started)
	if want := "late ann shared v2 r1 true true\n"; got != want {
		t.Errorf("got  %swant %s", got, want)
	}
}

func TestCountsThatTheSenderHasPricedKeepTheirNames(t *testing.T) {
	const pair, costs = `"prompt_tokens":10,"completion_tokens":20`, `{"total":0.03}`
	for _, test := range []struct{ usage, costs, want string }{
		{pair, costs, "[{prompt_tokens 10} {completion_tokens 20}]"},
		{pair, "{}", "[{input 10} {output 20} {total 30}]"},
		{pair + `,"total_tokens":30`, costs, "[{input 10} {output 20} {total 30}]"},
	} {
		s := sample{attributes: fmt.Sprintf(`{"langfuse.observation.type":"generation",%q:%q,%q:%q}`,
			langfuseUsageKey, "{"+test.usage+"}", langfuseCostKey, test.costs)}.span()
		events, err := batch.Decode([]byte(jsonv.NewArray(accepted(t, *s)...).JSON()))
		if err != nil {
			t.Fatal(err)
		}
		direct, legacy := Map(s, arrived).Row.ProvidedUsageDetails, events[len(events)-1].Observation.Usage
		if fmt.Sprint(direct) != test.want || fmt.Sprint(legacy) != test.want {
			t.Errorf("%+v: the span has %v, and its observation %v", test, direct, legacy)
		}
	}
}

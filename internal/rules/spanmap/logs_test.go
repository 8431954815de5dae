package spanmap

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/rules/otlp"
)

func logEvent(t *testing.T, name, attributes string) otlp.Event {
	t.Helper()
	parsed, err := jsonv.Parse(attributes)
	if err != nil {
		t.Fatal(err)
	}
	return otlp.Event{Name: name, Attributes: parsed}
}

func mapWithEvents(t *testing.T, attributes string, events ...otlp.Event) Mapped {
	t.Helper()
	source := otlp.Span{Attributes: logEvent(t, "", attributes).Attributes, Events: events, Origin: new(otlp.Origin)}
	return Map(&source, 0)
}

func TestLogEventsGiveTheRowThatSpanEventsDo(t *testing.T) {
	const call = `{"index":0,"message":{"tool_calls":[{"id":"1","function":{"name":"weigh","arguments":"{}"}}]}}`
	const messages = `{"gen_ai.input.messages":[{"role":"user"}],"gen_ai.output.messages":[{"role":"assistant"}],
		"gen_ai.system_instructions":[{"type":"text","content":"Be brief"}]}`
	for _, span := range []string{
		`{}`,
		`{"gen_ai.tool.definitions":"[{\"name\":\"weigh\"}]"}`,
		`{"langfuse.observation.input":"the span's own"}`,
		`{"langfuse.observation.input":"{}","langfuse.observation.output":"the span's own"}`,
	} {
		for name, test := range map[string]struct{ asSpanEvents, asLogs []otlp.Event }{
			"messages": {
				[]otlp.Event{
					logEvent(t, "gen_ai.user.message", `{"content":"hi"}`), logEvent(t, "gen_ai.choice", call),
				},
				[]otlp.Event{
					logEvent(t, "gen_ai.user.message", `{"gen_ai.system":"openai","log.body":{"content":"hi"}}`),
					logEvent(t, "gen_ai.choice", `{"log.body":`+call+`}`),
				},
			},
			"details": {
				[]otlp.Event{logEvent(t, detailsEventName, messages)},
				[]otlp.Event{logEvent(t, detailsEventName, messages)},
			},
		} {
			got := mapWithEvents(t, span)
			// Filling with some of the events leaves no trace once all have come.
			ReadLogs(test.asLogs[len(test.asLogs)-1:]).Fill(&got.Row, got.Gaps)
			ReadLogs(test.asLogs).Fill(&got.Row, got.Gaps)
			if difference := cmp.Diff(mapWithEvents(t, span, test.asSpanEvents...).Row, got.Row); difference != "" {
				t.Errorf("%s on %s (-span events +logs):\n%s", name, span, difference)
			}
		}
	}
}

func TestTheShapesOfLogEvents(t *testing.T) {
	const user, hello = "gen_ai.user.message", `[{"role":"user","content":"hi"}]`
	for name, test := range map[string]struct {
		events        [][2]string
		input, output string
	}{
		"a body of text":      {[][2]string{{user, `{"log.body":"hi"}`}}, hello, ""},
		"a body of JSON text": {[][2]string{{user, `{"log.body":"{\"content\":\"hi\"}"}`}}, hello, ""},
		"text that is JSON": {
			[][2]string{{user, `{"log.body":"{\"a\":1}"}`}}, `[{"role":"user","content":"{\"a\":1}"}]`, "",
		},
		"a body attribute": {[][2]string{{user, `{"gen_ai.event.content":"{\"content\":\"hi\"}"}`}}, hello, ""},
		"attributes alone": {
			[][2]string{{user, `{"event.name":"x","gen_ai.system":"openai","content":"hi"}`}}, hello, "",
		},
		"another role": {[][2]string{{"gen_ai.developer.message", `{}`}}, `[{"role":"developer"}]`, ""},
		"details for each side": {
			[][2]string{
				{detailsEventName, `{"gen_ai.input.messages":[1],"gen_ai.output.messages":[]}`},
				{detailsEventName, `{"gen_ai.input.messages":[2],"gen_ai.output.messages":[3]}`},
			},
			`[1]`, `[3]`,
		},
		"details with tools": {
			[][2]string{{detailsEventName, `{"gen_ai.input.messages":"[1]",
				"gen_ai.tool.definitions":[{"name":"weigh"}]}`}},
			`{"messages":[1],"tools":[{"name":"weigh"}]}`, "",
		},
		"details without content": {[][2]string{{detailsEventName, `{"gen_ai.request.model":"m"}`}}, "", ""},
	} {
		var events []otlp.Event
		for _, e := range test.events {
			events = append(events, logEvent(t, e[0], e[1]))
		}
		if input, output := ReadLogs(events).Texts(); input != test.input || output != test.output {
			t.Errorf("%s: got %s and %s", name, input, output)
		}
	}
}

func TestInstructionsOnTheSpanLeaveItsInputOpen(t *testing.T) {
	got := mapWithEvents(t, `{"gen_ai.system_instructions":"Be brief"}`)
	ReadLogs([]otlp.Event{logEvent(t, "gen_ai.user.message", `{"log.body":"hi"}`)}).Fill(&got.Row, got.Gaps)
	if got.Row.Input != `[{"role":"user","content":"hi"}]` {
		t.Errorf("got %s", got.Row.Input)
	}
}

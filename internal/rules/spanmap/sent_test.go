package spanmap

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tracefold/tracefold/internal/base/row"
)

// seenByRules leaves the fields that AsSent promises, with the metadata in no order.
func seenByRules(e row.Event) []any {
	metadata := map[string]string{}
	for i, name := range e.MetadataNames {
		metadata[name] = e.MetadataValues[i]
	}
	return []any{
		e.TraceID, e.SpanID, e.ParentSpanID, e.IsAppRoot, e.Type, e.Name, e.Version, e.TraceFields, e.Experiment,
		e.ToolCallNames, metadata,
	}
}

func TestAnObservationTellsHowItsSpanWasSent(t *testing.T) {
	for _, s := range []sample{
		{},
		{root: true, name: "ask", resource: `{"service.version":"2","langfuse.release":"r","user.id":"all"}`},
		{attributes: `{"user.id":7,"gen_ai.conversation.id":"c","langfuse.trace.name":"n","tag.tags":["a","b"]}`},
		{attributes: `{"langfuse.internal.is_app_root":true,"langfuse.version":"v","other":[1],"count":2}`},
		{attributes: `{"langfuse.trace.metadata.a":"trace",
			"langfuse.observation.metadata":"{\"a\":1,\"b\":{\"c\":2}}"}`},
		{attributes: `{"langsmith.span.kind":"llm","spring.ai.tool.definition.name":"n"}`},
		{attributes: `{"gen_ai.tool.name":"n","output.value":"{\"tool_calls\":[{\"name\":\"look\"}]}"}`},
		{attributes: `{"langfuse.experiment.id":"e","langfuse.experiment.item.root_observation_id":"s2",
			"langfuse.experiment.item.expected_output":{"a":1},"langfuse.experiment.item.metadata":{"k":{"l":"m"}}}`},
	} {
		events := accepted(t, *s.span())
		observation := object(events[len(events)-1].JSON())
		sent, _ := LegacyAsSent(observation)
		if diff := cmp.Diff(seenByRules(AsSent(s.span())), seenByRules(sent)); diff != "" {
			t.Errorf("%s (-span +observation):\n%s", s.attributes, diff)
		}
	}
}

func TestRulesSeeOnlyTheUserAndSessionThatLangfuseReads(t *testing.T) {
	for _, test := range []struct{ resource, attributes, user, session string }{
		{attributes: `{"user.id":"u","session.id":"s"}`, user: "u", session: "s"},
		{attributes: `{"gen_ai.conversation.id":"c","ai.telemetry.metadata.sessionId":"s"}`, session: "c"},
		{attributes: `{"enduser.id":"u","gen_ai.session.id":"s"}`},
		{resource: `{"user.id":"u","session.id":"s"}`},
	} {
		sent := AsSent(sample{resource: test.resource, attributes: test.attributes}.span())
		if sent.UserID != test.user || sent.SessionID != test.session {
			t.Errorf("%+v: the user is %q, and the session %q", test, sent.UserID, sent.SessionID)
		}
	}
}

func TestRulesSeeTheTypeAndNameThatLangfuseGives(t *testing.T) {
	for _, test := range []struct{ attributes, kind, name string }{
		{`{"langfuse.observation.type":"agent"}`, typeAgent, "ask"},
		{`{"langfuse.observation.type":"Agent"}`, typeSpan, "ask"},
		{`{"openinference.span.kind":"LLM"}`, typeGeneration, "ask"},
		{`{"openinference.span.kind":"RERANKER"}`, typeSpan, "ask"},
		{`{"gen_ai.operation.name":"tokenize","gen_ai.request.model":"m"}`, typeGeneration, "ask"},
		{`{"langsmith.span.kind":"llm"}`, typeSpan, "ask"},
		{`{"gen_ai.tool.name":"look"}`, typeTool, "look"},
		{`{"ai.operationId":"ai.toolCall","ai.toolCall.name":"look"}`, typeTool, "look"},
		{`{"spring.ai.kind":"tool_call","spring.ai.tool.definition.name":"look"}`, typeSpan, "ask"},
	} {
		sent := AsSent(sample{name: "ask", attributes: test.attributes}.span())
		if sent.Type != test.kind || sent.Name != test.name {
			t.Errorf("%+v: the type is %q, and the name %q", test, sent.Type, sent.Name)
		}
	}
}

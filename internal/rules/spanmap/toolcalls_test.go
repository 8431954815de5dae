package spanmap

import (
	"testing"

	"github.com/tracefold/tracefold/internal/rules/otlp"
)

func TestCallsThatTheOutputDoesNotShow(t *testing.T) {
	const strandsChoice = `{"message":"[{\"text\":\"Wait.\"},{\"toolUse\":{\"toolUseId\":\"1\",\"name\":\"tide\"}}]"}`
	for _, s := range []sample{
		{attributes: `{"output.value":"Wait.",
			"llm.output_messages.0.message.tool_calls.0.tool_call.function.name":"tide"}`},
		{attributes: `{"traceloop.entity.output":"Wait.","gen_ai.completion.0.tool_calls.0.name":"tide"}`},
		{attributes: `{"output":"Wait.","gen_ai.output.messages":[{"parts":[{"type":"tool_call","name":"tide"}]}]}`},
		{events: []otlp.Event{event("gen_ai.choice", strandsChoice)}},
	} {
		// Only the model's own span counts them, since the spans around it repeat its reply.
		s.want = columns{"tool_call_names": ""}
		check(t, s)

		s.attributes = object(s.attributes).With("model", answer("m")).JSON()
		s.want = columns{"tool_call_names": "tide"}
		check(t, s)
	}
}

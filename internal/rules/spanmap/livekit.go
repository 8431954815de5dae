package spanmap

import (
	"slices"
	"time"

	"github.com/tracefold/tracefold/internal/base/jsonv"
)

const liveKitScope = "livekit-agents"

var (
	liveKitTypes = map[string]string{
		"agent_turn": typeAgent, "start_agent_activity": typeAgent, "function_tool": typeTool,
	}
	// liveKitPlumbing are the spans that describe the voice pipeline rather than the conversation.
	liveKitPlumbing = []string{
		"user_speaking", "agent_speaking", "eou_detection", "on_enter", "on_exit",
		"start_agent_activity", "drain_agent_activity", "llm_request_run", "llm_fallback_adapter",
		"tts_node", "tts_request", "tts_request_run", "tts_stream_adapter", "tts_fallback_adapter",
	}
	liveKitInputs = []string{"lk.input_text", "lk.user_transcript", "lk.chat_ctx"}
)

// liveKit is LiveKit Agents.
var liveKit = convention{
	kind: rules{{90, func(s *span) jsonv.Value {
		if s.Scope.Name != liveKitScope {
			return jsonv.Value{}
		}
		return answer(liveKitTypes[s.Name])
	}}},
	level: rules{{30, func(s *span) jsonv.Value {
		return answerIf(s.Scope.Name == liveKitScope && slices.Contains(liveKitPlumbing, s.Name), levelDebug)
	}}},
	io: []ioRule{{100, func(s *span) (sides, bool) {
		return either(or(s.firstSet(liveKitInputs...), s.get("lk.user_input")),
			or(s.first(given, "lk.function_tool.output"), s.get("lk.response.text")))
	}}},
	// Later versions mark each attribute that holds content with "pii".
	input: rules{{60, taking("lk.pii.input_text", "lk.pii.user_transcript", "lk.pii.chat_ctx", "lk.pii.user_input",
		"lk.pii.function_tool.arguments")}},
	output:          rules{{60, taking("lk.pii.function_tool.output", "lk.pii.response.text")}},
	completionStart: rules{{60, waited(time.Second, "lk.response.ttft")}},
	consumed:        append([]string{"lk.user_input", "lk.function_tool.output", "lk.response.text"}, liveKitInputs...),
	spared: []exception{
		{"lk.user_input", func(s *span) bool { return s.firstSet(liveKitInputs...).Present() }},
	},
}

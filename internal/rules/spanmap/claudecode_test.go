package spanmap

import (
	"testing"

	"github.com/tracefold/tracefold/internal/rules/otlp"
)

func TestClaudeCode(t *testing.T) {
	check(t,
		sample{
			name:       "claude_code.interaction",
			attributes: `{"user_prompt":"Fix the build","user.id":"u","session.id":"s"}`,
			want:       columns{"type": "AGENT", "input": "Fix the build", "user_id": "u", "session_id": "s"},
		},
		sample{name: "claude_code.interaction", attributes: `{"user_prompt":"<REDACTED>"}`, want: columns{"input": ""}},
		sample{
			name:       "claude_code.llm_request",
			attributes: `{"model":"m","new_context":"[USER]\nFix it","response.model_output":"Done.","ttft_ms":412}`,
			want: columns{
				"type": "GENERATION", "provided_model_name": "m", "input": "[USER]\nFix it", "output": "Done.",
				"completion_start_time": "2026-02-03T04:05:06.412Z",
				"metadata":              "attributes.model=m attributes.ttft_ms=412",
			},
		},
		sample{
			name: "claude_code.tool",
			attributes: `{"tool_name":"Glob","tool_input":"[TOOL INPUT: Glob]\n{\"pattern\":\"*\"}",
				"new_context":"[TOOL RESULT: Glob]\n[\"a.go\"]"}`,
			want: columns{"type": "TOOL", "name": "Glob", "input": `{"pattern":"*"}`, "output": `["a.go"]`},
		},
		sample{
			scope: "com.anthropic.claude_code.tracing", attributes: `{"span.type":"tool","full_command":"pwd"}`,
			events: []otlp.Event{event("tool.output", `{"bash_command":"pwd","output":"/src"}`)},
			want:   columns{"type": "TOOL", "input": "pwd", "output": "/src"},
		},
		sample{
			name:       "claude_code.tool.execution",
			attributes: `{"gen_ai.tool.call.id":"c","error":"ShellError"}`, failed: true,
			want: columns{"type": "SPAN", "level": "ERROR", "status_message": "ShellError"},
		},
	)
}

func TestClaudeCodesKeysMeanNothingElsewhere(t *testing.T) {
	check(t, sample{
		name: "own", attributes: `{"span.type":"tool","tool_name":"t","tool_input":"i","ttft_ms":5,"error":"e"}`,
		want: columns{
			"type": "SPAN", "name": "own", "input": "", "completion_start_time": "NULL", "status_message": "",
			"metadata attributes.tool_input": "i",
		},
	})
}

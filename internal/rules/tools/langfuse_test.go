package tools

import (
	"strings"
	"testing"
)

func TestLangfuseCallsAreThoseThatLangfuseReads(t *testing.T) {
	const call = `{"id":"1","function":{"name":"look","arguments":"{}"}}`
	for _, test := range []struct{ name, output, want string }{
		{"a bare call", call, "look"},
		{"a message", `{"role":"assistant","tool_calls":[` + call + `]}`, "look"},
		{"a list as JSON text", `{"toolCalls":"[{\"toolName\":\"look\"}]"}`, "look"},
		{"a whole reply", `{"choices":[{"message":{"tool_calls":[` + call + `]}}]}`, "look"},
		{"LangChain's copy", `{"tool_calls":[` + call + `],"additional_kwargs":{"tool_calls":[` + call + `]}}`, "look"},
		{"content", `[{"content":[{"type":"tool_use","name":"a"},{"type":"text","name":"b"}]}]`, "a"},
		{"items of the Responses API", `[{"type":"function_call","name":"a","arguments":"{}"}]`, "a"},
		{"equal calls without an id", `{"tool_calls":[{"name":"a"},{"name":"a"},{"name":"a","args":1}]}`, "a a"},

		{"a tool's result", `{"type":"tool-result","toolName":"a","input":{}}`, ""},
		{"parts", `[{"role":"assistant","parts":[{"type":"tool_call","name":"a","arguments":{}}]}]`, ""},
		{"Gemini", `{"content":{"parts":[{"function_call":{"name":"a"}}]}}`, ""},
		{"OpenInference", `[{"message":{"tool_calls":[{"tool_call":` + call + `}]}}]`, ""},
		{"a custom tool", `{"tool_calls":[{"custom":{"name":"a"}}]}`, ""},
		{"a built-in tool", `[{"type":"web_search_call","id":"1"}]`, ""},
	} {
		stored, names := LangfuseCalls(test.output)
		if got := strings.Join(names, " "); got != test.want || len(stored) != len(names) {
			t.Errorf("%s: got %q and %d calls, want %q", test.name, got, len(stored), test.want)
		}
	}
}

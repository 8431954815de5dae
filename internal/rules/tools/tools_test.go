package tools

import (
	"reflect"
	"strings"
	"testing"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
)

// value parses JSON, and gives Absent for "".
func value(t testing.TB, text string) jsonv.Value {
	t.Helper()
	v, err := jsonv.Parse(text)
	if err != nil && text != "" {
		t.Fatal(err)
	}
	return v
}

func TestMoveDefinitions(t *testing.T) {
	const listed = `{"tools":[{"name":"a"}],"k":1}`
	for _, c := range []struct{ name, input, metadata, wantInput, wantMetadata string }{
		{"no input", ``, listed, `{"tools":[{"name":"a"}]}`, `{"k":1}`},
		{"text", `"hi"`, listed, `{"prompt":"hi","tools":[{"name":"a"}]}`, `{"k":1}`},
		{"messages as JSON text", `"[1]"`, listed, `{"messages":[1],"tools":[{"name":"a"}]}`, `{"k":1}`},
		{"own entries come first and all stay", `{"tools":[{"function":{"name":"a"}},{"x":1}],"q":2}`, listed,
			`{"tools":[{"function":{"name":"a"}},{"x":1}],"q":2}`, `{"k":1}`},
		{"every source in order", `null`, `{"attributes":{"llm.tools.10.tool.json_schema":"{\"name\":\"f\"}",
			"llm.tools.9.tool.json_schema":{"name":"e"},"llm.tools.1.tool.json_schema":"odd",
			"model_request_parameters":"{\"function_tools\":[{\"name\":\"d\"}],\"mode\":1}",
			"gen_ai.tool.definitions":"[{\"name\":\"c\"},{\"name\":\"a\",\"late\":1}]",
			"ai.prompt.tools":["{\"type\":\"search\"}"]},"tools":[{"name":"a"}]}`,
			`{"tools":[{"name":"a"},{"type":"search"},{"name":"c"},{"name":"d"},{"name":"e"},{"name":"f"}]}`,
			`{"attributes":{"llm.tools.1.tool.json_schema":"odd","model_request_parameters":"{\"mode\":1}"}}`},
		{"empty containers go", ``, `{"attributes":"{\"model_request_parameters\":{\"function_tools\":[{\"name\":` +
			`\"d\"}]}}"}`,
			`{"tools":[{"name":"d"}]}`, `{}`},
		{name: "a number has no place for tools", input: `"7"`, metadata: listed},
		{name: "tools means something else", input: `{"tools":"none"}`, metadata: listed},
		{name: "no usable entry", input: `{"tools":["hammer"]}`, metadata: listed},
		{name: "one entry spoils a list", input: `"hi"`, metadata: `{"tools":[{"name":"a"},{"type":"x"}]}`},
		{name: "empty lists", input: `"hi"`, metadata: `{"tools":[],"attributes":{"ai.prompt.tools":"[]"}}`},
	} {
		input, metadata := value(t, c.input), value(t, c.metadata)
		before, wantMoved := input.JSON()+metadata.JSON(), c.wantInput != ""
		want := before
		if wantMoved {
			want = c.wantInput + c.wantMetadata
		}
		newInput, newMetadata, moved := MoveDefinitions(input, metadata)
		if got := newInput.JSON() + newMetadata.JSON(); got != want || moved != wantMoved {
			t.Errorf("%s: got %s, %t\nwant %s", c.name, got, moved, want)
		}
		if input.JSON()+metadata.JSON() != before {
			t.Errorf("%s: the arguments changed", c.name)
		}
	}
}

var definitionCases = []struct{ input, want string }{
	{`{"tools" : [{"type":"function","function":{"name":"a","description":"A",` +
		`"parameters":{"x": 1}}},{"name":"a"},{"type":"search"}]}`,
		`a={"description":"A","parameters":"{\"x\":1}"}`},
	{
		`{"messages":[{"tools":["{\"name\":\"b\",\"desc\":\"B\",\"input_schema\":{}}"]}]}`,
		`b={"description":"B","parameters":"{}"}`,
	},
	{
		` [{"role":"tool","content": {"type":"function","function":{"name":"c"}}}]`,
		`c={"description":"","parameters":""}`,
	},
	{`{"t\u006fols":[{"name":"d","inputSchema":"{ }"}]}`, `d={"description":"","parameters":"{}"}`},
	{`[{"role":"user","content":{"type":"function","function":{"name":"c"}}}]`, ``},
	{`{"tools":[{"name":"cut`, ``},
}

func TestDefinitions(t *testing.T) {
	for _, c := range definitionCases {
		var got []string
		for _, e := range Extract(c.input, "").ToolDefinitions {
			got = append(got, e.Key+"="+e.Value)
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %s", c.input, got)
		}
	}
}

// Each wanted call is name/id/arguments/type/index.
var callCases = []struct{ output, want string }{
	{
		`{"tool_calls":[{"id":"1","index":2,"function":{"name":"a","arguments":"{ }"}},{"id":"1",` +
			`"name":"again"},{"id":"2"}]}`,
		`a/1/{ }/function/2`,
	},
	{`{"toolCalls":"[{\"toolCallId\":\"1\",\"toolName\":\"a\",\"args\":[3]}]"}`, `a/1/[3]//0`},
	{
		`{"choices":[{"message":{"tool_calls":[{"name":"a"}]}}],"additional_kwargs":{"tool_calls":[{"name":"b"}]}}`,
		`a//{}//0 b//{}//0`,
	},
	{`{"content":[{"type":"tool_use","id":"1","name":"a","input":"x","index":4},{"type":"tool-call","toolName":"b"}]}`,
		`a/1/"x"/tool_use/0 b//{}/tool-call/0`},
	{
		`[{"call_id":"1","id":"2","name":"a","arguments":{}},{"type":"tool-result","toolName":"b","input":1}]`,
		`a/1/{}//0`,
	},
	{`{"type":"tool_use","name":"a","input":{}}`, `a//{}/tool_use/0`},
	{`{"name":"a","arguments":"x"}`, ``},
	{`{"role":"tool","id":"1","name":"a","arguments":"x"}`, ``},
	{
		`[{"parts":[{"type":"text","name":"n"},{"type":"tool_call","id":"1","name":"a","arguments":{"k":1}}]}]`,
		`a/1/{"k":1}/tool_call/0`,
	},
	{`[{"message":{"tool_calls":[{"tool_call":{"function":{"name":"a"}}}]}}]`, `a//{}/function/0`},
	{`{"content":{"parts":[{"text":"x"},{"function_call":{"name":"a","args":{"k":1}}}]}}`, `a//{"k":1}//0`},
	{`{"candidates":[{"content":{"parts":[{"functionCall":{"name":"a"}}]}}]}`, `a//{}//0`},
	{`{"tool_calls":[{"name":"roll"},{"name":"roll"}],` +
		`"additional_kwargs":{"tool_calls":[{"name":"roll"},{"name":"roll"}]}}`,
		`roll//{}//0 roll//{}//0`},

	// OpenAI's Responses API and chat completions.
	{`[{"type":"custom_tool_call","call_id":"1","name":"sql","input":"select 1"},
		{"type":"custom_tool_call_output","call_id":"1","name":"sql","output":"1"}]`,
		`sql/1/select 1/custom_tool_call/0`},
	{`[{"type":"web_search_call","id":"1","action":{"query":"q"}}]`, `web_search/1/{"query":"q"}/web_search_call/0`},
	{`[{"type":"file_search_call","id":"1","queries":["q"],"results":[7]},
		{"type":"image_generation_call","result":"x"}]`,
		`file_search/1/{"queries":["q"]}/file_search_call/0 image_generation//{}/image_generation_call/0`},
	{`[{"type":"mcp_list_tools","id":"0","tools":[{"name":"a"}]},{"type":"mcp_call","id":"1","name":"a"}]`,
		`a/1/{}/mcp_call/0`},
	{`{"type":"phone_call","id":"1","name":"Ada"}`, ``},
	{`{"type":"tool_call","name":"a","status":"done"}`, ``},
	{`{"tool_calls":[{"id":"1","type":"custom","custom":{"name":"a","input":"x"}}]}`, `a/1/x/custom/0`},
	{`{"choices":[{"message":{"role":"assistant","function_call":{"name":"a","arguments":"{}"}}}]}`, `a//{}//0`},
	{`[{"message":{"function_call_name":"a","function_call_arguments_json":"[1]"}}]`, `a//[1]//0`},

	// Anthropic, Bedrock, Gemini, Genkit, Pydantic AI and LlamaIndex.
	{`{"content":[{"type":"server_tool_use","id":"1","name":"a","input":{}},{"type":"web_search_tool_result"}]}`,
		`a/1/{}/server_tool_use/0`},
	{`{"output":{"message":{"content":[{"text":"x"},{"toolUse":{"toolUseId":"1","name":"a","input":{"k":1}}}]}}}`,
		`a/1/{"k":1}//0`},
	{`[{"toolUse":{"toolUseId":"1","name":"a"}},{"toolResult":{"toolUseId":"1","name":"b"}}]`, `a/1/{}//0`},
	{`{"role":"model","parts":[{"functionCall":{"name":"a"}},{"functionResponse":{"name":"b"}}]}`, `a//{}//0`},
	{`{"role":"model","content":[{"toolRequest":{"name":"a","ref":"1","input":[2]}}]}`, `a/1/[2]//0`},
	{`{"parts":[{"part_kind":"tool-call","tool_name":"a","tool_call_id":"1","args":"{}"}]}`, `a/1/{}//0`},
	{`{"message":{"blocks":[{"block_type":"tool_call","tool_name":"a","tool_kwargs":{"k":1}}]}}`, `a//{"k":1}//0`},

	// LangChain, which gives one call in up to three places.
	{`{"generations":[[{"message":{"lc":1,"type":"constructor","kwargs":{
		"content":[{"type":"function_call","call_id":"1","id":"fc","name":"a","arguments":"{}"}],
		"tool_calls":[{"type":"tool_call","id":"1","name":"a","args":{}}],
		"additional_kwargs":{"function_call":{"name":"a","arguments":"{ }"}}}}}]]}`, `a/1/{}/tool_call/0`},
	{`{"type":"ai","data":{"content":[{"type":"tool_call","id":"1","name":"a","args":{}}]}}`, `a/1/{}/tool_call/0`},
	{`{"messages":[{"tool_calls":[{"id":"1","name":"earlier"}]}]}`, ``},
}

func TestCalls(t *testing.T) {
	for _, c := range callCases {
		tools := Extract("", c.output)
		var got []string
		for i, stored := range tools.ToolCalls {
			fields := []string{tools.ToolCallNames[i]}
			for _, m := range value(t, stored).Members() {
				fields = append(fields, m.Value.Text())
			}
			got = append(got, strings.Join(fields, "/"))
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %s", c.output, got)
		}
	}
}

func TestASpanHasTheCallsOfAWholeResponse(t *testing.T) {
	const response = `{"object":"response","tools":[{"type":"function","name":"offered"}],"output":[
		{"type":"reasoning","id":"r"},{"type":"function_call","call_id":"1","name":"a","arguments":"{}"},
		{"type":"shell_call","call_id":"2","action":{"commands":["ls"]}}]}`
	if _, got := Calls(jsonv.NewString(response)); !reflect.DeepEqual(got, []string{"a", "shell"}) {
		t.Errorf("got %v", got)
	}
}

var chat = `[` +
	strings.Repeat(`{"role":"user","content":"Which tools does a \"joiner\" need to cut a dovetail, and how come?"},`,
		16) +
	`{}]`

func TestPlainChatIsNotParsed(t *testing.T) {
	if allocations := testing.AllocsPerRun(10, func() { Extract(chat, chat) }); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

// FuzzExtract checks that the quick scans never rule out a text that has tools.
func FuzzExtract(f *testing.F) {
	for _, c := range definitionCases {
		f.Add(c.input)
	}
	for _, c := range callCases {
		f.Add(c.output)
	}
	f.Fuzz(func(t *testing.T, text string) {
		v := jsonv.NewString(text).Parsed()
		want := row.Tools{ToolDefinitions: definitions(v)}
		want.ToolCalls, want.ToolCallNames = calls(v)
		if got := Extract(text, text); !reflect.DeepEqual(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func BenchmarkExtractPlainChat(b *testing.B) {
	b.SetBytes(int64(len(chat)))
	for b.Loop() {
		Extract(chat, `{"role":"assistant","content":"A saw and a chisel."}`)
	}
}

package spanmap

import "testing"

func TestADK(t *testing.T) {
	const response = `"gcp.vertex.agent.llm_response":"{\"usage_metadata\":{\"cached_content_token_count\":6}}",` +
		`"gen_ai.usage.input_tokens":10`
	check(t,
		sample{
			attributes: `{"gcp.vertex.agent.llm_request":"{}","gcp.vertex.agent.tool_call_args":"q",` +
				`"gcp.vertex.agent.llm_response":"{}"}`,
			want: columns{"input": "q", "output": "", "metadata": ""},
		},
		sample{
			scope:      "gcp.vertex.agent",
			attributes: `{` + response + `}`,
			want:       columns{"provided_usage_details": "input=4 input_cached_tokens=6"},
		},
		sample{
			scope:      "gcp.vertex.agent",
			attributes: `{` + response + `,"gen_ai.usage.cache_read_tokens":1}`,
			want:       columns{"provided_usage_details": "input=9 input_cached_tokens=1"},
		},
		sample{attributes: `{` + response + `}`, want: columns{"provided_usage_details": "input=10"}},
	)
}

func TestFlue(t *testing.T) {
	const scope = "@flue/opentelemetry"
	check(t,
		sample{scope: scope, attributes: `{"flue.tool.call_id":"c","flue.task.agent":"a",` +
			`"flue.tool.arguments":"{ \"n\": 1.0 }","flue.tool.result":"\"done\""}`,
			want: columns{"type": "TOOL", "input": `{"n":1}`, "output": "done"}},
		sample{attributes: `{"flue.turn.input":"q"}`, want: columns{"input": ""}},
	)
	precedence(t, "input", sample{scope: scope}, "flue.turn.input", "flue.tool.arguments", "flue.task.prompt",
		"flue.workflow.payload")
	precedence(t, "output", sample{scope: scope}, "flue.turn.output", "flue.tool.result", "flue.task.result",
		"flue.operation.result", "flue.workflow.result")
}

func TestGenkit(t *testing.T) {
	check(t,
		sample{
			scope: "genkit-tracer", attributes: `{"genkit:metadata:subtype":"model","genkit:name":"g",
				"genkit:input":"{\"messages\":[1]}",
				"genkit:output":"{\"message\":{\"role\":\"model\"},\"request\":{\"config\":{\"topK\":3}},` +
				`\"usage\":{\"inputTokens\":0,\"outputTokens\":9,\"thoughtsTokens\":4,\"totalTokens\":9}}"}`,
			want: columns{
				"type": "GENERATION", "provided_model_name": "g", "input": "[1]", "output": `{"role":"model"}`,
				"model_parameters": `{"topK":3}`, "provided_usage_details": "output=5 output_reasoning=4 total=9",
			},
		},
		sample{scope: "genkit-tracer", attributes: `{"genkit:name":"f","genkit:input":"\"q\"",` +
			`"genkit:output":"plain","gen_ai.request.seed":1}`,
			want: columns{
				"provided_model_name": "", "input": "q", "output": "plain", "model_parameters": `{"seed":1}`,
			}},
	)
}

func TestLiveKit(t *testing.T) {
	check(t,
		sample{scope: "livekit-agents", name: "start_agent_activity", want: columns{"type": "AGENT", "level": "DEBUG"}},
		sample{
			scope: "livekit-agents", name: "tts_node", failed: true, want: columns{"type": "SPAN", "level": "ERROR"},
		},
		sample{
			scope: "livekit-agents", name: "function_tool", attributes: `{"model":"m"}`,
			want: columns{"type": "TOOL", "level": "DEFAULT"},
		},
		sample{name: "start_agent_activity", want: columns{"type": "SPAN", "level": "DEFAULT"}},
		sample{attributes: `{"lk.user_input":"hi"}`, want: columns{"input": "hi", "metadata": ""}},
		sample{
			attributes: `{"lk.user_input":"hi","lk.chat_ctx":"all"}`,
			want:       columns{"input": "all", "metadata": "attributes.lk.user_input=hi"},
		},
	)
}

func TestLogfire(t *testing.T) {
	check(t,
		sample{
			attributes: `{"events":"[{\"event.name\":\"gen_ai.choice\",\"n\":1},7,` +
				`{\"event.name\":\"gen_ai.choice\"}]"}`,
			want: columns{"input": "[7]", "output": `{"event.name":"gen_ai.choice","n":1}`},
		},
		sample{attributes: `{"events":"{\"n\":1}","input":"q"}`, want: columns{"input": "q"}},
	)
}

func TestOpenInference(t *testing.T) {
	check(t, sample{
		attributes: `{"openinference.span.kind":"LLM","llm.invocation_parameters":"{\"n\":1}",
			"model_config":"{\"n\":2}","llm.cost.total":2e-12,
			"llm.token_count.prompt":9,"llm.token_count.prompt_details.cache_read":4,"llm.token_count.completion":6,
			"llm.token_count.completion_details.audio":1}`,
		want: columns{
			"type": "GENERATION", "model_parameters": `{"n":1}`, "provided_cost_details": "total=2",
			"provided_usage_details": "input=5 input_cached_tokens=4 output=5 output_audio_tokens=1",
		},
	})
}

func TestOpenRouter(t *testing.T) {
	const resource = `{"service.name":"openrouter"}`
	reply := func(completion string) string {
		return `{"openrouter.source":"openrouter","gen_ai.completion":{"completion":` + completion +
			`,"rawRequest":{"trace":{"environment":"langfuse-llm-as-a-judge"}}}}`
	}
	check(t,
		sample{resource: resource, attributes: reply("null"), want: columns{"environment": "llm-as-a-judge"}},
		sample{resource: resource, attributes: reply(`"ok"`), want: columns{"environment": "default"}},
		sample{attributes: reply("null"), want: columns{"environment": "default"}},
	)
}

func TestPydantic(t *testing.T) {
	check(t,
		sample{
			attributes: `{"llm.invocation_parameters":"{oops","model_config":"{\"n\":2}"}`,
			want:       columns{"model_parameters": `{"n":2}`},
		},
		sample{
			attributes: `{"final_result":"needs the scope","tool_arguments":"q"}`,
			want:       columns{"input": "q", "output": "", "metadata": "attributes.tool_arguments=q"},
		},
	)
}

func TestTraceloop(t *testing.T) {
	check(t,
		sample{
			attributes: `{"gen_ai.prompt.name":"p","gen_ai.prompt.text":"q"}`,
			want:       columns{"input": `{"text":"q"}`, "metadata": "attributes.gen_ai.prompt.name=p"},
		},
		sample{
			attributes: `{"gen_ai.prompt.name":"p","gen_ai.completion_tokens":3}`,
			want:       columns{"input": "", "output": "", "metadata attributes.gen_ai.completion_tokens": "3"},
		},
	)
}

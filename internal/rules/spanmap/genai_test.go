package spanmap

import (
	"testing"

	"github.com/tracefold/tracefold/internal/rules/otlp"
)

func TestGenAIModelCall(t *testing.T) {
	check(t,
		sample{
			attributes: `{"gen_ai.operation.name":"chat","gen_ai.request.model":"m","gen_ai.request.top_p":0.5,
				"gen_ai.request.stream":false,
				"llm.invocation_parameters.seed":1,"gen_ai.usage.input_tokens":"90","gen_ai.usage.cache_read_tokens":50,
				"gen_ai.usage.cache_write.input_tokens":15,"gen_ai.usage.output_tokens":8,
				"gen_ai.usage.reasoning.output_tokens":9,
				"gen_ai.usage.details.images":2,"gen_ai.usage.cost":"0.5","llm.cost.total":9}`,
			want: columns{
				"type":                  "GENERATION",
				"model_parameters":      `{"top_p":0.5,"stream":"false","seed":1}`,
				"provided_cost_details": "total=500000000000",
				"provided_usage_details": "images=2 input=25 input_cache_creation=15 input_cached_tokens=50 " +
					"output=8 output_reasoning_tokens=9 total=107",
			},
		},
		sample{attributes: `{"gen_ai.usage.input_tokens":9007199254740995,"gen_ai.usage.cache_read_tokens":2,` +
			`"gen_ai.usage.output_tokens":1e30}`,
			want: columns{
				"provided_usage_details": "input=9007199254740993 input_cached_tokens=2 output=18446744073709551615",
				"adjusted":               "usage_clamped",
			}},
		sample{attributes: `{"gen_ai.usage.prompt_tokens":"lots","gen_ai.usage.input_tokens":3,` +
			`"gen_ai.usage.output_tokens":0.5}`,
			want: columns{"provided_usage_details": "input=3", "adjusted": "usage_fraction_dropped usage_dropped"}},
		sample{
			attributes: `{"gen_ai.operation.name":"invoke_agent","langfuse.observation.model.name":"m",` +
				`"gen_ai.usage.total":3,"gen_ai.usage.cost":1,"gen_ai.request.seed":1}`,
			want: columns{
				"provided_model_name": "", "provided_usage_details": "", "provided_cost_details": "",
				"model_parameters": `{"seed":1}`,
			},
		},
	)
}

func TestSystemInstructions(t *testing.T) {
	const instructions = `"gen_ai.system_instructions":"[{\"content\":\"Be kind.\"},\"Be brief.\",{\"uri\":\"u\"}]"`
	const system = `{"role":"system","content":"Be kind.\nBe brief.\n{\"uri\":\"u\"}"}`
	check(t,
		sample{
			attributes: `{` + instructions + `,"gen_ai.input.messages":"[ {\"role\":\"user\"} ]"}`,
			want:       columns{"input": `[` + system + `,{"role":"user"}]`, "metadata": ""},
		},
		sample{
			attributes: `{` + instructions + `,"gen_ai.input.messages":"[ {\"role\":\"system\"} ]"}`,
			want:       columns{"input": `[ {"role":"system"} ]`},
		},
		sample{
			scope:      "pydantic-ai",
			attributes: `{` + instructions + `,"pydantic_ai.all_messages":[]}`,
			want:       columns{"input": `[` + system + `]`},
		},
		sample{
			attributes: `{` + instructions + `,"gen_ai.output.messages":"a"}`,
			want:       columns{"input": `[` + system + `]`, "output": "a"},
		},
		sample{
			attributes: `{"gen_ai.system_instructions":"Rhyme.","gen_ai.input.messages":"q"}`,
			want:       columns{"input": "q", "metadata": "attributes.gen_ai.system_instructions=Rhyme."},
		},
	)
}

func TestGenAIEvents(t *testing.T) {
	const details = "gen_ai.client.inference.operation.details"
	check(t,
		sample{
			events: []otlp.Event{
				event("gen_ai.user.message", `{}`),
				event(details, `{"other":1}`),
				event(details, `{"gen_ai.tool.call.arguments":"q","gen_ai.tool.call.result":"a"}`),
			},
			want: columns{"input": "q", "output": "a"},
		},
		sample{
			attributes: `{"input":"later family"}`,
			events: []otlp.Event{
				event("gen_ai.system.message", `{"content":"s"}`),
				event("gen_ai.tool.message", `{"role":"function"}`),
				event("gen_ai.choice", `{"index":0}`),
			},
			want: columns{
				"input": `[{"role":"system","content":"s"},{"role":"function"}]`, "output": `{"index":0}`,
			},
		},
		sample{
			events: []otlp.Event{event("gen_ai.choice", `{"index":0}`), event("gen_ai.choice", `{"index":1}`)},
			want:   columns{"input": "", "output": `[{"index":0},{"index":1}]`},
		},
		sample{
			events: []otlp.Event{
				event("gen_ai.content.prompt", `{"gen_ai.prompt":"q"}`),
				event("gen_ai.content.completion", `{"text":"a"}`),
			},
			want: columns{"input": "q", "output": `{"text":"a"}`},
		},
		sample{
			events: []otlp.Event{event("gen_ai.content.completion", `{"output":"a"}`)},
			want:   columns{"input": "{}", "output": "a"},
		},
	)
}

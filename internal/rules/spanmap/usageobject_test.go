package spanmap

import "testing"

func TestAUsageObjectAddsThePartsThatAttributesLack(t *testing.T) {
	const sides = `"gen_ai.usage.input_tokens":100,"gen_ai.usage.output_tokens":30`
	usageOf := func(want string) columns { return columns{"provided_usage_details": want} }
	check(t,
		sample{
			attributes: `{` + sides + `,"metadata.usage_object":"{'prompt_tokens': 100, 'completion_tokens': 30, ` +
				`'is_byok': False, 'prompt_tokens_details': {'cached_tokens': 60, 'audio_tokens': None}}"}`,
			want: usageOf("input=40 input_cached_tokens=60 output=30"),
		},
		// A part that an attribute gives stands, unless it is 0.
		sample{
			attributes: `{` + sides + `,"gen_ai.usage.cache_read.input_tokens":0,"gen_ai.usage.reasoning_tokens":5,
				"metadata":{"usage_object":{"cache_read_input_tokens":60,"reasoning_tokens":9}}}`,
			want: usageOf("input=40 input_cached_tokens=60 output=25 output_reasoning_tokens=5"),
		},
		sample{
			attributes: `{` + sides + `,"langsmith.metadata.usage_metadata":{"input_tokens":100,"output_tokens":30,
				"total_tokens":130,"input_token_details":{"priority":90,"priority_cache_read":10}}}`,
			want: usageOf("input=90 input_cached_tokens=10 output=30 service_tier_priority=0"),
		},
		// Anthropic has its cache beside the input, and OpenInference has added it.
		sample{
			attributes: `{"llm.token_count.prompt":100,"llm.token_count.prompt_details.cache_write":40,
				"output.value":"{\"usage\":{\"input_tokens\":60,\"cache_creation_input_tokens\":40,` +
				`\"cache_creation\":{\"ephemeral_1h_input_tokens\":25}}}"}`,
			want: usageOf("input=60 input_cache_creation=15 input_cache_creation_1h=25"),
		},
		sample{attributes: `{"metadata.usage_object":"{'cached_tokens': 60}"}`, want: usageOf("")},
		sample{attributes: `{` + sides + `,"metadata.usage_object":"{'cut off"}`, want: usageOf("input=100 output=30")},
	)
}

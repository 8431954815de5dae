package usage

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
)

func TestAKeyIsKnownByItsWords(t *testing.T) {
	for want, keys := range map[Quantity][]string{
		Input:        {"input", "Input", "promptTokens", "prompt_token_count", "INPUT-TOKENS", "request_tokens"},
		Output:       {"completion_tokens", "candidatesTokenCount", "num_output_tokens"},
		Total:        {"total_tokens", "totalTokenCount"},
		CacheRead:    {"input_cache_read", "cacheReadInputTokens", "prompt_cache_hit_tokens", "input_flex_cache_read"},
		CacheWrite:   {"cache_creation.input_tokens", "prompt_details.cache_write", "cacheWriteTokens"},
		CacheWrite1h: {"input_cache_creation_1h", "ephemeral_1h_input_tokens", "cacheWrite1hTokens"},
		Reasoning:    {"output_reasoning", "thoughtsTokenCount", "thinking_tokens"},
		InputAudio:   {"input_audio", "audio_prompt_tokens"},
		InputPart:    {"input_flex", "prompt_cache_miss_tokens", "input_modality_1"},
		NotTokens:    {"input_characters", "output_images", "web_search_requests", "max_output_tokens"},
		Custom: {
			"cached", "cached_input", "prompt_version", "response_count", "search_tokens", "audio_tokens", "", "入力",
		},
	} {
		for _, key := range keys {
			if got := QuantityOf(key); got != want {
				t.Errorf("%q is quantity %d, want %d", key, got, want)
			}
		}
	}
}

func TestSettle(t *testing.T) {
	for name, c := range map[string]struct{ object, want string }{
		"Langfuse's keys are disjoint": {
			`{"input":50,"input_cached_tokens":20}`, `[{input 50} {input_cached_tokens 20} {total 70}]`},
		"the total shows a part within": {
			`{"input":50,"input_cached_tokens":20,"total":50}`, `[{input 30} {input_cached_tokens 20} {total 50}]`},
		"the total shows one part within and one beside": {
			`{"input":50,"cache_read_input_tokens":20,"cache_creation_input_tokens":5,"total":70}`,
			`[{input 45} {cache_read_input_tokens 20} {cache_creation_input_tokens 5} {total 70}]`},
		"a total that has missed a part is mended": {
			`{"input":5,"output":1,"input_cache_read":20,"total":6}`,
			`[{input 5} {output 1} {input_cache_read 20} {total 26}]`},
		"a total that fits nothing stays": {
			`{"input":50,"input_cached_tokens":20,"total":99}`, `[{input 50} {input_cached_tokens 20} {total 99}]`},
		"cached audio is neither cached text nor audio": {
			`{"prompt_tokens":100,"completion_tokens":0,"prompt_tokens_details":{"text_tokens":40,"audio_tokens":60,
				"cached_tokens":50,"cached_tokens_details":{"text_tokens":20,"audio_tokens":30}}}`,
			`[{input 0} {output 0} {total 100} {input_text_tokens 20} {input_audio_tokens 30} {input_cached_tokens ` +
				`20} ` +
				`{input_cached_audio_tokens 30}]`},
		"Bedrock's writes by their lifetimes": {
			`{"inputTokens":5,"outputTokens":1,"totalTokens":36,"cacheWriteInputTokens":30,` +
				`"cacheDetails":[{"ttl":"1h","inputTokens":30}]}`,
			`[{inputTokens 5} {outputTokens 1} {totalTokens 36} {input_cache_creation_1h 30} {input_cache_creation ` +
				`0} {total 36}]`},
		"writes that were taken out twice": {
			`{"input":0,"total":50,"input_cache_creation":40,"input_ephemeral_5m_input_tokens":40}`,
			`[{input 10} {total 50} {input_cache_creation 0} {input_ephemeral_5m_input_tokens 40}]`},
		"Cohere's billed tokens": {
			`{"billed_units":{"input_tokens":5,"output_tokens":2},"tokens":{"input_tokens":60},"cached_tokens":44}`,
			`[{input_tokens 5} {output_tokens 2} {total 7}]`},
		"searches are no tokens, and the tier is kept": {
			`{"input_tokens":5,"output_tokens":1,"service_tier":"batch","server_tool_use":{"web_search_requests":2}}`,
			`[{input_tokens 5} {output_tokens 1} {total 6} {web_search_requests 2} {service_tier_batch 0}]`},
	} {
		var adjusted row.Adjustments
		if got := fmt.Sprint(Settle(Details(parse(t, c.object), &adjusted), &adjusted)); got != c.want ||
			adjusted != 0 {
			t.Errorf("%s: got %s with %b, want %s", name, got, adjusted, c.want)
		}
	}
}

func FuzzSettle(f *testing.F) {
	f.Add(`{"prompt_tokens":9,"completion_tokens":4,"input":2,"prompt_tokens_details":{"cached_tokens":3,"a":{"b":1}}}`)
	f.Add(`{"input_tokens":9,"cache_creation_input_tokens":4,"cache_creation":{"ephemeral_1h_input_tokens":1},` +
		`"speed":"fast"}`)
	f.Add(`{"promptTokenCount":9,"totalTokenCount":9,"promptTokensDetails":[{"modality":"AUDIO","tokenCount":3}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		object, err := jsonv.Parse(text)
		if err != nil {
			return
		}
		var adjusted row.Adjustments
		provided := Details(object, &adjusted)
		before := slices.Clone(provided)
		settled := Settle(provided, &adjusted)
		if _, hasTotal := settled.Get(TotalKey); !hasTotal || !slices.Equal(before, provided) {
			t.Fatalf("%v became %v", before, settled)
		}
		for _, details := range []row.Map[uint64]{provided, settled} {
			seen := map[string]bool{}
			for _, e := range details {
				if seen[e.Key] {
					t.Fatalf("%v has a key twice", details)
				}
				seen[e.Key] = true
			}
		}
	})
}

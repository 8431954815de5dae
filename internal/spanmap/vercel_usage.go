package spanmap

import "github.com/tracefold/tracefold/internal/jsonv"

// vercelUsage reads the counts of the AI SDK and those that it passes on from OpenAI, Anthropic and Bedrock.
// It gives no answer if an attribute that should hold JSON does not.
func vercelUsage(s *span) jsonv.Value {
	if s.Scope.Name != vercelScope {
		return jsonv.Value{}
	}
	provider := s.parsed(vercelProviderKey)
	cached, reasoning := s.get("ai.usage.cachedInputTokens").Parsed(), s.get("ai.usage.reasoningTokens").Parsed()
	if (provider.Truthy() && provider.Kind() != jsonv.Object) || cached.Kind() == jsonv.String || reasoning.Kind() == jsonv.String {
		return jsonv.Value{}
	}
	first := func(candidates ...jsonv.Value) jsonv.Value {
		for _, v := range candidates {
			if n := s.count(or(v.Get("intValue"), v)); n.Present() {
				return n
			}
		}
		return jsonv.Value{}
	}
	openAI, anthropic, bedrock := provider.Get("openai"), provider.Get("anthropic", "usage"), provider.Get("bedrock", "usage")
	cached = first(cached, openAI.Get("cachedPromptTokens"), anthropic.Get("cache_read_input_tokens"))
	reasoning = first(reasoning, openAI.Get("reasoningTokens"))
	cacheRead := first(bedrock.Get("cacheReadInputTokens"))

	created := first(anthropic.Get("cache_creation_input_tokens"), bedrock.Get("cacheCreationInputTokens"))
	byLifetime := anthropic.Get("cache_creation")
	forMinutes, forHour := first(byLifetime.Get("ephemeral_5m_input_tokens")), first(byLifetime.Get("ephemeral_1h_input_tokens"))
	if byLifetime.Kind() == jsonv.Object {
		created = minus(created, forMinutes, forHour)
	}

	input := leadingInteger(s.firstSet("gen_ai.usage.prompt_tokens", "gen_ai.usage.input_tokens"))
	output := leadingInteger(s.firstSet("gen_ai.usage.completion_tokens", "gen_ai.usage.output_tokens"))
	return jsonv.NewObject(
		member("input", minus(input, cached, created, forMinutes, forHour, cacheRead)),
		member("output", minus(output, reasoning)),
		member("total", leadingInteger(s.get("ai.usage.tokens"))),
		member(cachedCount, cached),
		member(reasoningCount, reasoning),
		member("accepted_prediction_tokens", first(openAI.Get("acceptedPredictionTokens"))),
		member("rejected_prediction_tokens", first(openAI.Get("rejectedPredictionTokens"))),
		member(cacheCreationCount, created),
		member("input_cache_creation_5m", forMinutes),
		member("input_cache_creation_1h", forHour),
		member("input_cache_read", cacheRead),
		member("input_cache_write", first(bedrock.Get("cacheWriteInputTokens"))),
	)
}

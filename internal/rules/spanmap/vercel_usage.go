package spanmap

import (
	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/rules/usage"
)

// vercelUsage reads the counts of the AI SDK, and those that it passes on from the provider.
// It gives no answer if an attribute that should hold JSON does not.
func vercelUsage(s *span) (usage.Report, bool) {
	if s.Scope.Name != vercelScope && !s.hasVercelDetails() {
		return usage.Report{}, false
	}
	provider := s.parsed(vercelProviderKey)
	cached, reasoning := s.vercelCount("cachedInputTokens"), s.vercelCount("reasoningTokens")
	malformedProvider := provider.Truthy() && provider.Kind() != jsonv.Object
	if malformedProvider || cached.Kind() == jsonv.String || reasoning.Kind() == jsonv.String {
		return usage.Report{}, false
	}
	openAI, anthropic := provider.Get("openai"), provider.Get("anthropic")
	google := or(provider.Get("google", "usageMetadata"), provider.Get("vertex", "usageMetadata"))

	report := s.countAttributes(usage.Within)
	add := func(q usage.Quantity, values ...jsonv.Value) { s.addCount(&report, q, usage.Within, values...) }
	add(usage.Input, s.vercelCount("inputTokens"), s.vercelCount("promptTokens"), jsonv.NewInt(0))
	add(usage.Output, s.vercelCount("outputTokens"), s.vercelCount("completionTokens"), jsonv.NewInt(0))
	add(usage.Total, s.vercelCount("tokens"))
	if total, ok := s.count(or(s.vercelCount("totalTokens"), google.Get("totalTokenCount"))); ok {
		report.Hint(total)
	}
	add(usage.CacheRead, cached, openAI.Get("cachedPromptTokens"), anthropic.Get("usage", "cache_read_input_tokens"),
		anthropic.Get("cacheReadInputTokens"), google.Get("cachedContentTokenCount"))
	add(usage.CacheWrite, anthropic.Get("usage", "cache_creation_input_tokens"),
		anthropic.Get("cacheCreationInputTokens"), provider.Get("bedrock", "usage", "cacheCreationInputTokens"))
	add(usage.CacheWrite5m, anthropic.Get("usage", "cache_creation", "ephemeral_5m_input_tokens"))
	add(usage.CacheWrite1h, anthropic.Get("usage", "cache_creation", "ephemeral_1h_input_tokens"))
	add(usage.Reasoning, reasoning, openAI.Get("reasoningTokens"), google.Get("thoughtsTokenCount"))

	// Bedrock's counts have the names that Langfuse gives them.
	bedrock := provider.Get("bedrock", "usage")
	s.addNamed(&report, "input_cache_read", usage.CacheRead, bedrock.Get("cacheReadInputTokens"))
	s.addNamed(&report, "input_cache_write", usage.CacheWrite, bedrock.Get("cacheWriteInputTokens"))

	// From version 6 on, the SDK has these for every provider.
	add(usage.CacheRead, aboveZero(s.vercelCount("inputTokenDetails.cacheReadTokens")))
	add(usage.CacheWrite, aboveZero(s.vercelCount("inputTokenDetails.cacheWriteTokens")))
	add(usage.Reasoning, aboveZero(s.vercelCount("outputTokenDetails.reasoningTokens")))

	report.AddServed(anthropic.Get("usage"))
	return report, true
}

// vercelCount returns one of the SDK's own counts. Some exporters send it as the JSON text of an OTLP value.
func (s *span) vercelCount(name string) jsonv.Value {
	v := s.get("ai.usage." + name).Parsed()
	return or(v.Get("intValue"), v)
}

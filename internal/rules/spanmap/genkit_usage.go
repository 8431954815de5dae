package spanmap

import "github.com/tracefold/tracefold/internal/rules/usage"

// genkitUsage reads the counts in a model's output. Genkit gives 0 for a count that it does not have.
func genkitUsage(s *span) (report usage.Report, ok bool) {
	if s.Scope.Name != genkitScope {
		return report, false
	}
	reported := s.parsed(genkitOutputKey).Get("usage")
	for _, count := range []struct {
		field, key string
		quantity   usage.Quantity
	}{
		{"inputTokens", usage.InputKey, usage.Input},
		{"outputTokens", usage.OutputKey, usage.Output},
		{"totalTokens", usage.TotalKey, usage.Total},
		{"cachedContentTokens", usage.CacheRead.Key(), usage.CacheRead},
		{"thoughtsTokens", "output_reasoning", usage.Reasoning},
	} {
		s.addNamed(&report, count.key, count.quantity, aboveZero(reported.Get(count.field)))
	}
	return report, reported.Truthy()
}

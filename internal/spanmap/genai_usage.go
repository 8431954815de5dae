package spanmap

import (
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/jsonv"
	"github.com/tracefold/tracefold/internal/otlp"
	"github.com/tracefold/tracefold/internal/row"
)

// The usage keys that prices know as parts of the input or output.
const (
	cachedCount        = "input_cached_tokens"
	cacheCreationCount = "input_cache_creation"
	reasoningCount     = "output_reasoning_tokens"
	audioCount         = "output_audio_tokens"
)

// tokenCount is a usage key and the names that it is reported under, the preferred one first.
type tokenCount struct {
	key     string
	sources []string
	// parts are reported as included in this count, and stored apart from it.
	parts []string
}

var tokenCounts = []tokenCount{
	{"input", []string{"prompt_tokens", "input_tokens", "prompt"}, []string{cachedCount, cacheCreationCount}},
	{"output", []string{"completion_tokens", "output_tokens", "completion"}, []string{reasoningCount, audioCount}},
	{"total", []string{"total_tokens", "total"}, nil},
	{cachedCount, []string{
		"cache_read.input_tokens", "cache_read_input_tokens", "cache_read_tokens", "details.cache_read_tokens",
		"details.cache_read_input_tokens", "prompt_details.cache_read", cachedCount,
	}, nil},
	{cacheCreationCount, []string{
		"cache_creation.input_tokens", "cache_creation_input_tokens", "cache_write_tokens", "details.cache_write_tokens",
		"details.cache_creation_input_tokens", "prompt_details.cache_write", cacheCreationCount, "cache_write.input_tokens",
	}, nil},
	{reasoningCount, []string{"reasoning.output_tokens", "completion_details.reasoning"}, nil},
	{audioCount, []string{"completion_details.audio"}, nil},
}

// genAIUsage reads the counts that have an attribute each. One that tokenCounts does not list keeps its name.
func genAIUsage(s *span) jsonv.Value {
	var numbers []jsonv.Member
	for _, m := range s.appendUnder(nil, "gen_ai.usage.", "llm.token_count.") {
		if m.Key == "cost" {
			continue
		}
		if n := s.count(m.Value); n.Present() {
			numbers = append(numbers, member(m.Key, n))
		}
	}
	if numbers == nil {
		return jsonv.Value{}
	}
	reported := index(jsonv.NewObject(numbers...))

	counts := make([]jsonv.Member, 0, len(reported.members))
	for _, m := range reported.members {
		if !slices.ContainsFunc(tokenCounts, func(c tokenCount) bool { return slices.Contains(c.sources, m.Key) }) {
			counts = append(counts, member(strings.TrimPrefix(m.Key, "details."), m.Value))
		}
	}
	for _, c := range tokenCounts {
		n := reported.firstSet(c.sources...)
		if !n.Present() {
			continue
		}
		for _, part := range tokenCounts {
			if slices.Contains(c.parts, part.key) {
				n = minus(n, reported.firstSet(part.sources...))
			}
		}
		counts = append(counts, member(c.key, n))
	}
	return jsonv.NewObject(counts...)
}

// count returns the number that v is or spells, or Absent.
func (s *span) count(v jsonv.Value) jsonv.Value {
	n, ok := otlp.Number(v)
	if ok {
		return n
	}
	if v.Filled() {
		s.adjusted.Add(row.UsageDropped)
	}
	return jsonv.Value{}
}

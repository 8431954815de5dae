package pricing

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/pricing/tokens"
	"github.com/tracefold/tracefold/internal/rules/usage"
)

// compiledModel is a Model made ready for pricing.
type compiledModel struct {
	pattern     *regexp.Regexp  // nil if it cannot be run
	counter     *tokens.Counter // nil without a tokenizer
	conditional []*compiledTier // by priority
	fallback    *compiledTier   // nil without a default tier
}

type compiledTier struct {
	*Tier
	rates      *rates
	conditions []compiledCondition
}

func byPriority(tiers []Tier) []Tier {
	compare := func(a, b Tier) int { return cmp.Compare(a.Priority, b.Priority) }
	return slices.SortedStableFunc(slices.Values(tiers), compare)
}

func compile(m *Model) *compiledModel {
	c := &compiledModel{counter: tokens.New(m.Tokenizer, jsonv.NewString(string(m.TokenizerConfig)).Parsed())}
	c.pattern, _ = compilePattern(m.Pattern, true)
	for _, tier := range byPriority(m.Tiers) {
		if tier.IsDefault {
			c.fallback = compileTier(&tier)
		} else if len(tier.Conditions) > 0 {
			c.conditional = append(c.conditional, compileTier(&tier))
		}
	}
	if c.fallback != nil {
		for _, tier := range c.conditional {
			tier.rates.inherit(c.fallback.rates)
		}
	}
	return c
}

func compileTier(tier *Tier) *compiledTier {
	compiled := &compiledTier{Tier: tier, rates: ratesOf(tier)}
	for _, c := range tier.Conditions {
		t := compiledCondition{Condition: c, comparisons: operators[c.Operator]}
		pattern, err := compilePattern(c.UsagePattern, c.CaseSensitive)
		if c.Source == "" && err == nil {
			t.pattern = pattern
			t.known = map[string]bool{totalKey: pattern.MatchString(totalKey)}
			for key := range tier.Prices {
				t.known[key] = pattern.MatchString(key)
			}
		}
		compiled.conditions = append(compiled.conditions, t)
	}
	return compiled
}

// tier returns the tier that prices a call, or nil.
func (m *compiledModel) tier(c *call) *compiledTier {
	for _, tier := range m.conditional {
		if tier.appliesTo(c) {
			return tier
		}
	}
	return m.fallback
}

func (t *compiledTier) appliesTo(c *call) bool {
	for i := range t.conditions {
		if !t.conditions[i].holds(c) {
			return false
		}
	}
	return true
}

// operators gives the results of cmp.Compare for which each operator holds.
var operators = map[string][]int{"gt": {1}, "gte": {0, 1}, "lt": {-1}, "lte": {-1, 0}, "eq": {0}, "neq": {-1, 1}}

// compiledCondition is a compiled Condition.
type compiledCondition struct {
	Condition
	// comparisons are the results of cmp.Compare for which the operator holds.
	comparisons []int
	pattern     *regexp.Regexp // nil if it cannot be run
	// known caches whether the pattern matches each key that the tier prices. Calls seldom have other keys.
	known map[string]bool
}

func (t *compiledCondition) holds(c *call) bool {
	switch t.Source {
	case sourceMetadata:
		return slices.Contains(t.Values, c.Metadata(t.Key))
	case sourceParameters:
		return slices.Contains(t.Values, c.Parameter(t.Key, c.usage.UsageDetails))
	default:
		return t.pattern != nil && slices.Contains(t.comparisons, cmp.Compare(t.sum(c.usage.UsageDetails), t.Value))
	}
}

// sum adds up the usage keys that the pattern matches, as they were sent or under Tracefold's name for them.
func (t *compiledCondition) sum(details row.Map[uint64]) (sum float64) {
	for _, e := range details {
		matched := t.matches(e.Key)
		q := usage.QuantityOf(e.Key)
		if !matched && q.Side() != usage.Custom && q.Key() != "" {
			matched = t.matches(q.Key())
		}
		if matched {
			sum += float64(e.Value)
		}
	}
	return sum
}

func (t *compiledCondition) matches(key string) bool {
	if matched, known := t.known[key]; known {
		return matched
	}
	return t.pattern.MatchString(key)
}

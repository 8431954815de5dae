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
	rates *rates
	tests []test
}

func byPriority(tiers []Tier) []Tier {
	return slices.SortedStableFunc(slices.Values(tiers), func(a, b Tier) int { return cmp.Compare(a.Priority, b.Priority) })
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
		t := test{Condition: c, orders: operators[c.Operator]}
		if pattern, err := compilePattern(c.UsagePattern, c.CaseSensitive); c.Source == "" && err == nil {
			t.pattern, t.known = pattern, map[string]bool{totalKey: pattern.MatchString(totalKey)}
			for key := range tier.Prices {
				t.known[key] = pattern.MatchString(key)
			}
		}
		compiled.tests = append(compiled.tests, t)
	}
	return compiled
}

// tier returns the tier that prices a call, or nil.
func (m *compiledModel) tier(c *call) *compiledTier {
	for _, tier := range m.conditional {
		held := 0
		for held < len(tier.tests) && tier.tests[held].holds(c) {
			held++
		}
		if held == len(tier.tests) {
			return tier
		}
	}
	return m.fallback
}

// operators gives the results of cmp.Compare for which each holds.
var operators = map[string][]int{"gt": {1}, "gte": {0, 1}, "lt": {-1}, "lte": {-1, 0}, "eq": {0}, "neq": {-1, 1}}

// test is a compiled Condition.
type test struct {
	Condition
	orders  []int
	pattern *regexp.Regexp // nil if it cannot be run
	// known holds the pattern's verdict on the keys that the tier prices, which are nearly all that calls have.
	known map[string]bool
}

func (t *test) holds(c *call) bool {
	switch t.Source {
	case sourceMetadata:
		return slices.Contains(t.Values, c.Metadata(t.Key))
	case sourceParameters:
		return slices.Contains(t.Values, c.Parameter(t.Key, c.usage.UsageDetails))
	default:
		return t.pattern != nil && slices.Contains(t.orders, cmp.Compare(t.sum(c.usage.UsageDetails), t.Value))
	}
}

// sum adds up the usage keys that the pattern matches, as they were sent or under Tracefold's name for them.
func (t *test) sum(details row.Map[uint64]) (sum float64) {
	for _, e := range details {
		matched := t.matches(e.Key)
		if q := usage.QuantityOf(e.Key); !matched && q.Side() != usage.Custom && q.Key() != "" {
			matched = t.matches(q.Key())
		}
		if matched {
			sum += float64(e.Value)
		}
	}
	return sum
}

func (t *test) matches(key string) bool {
	if matched, known := t.known[key]; known {
		return matched
	}
	return t.pattern.MatchString(key)
}

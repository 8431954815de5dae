package pricing

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/jsonv"
	"github.com/tracefold/tracefold/internal/row"
	"github.com/tracefold/tracefold/internal/tokens"
)

// compiledModel is a Model made ready for pricing.
type compiledModel struct {
	pattern     *regexp.Regexp  // nil if it cannot be run
	counter     *tokens.Counter // nil without a tokenizer
	conditional []compiledTier  // by priority
	fallback    *Tier           // nil without a default tier
}

type compiledTier struct {
	*Tier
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
			c.fallback = &tier
		} else if len(tier.Conditions) > 0 {
			c.conditional = append(c.conditional, compileTier(&tier))
		}
	}
	return c
}

func compileTier(tier *Tier) compiledTier {
	compiled := compiledTier{Tier: tier}
	for _, c := range tier.Conditions {
		t := test{Condition: c, orders: operators[c.Operator], quotedKey: string(jsonv.AppendQuoted(nil, c.Key))}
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
func (m *compiledModel) tier(c *call) *Tier {
	for _, tier := range m.conditional {
		held := 0
		for held < len(tier.tests) && tier.tests[held].holds(c) {
			held++
		}
		if held == len(tier.tests) {
			return tier.Tier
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
	known     map[string]bool
	quotedKey string
}

func (t *test) holds(c *call) bool {
	switch t.Source {
	case sourceMetadata:
		return slices.Contains(t.Values, c.metadataValue(t.Key))
	case sourceParameters:
		if !c.parsedParameters.Present() && strings.Contains(c.parameters, t.quotedKey) {
			c.parsedParameters = jsonv.NewString(c.parameters).Parsed()
		}
		v := c.parsedParameters.Get(t.Key)
		return v.IsSet() && v.Kind() < jsonv.Array && slices.Contains(t.Values, v.Text())
	default:
		return t.pattern != nil && slices.Contains(t.orders, cmp.Compare(t.sum(c.usage.UsageDetails), t.Value))
	}
}

func (t *test) sum(details row.Map[uint64]) (sum float64) {
	var seen quantities
	for _, e := range details {
		matched, known := t.known[e.Key]
		if (matched || !known && t.pattern.MatchString(e.Key)) && seen.add(e) {
			sum += float64(e.Value)
		}
	}
	return sum
}

// call is what pricing reads of a row, and the Usage that it fills in.
type call struct {
	projectID, model, level string
	start                   row.Time
	input, output           string
	usage                   *row.Usage

	parameters       string
	parsedParameters jsonv.Value // Absent until a condition needs it

	// An observation has the map, and an event the two lists.
	metadata                      row.Map[string]
	metadataNames, metadataValues []string
}

func (c *call) metadataValue(key string) string {
	if i := slices.Index(c.metadataNames, key); i >= 0 {
		return c.metadataValues[i]
	}
	value, _ := c.metadata.Get(key)
	return value
}

package pricing

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tracefold/tracefold/internal/rules/pricing/tokens"
)

// The limits of one model.
const (
	maxModelBytes    = 64 << 10 // as JSON
	maxPatternSteps  = 10_000   // of all its patterns together
	maxNameLength    = 500
	maxPatternLength = 4000
	maxTierName      = 100
	maxConditionText = 200
	maxPriority      = 999
)

var (
	units       = []string{"TOKENS", "CHARACTERS", "MILLISECONDS", "SECONDS", "IMAGES", "REQUESTS"}
	errTooLarge = fmt.Errorf("the model is larger than %d KB", maxModelBytes>>10)
)

// Finish gives an id to each tier that lacks one, and checks the rules that hold for a model from any source.
// An error starts with the path of the field, as the API spells it.
func (m *Model) Finish() error {
	m.nameTiers()
	budget := patternBudget(maxPatternSteps)
	switch {
	case !hasLength(m.Name, maxNameLength):
		return fmt.Errorf("modelName: must be 1 to %d characters long", maxNameLength)
	case m.Unit != "" && !slices.Contains(units, m.Unit):
		return fmt.Errorf("unit: must be one of %s", strings.Join(units, ", "))
	case !slices.ContainsFunc(m.Tiers, func(t Tier) bool { return t.IsDefault }):
		return errors.New("pricingTiers: exactly one tier must be the default")
	}
	if err := budget.check(m.Pattern, maxPatternLength); err != nil {
		return fmt.Errorf("matchPattern: %w", err)
	}
	names, priorities := map[string]bool{}, map[int]bool{}
	for i, t := range m.Tiers {
		if err := t.check(&budget); err != nil {
			return fmt.Errorf("pricingTiers[%d].%w", i, err)
		}
		switch {
		case t.IsDefault && slices.ContainsFunc(m.Tiers[:i], func(t Tier) bool { return t.IsDefault }):
			return fmt.Errorf("pricingTiers[%d].isDefault: exactly one tier must be the default", i)
		case names[t.Name]:
			return fmt.Errorf("pricingTiers[%d].name: must be unique", i)
		case priorities[t.Priority]:
			return fmt.Errorf("pricingTiers[%d].priority: must be unique", i)
		}
		names[t.Name] = true
		priorities[t.Priority] = true
	}
	stored, err := json.Marshal(m)
	if err == nil && len(stored) > maxModelBytes {
		return errTooLarge
	}
	return err
}

func (m *Model) nameTiers() {
	for i := range m.Tiers {
		t := &m.Tiers[i]
		if t.ID == "" {
			t.ID = m.tierID(t)
		}
	}
}

// tierID is the id of a tier that was given none.
func (m *Model) tierID(t *Tier) string {
	if t.IsDefault {
		return m.ID + "_tier_default"
	}
	return m.ID + "_tier_" + strconv.Itoa(t.Priority)
}

func (t *Tier) check(budget *patternBudget) error {
	switch {
	case !hasLength(t.Name, maxTierName):
		return fmt.Errorf("name: must be 1 to %d characters long", maxTierName)
	case t.Priority < 0 || t.Priority > maxPriority:
		return fmt.Errorf("priority: must be a whole number from 0 to %d", maxPriority)
	case t.IsDefault && t.Priority != 0:
		return errors.New("priority: must be 0 for the default tier")
	case t.IsDefault && len(t.Conditions) > 0:
		return errors.New("conditions: the default tier must have none")
	case !t.IsDefault && len(t.Conditions) == 0:
		return errors.New("conditions: a tier that is not the default needs at least one")
	case len(t.Prices) == 0:
		return errors.New("prices: needs at least one price")
	}
	for _, key := range slices.Sorted(maps.Keys(t.Prices)) {
		if t.Prices[key].Negative() {
			return fmt.Errorf("prices.%s: must not be negative", key)
		}
	}
	for i, c := range t.Conditions {
		if err := c.check(budget); err != nil {
			return fmt.Errorf("conditions[%d].%w", i, err)
		}
	}
	return nil
}

func (c *Condition) check(budget *patternBudget) error {
	if c.Source == "" {
		if err := budget.check(c.UsagePattern, maxConditionText); err != nil {
			return fmt.Errorf("usageDetailPattern: %w", err)
		}
		if operators[c.Operator] == nil {
			return errors.New("operator: must be one of gt, gte, lt, lte, eq, neq")
		}
		if !(c.Value >= 0 && c.Value <= math.MaxFloat64) {
			return errors.New("value: must be a number that is not negative")
		}
		return nil
	}
	switch {
	case c.Source != sourceParameters && c.Source != sourceMetadata:
		return fmt.Errorf("source: must be %s or %s", sourceParameters, sourceMetadata)
	case !hasLength(c.Key, maxConditionText):
		return fmt.Errorf("key: must be 1 to %d characters long", maxConditionText)
	case c.Operator != operatorIn:
		return fmt.Errorf("operator: must be %q", operatorIn)
	case len(c.Values) == 0 || slices.Contains(c.Values, ""):
		return errors.New("values: needs at least one value, and none may be empty")
	}
	return nil
}

// patternBudget is the steps that a model's remaining patterns may take.
type patternBudget int

func (b *patternBudget) check(pattern string, maxLength int) error {
	if !hasLength(pattern, maxLength) {
		return fmt.Errorf("must be 1 to %d characters long", maxLength)
	}
	tree, err := parsePattern(pattern)
	if err != nil {
		return err
	}
	*b -= patternBudget(steps(tree))
	if *b < 0 {
		return errors.New("makes the model's patterns too complex; use smaller repeat counts")
	}
	return nil
}

func hasLength(text string, limit int) bool {
	return text != "" && utf8.RuneCountInString(text) <= limit
}

// checkForAPI checks the rules that only the API has. They do not apply to a price list, which may be newer than this
// program.
func (m *Model) checkForAPI() error {
	if m.Unit == "" {
		return fmt.Errorf("unit: is required, and must be one of %s", strings.Join(units, ", "))
	}
	if m.Tokenizer != "" && m.Tokenizer != tokens.OpenAI && m.Tokenizer != tokens.Claude {
		return fmt.Errorf("tokenizerId: must be %s or %s", tokens.OpenAI, tokens.Claude)
	}
	keys := slices.Sorted(maps.Keys(m.Tiers[0].Prices))
	for i, t := range m.Tiers {
		if !slices.Equal(keys, slices.Sorted(maps.Keys(t.Prices))) {
			return fmt.Errorf("pricingTiers[%d].prices: every tier must price the same usage keys", i)
		}
		for j, c := range t.Conditions {
			// Such a pattern is harmless here, but the model would not be portable to Langfuse.
			if tree, err := parsePattern(c.UsagePattern); err == nil && nestsRepeats(tree, false) {
				return fmt.Errorf("pricingTiers[%d].conditions[%d].usageDetailPattern: "+
					"must not nest repeats as (a+)+ does, "+
					"which can cause catastrophic backtracking", i, j)
			}
		}
	}
	return nil
}

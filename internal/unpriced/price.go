package unpriced

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/pricing"
	"github.com/tracefold/tracefold/internal/row"
	"github.com/tracefold/tracefold/internal/tokens"
	"github.com/tracefold/tracefold/internal/usage"
)

const (
	inputKey  = "input"
	outputKey = "output"
	totalKey  = "total"

	defaultTierName = "Standard"
	totalTierName   = "Only a total"
	// notTotal matches the usage keys that do not start like "total". Patterns have no look-ahead.
	notTotal = "^([^t]|t[^o]|to[^t])"
)

var zero usage.Decimal

// PriceChange is an operator's prices for one model name.
type PriceChange struct {
	// ProjectID is empty for prices that every project has.
	ProjectID string
	// Name is the model's name as clients send it.
	Name string
	// Prices gives the dollars for one unit of each usage key.
	Prices map[string]usage.Decimal
	// Tokenizer, if set, counts the text of calls that come without usage.
	Tokenizer string
}

// Models returns the models to store, so that the name has the new prices and keeps those that the change does not
// speak of. The same name always gives the same ids, so a later change replaces an earlier one.
func (c PriceChange) Models(prices *pricing.Book, now time.Time) ([]pricing.Model, error) {
	if c.Name == "" || len(c.Name) > maxNameBytes {
		return nil, fmt.Errorf("a model's name must have 1 to %d bytes; for a longer one, import a price file", maxNameBytes)
	}
	if len(c.Prices) == 0 && c.Tokenizer == "" {
		return nil, errors.New("give a price, such as --input 0.4 --output 1.6")
	}
	call := row.Event{ProjectID: c.ProjectID, ProvidedModelName: c.Name, StartTime: row.TimeOf(now)}
	base, _ := modelFor(prices, call)

	digest := sha256.Sum256([]byte(c.ProjectID + "/" + strings.ToLower(c.Name)))
	model := pricing.Model{
		ID: fmt.Sprintf("set-%x", digest[:10]), ProjectID: c.ProjectID, Name: Escape(c.Name), Pattern: exactPattern(c.Name),
		Unit: cmp.Or(base.Unit, "TOKENS"), Tokenizer: base.Tokenizer, TokenizerConfig: base.TokenizerConfig,
		CreatedAt: now, UpdatedAt: now,
	}
	if c.Tokenizer != "" {
		model.Tokenizer = c.Tokenizer
		model.TokenizerConfig = nil
	}
	if c.Tokenizer == tokens.OpenAI {
		model.TokenizerConfig = json.RawMessage(`{"tokenizerModel":"gpt-4o"}`)
	}
	inherited := base.Tiers
	if !strings.HasPrefix(base.ID, model.ID) && c.restates(base) {
		inherited = nil
	}
	model.Tiers = c.amend(inherited)
	if len(model.Tiers[0].Prices) == 0 {
		return nil, errors.New("the model has no price yet; give one, such as --input 0.4 --output 1.6")
	}

	models := []pricing.Model{withTierIDs(model)}
	// A model with a start date outranks one without, so a second one takes over from that date.
	if base.StartDate != nil && base.ProjectID == c.ProjectID {
		model.ID += "-dated"
		model.StartDate = base.StartDate
		models = append(models, withTierIDs(model))
	}
	return models, c.checkOutranks(models, base, call)
}

// restates reports whether the change gives both sides anew. The model's other prices, such as those of cached tokens
// and of long contexts, were set for its old ones, and must not outlive them.
func (c PriceChange) restates(base pricing.Model) bool {
	_, input := c.Prices[inputKey]
	_, output := c.Prices[outputKey]
	return input && output && slices.ContainsFunc(base.Tiers, func(tier pricing.Tier) bool {
		_, priced := tier.Prices[inputKey]
		return priced
	})
}

// amend returns copies of the tiers with the new prices, the default tier first.
func (c PriceChange) amend(inherited []pricing.Tier) []pricing.Tier {
	standard := map[string]usage.Decimal{}
	var conditional []pricing.Tier
	for _, tier := range inherited {
		if tier.IsDefault || tier.Name == totalTierName {
			maps.Copy(standard, tier.Prices)
		} else {
			conditional = append(conditional, tier)
		}
	}
	maps.Copy(standard, c.Prices)
	slices.SortFunc(conditional, func(a, b pricing.Tier) int { return cmp.Compare(a.Priority, b.Priority) })

	tiers := []pricing.Tier{{Name: defaultTierName, IsDefault: true, Prices: standard}}
	// A price for the total replaces all others of its tier, so beside others it applies only to calls without them.
	total, hasTotal := standard[totalKey]
	if hasTotal && len(standard) > 1 {
		delete(standard, totalKey)
		tiers = append(tiers, pricing.Tier{
			Name: totalTierName, Prices: map[string]usage.Decimal{totalKey: total},
			Conditions: []pricing.Condition{{UsagePattern: notTotal, Operator: "eq", Value: 0}},
		})
	}
	for _, tier := range conditional {
		// A tier keeps its own prices, and gains those that it lacks.
		prices := maps.Clone(c.Prices)
		if prices == nil {
			prices = map[string]usage.Decimal{}
		}
		delete(prices, totalKey)
		maps.Copy(prices, tier.Prices)
		tier.Prices = prices
		tiers = append(tiers, tier)
	}
	for i := range tiers {
		tiers[i].Priority = i
	}
	return tiers
}

func withTierIDs(model pricing.Model) pricing.Model {
	model.Tiers = slices.Clone(model.Tiers)
	model.Tiers[0].ID = model.ID + "_tier_default"
	for i := 1; i < len(model.Tiers); i++ {
		model.Tiers[i].ID = fmt.Sprintf("%s_tier_%d", model.ID, i)
	}
	return model
}

// checkOutranks refuses a change that would have no effect, because the model that prices the name would still do so.
func (c PriceChange) checkOutranks(models []pricing.Model, base pricing.Model, call row.Event) error {
	if base.ID == "" || strings.HasPrefix(base.ID, models[0].ID) {
		return nil
	}
	winner, _ := modelFor(pricing.BookOf(append([]pricing.Model{base}, models...)), call)
	if winner.ID == base.ID {
		return fmt.Errorf("the imported model %q outranks a new price for this name; "+
			"change it in its price file, or give --project", base.Name)
	}
	return nil
}

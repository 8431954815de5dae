package unpriced

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/rules/pricing"
	"github.com/tracefold/tracefold/internal/rules/pricing/tokens"
	"github.com/tracefold/tracefold/internal/rules/usage"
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

// Apply stores the change in the catalog, and returns the models that it has stored.
func (c PriceChange) Apply(ctx context.Context, current *catalog.Catalog) ([]pricing.Model, error) {
	now := time.Now().UTC().Truncate(time.Millisecond)
	models, err := c.Models(current.Imported.All(), current.Models.All(), now)
	if err != nil {
		return nil, err
	}
	byID := map[string]pricing.Model{}
	for _, model := range models {
		byID[model.ID] = model
	}
	if c.ProjectID == "" {
		return models, current.Imported.PutAll(ctx, byID)
	}
	return models, current.Models.PutAll(ctx, byID)
}

// Models returns the models to store, by which the name has the new prices and keeps those that the change does not
// speak of. It takes the catalog's models. A name always gets the same ids, so a later change replaces an earlier one.
func (c PriceChange) Models(imported, own []pricing.Model, now time.Time) ([]pricing.Model, error) {
	if c.Name == "" || len(c.Name) > maxNameBytes {
		return nil, fmt.Errorf("a model's name must have 1 to %d bytes; for a longer one, import a price file",
			maxNameBytes)
	}
	if len(c.Prices) == 0 && c.Tokenizer == "" {
		return nil, errors.New("give a price, such as --input 0.4 --output 1.6")
	}
	base, byHour := c.currentModels(pricing.NewBook(imported, own), now)
	model := c.derive(base, now)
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
	for _, hourly := range byHour {
		if c.restates(hourly) {
			continue
		}
		variant := c.derive(hourly, now)
		variant.ID += "-hours-" + strings.TrimPrefix(hourly.ID, c.id()+"-hours-")
		variant.Hours = hourly.Hours
		variant.StartDate = model.StartDate
		models = append(models, withTierIDs(variant))
	}

	if c.ProjectID == "" {
		imported = slices.Concat(imported, models)
	} else {
		own = slices.Concat(own, models)
	}
	winner, _ := pricing.NewBook(imported, own).Match(c.ProjectID, c.Name, now)
	if !c.made(winner) {
		return nil, fmt.Errorf("the model %q would outrank a new price for this name; change that model instead",
			winner.Name)
	}
	return models, nil
}

// id starts the id of every model that a change of this name makes.
func (c PriceChange) id() string {
	digest := sha256.Sum256([]byte(c.ProjectID + "/" + strings.ToLower(c.Name)))
	return fmt.Sprintf("set-%x", digest[:10])
}

func (c PriceChange) made(model pricing.Model) bool { return strings.HasPrefix(model.ID, c.id()) }

// currentModels returns the model that prices the name, if any does, and those that replace it at some hours of the
// week.
func (c PriceChange) currentModels(prices *pricing.Book, now time.Time) (base pricing.Model, byHour []pricing.Model) {
	for at := now; at.Before(now.AddDate(0, 0, 7)); at = at.Add(15 * time.Minute) {
		model, _ := prices.Match(c.ProjectID, c.Name, at)
		known := slices.ContainsFunc(byHour, func(other pricing.Model) bool { return other.ID == model.ID })
		switch {
		case len(model.Hours) > 0 && !known:
			byHour = append(byHour, model)
		case len(model.Hours) == 0 && base.ID == "":
			base = model
		}
	}
	return base, byHour
}

// derive returns a model for the name alone, with the change laid over base.
func (c PriceChange) derive(base pricing.Model, now time.Time) pricing.Model {
	model := pricing.Model{
		ID: c.id(), ProjectID: c.ProjectID, Name: Escape(c.Name), Pattern: exactPattern(c.Name),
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
	if c.restates(base) {
		base.Tiers = nil
	}
	model.Tiers = c.amend(base.Tiers)
	return model
}

// restates reports whether the change gives both sides of another's model anew. Its other prices, such as those of
// cached tokens and of long contexts, were set for its old ones, and must not outlive them.
func (c PriceChange) restates(base pricing.Model) bool {
	_, input := c.Prices[inputKey]
	_, output := c.Prices[outputKey]
	return input && output && !c.made(base) && slices.ContainsFunc(base.Tiers, func(tier pricing.Tier) bool {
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
		prices := map[string]usage.Decimal{}
		maps.Copy(prices, c.Prices)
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

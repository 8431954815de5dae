package pricing

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/rules/usage"
)

// Create makes a project's model from the body of POST /api/public/models. An error is a message for the client.
// Book.CheckName has the one rule that depends on the project's other models.
func Create(body jsonv.Value, projectID, id string, now time.Time) (Model, error) {
	if body.Kind() != jsonv.Object {
		return Model{}, errors.New("the body must be a JSON object")
	}
	if len(body.JSON()) > maxModelBytes {
		return Model{}, errTooLarge
	}
	var err error
	f := fields{body, "", &err}
	m, flat := f.model(), flatPrices(f)
	switch {
	case err != nil:
		return Model{}, err
	case len(flat) > 0 && len(m.Tiers) > 0:
		return Model{}, errors.New("pricingTiers: cannot be combined with inputPrice, outputPrice or totalPrice")
	case len(flat) > 0:
		m.Tiers = []Tier{{Name: defaultTierName, IsDefault: true, Prices: flat}}
	case len(m.Tiers) == 0:
		return Model{}, errors.New("pricingTiers: is required unless inputPrice, outputPrice or totalPrice is given")
	}

	if err := m.readAsTyped(body); err != nil {
		return Model{}, err
	}

	now = now.UTC().Truncate(time.Millisecond)
	m.ID, m.ProjectID, m.CreatedAt, m.UpdatedAt = id, projectID, now, now
	for i := range m.Tiers {
		m.Tiers[i].ID = "" // a body may be a copy of another model
	}
	if err := m.Finish(); err != nil {
		return Model{}, err
	}
	if err := m.checkForAPI(); err != nil {
		return Model{}, err
	}
	return m, nil
}

// optionalFields are those of a new model that change a cost without a sign when they are missing.
var optionalFields = []string{"inputPrice", "outputPrice", "totalPrice", "startDate", "tokenizerId", "tokenizerConfig"}

// readAsTyped corrects or refuses what is valid in a new model but cannot be what its author meant.
func (m *Model) readAsTyped(body jsonv.Value) error {
	for _, member := range body.Members() {
		plain := strings.ToLower(strings.NewReplacer("_", "", "-", "").Replace(member.Key))
		for _, field := range optionalFields {
			misspelt := nearest(plain, []string{strings.ToLower(field)}) != ""
			if misspelt && member.Value.IsSet() && !body.Get(field).IsSet() {
				return fmt.Errorf("%s: is not a field, and looks like a slip for %s", member.Key, field)
			}
		}
	}
	var err error
	m.Pattern, err = typedPattern(m.Pattern)
	if err != nil {
		return fmt.Errorf("matchPattern: %w", err)
	}
	for i, tier := range m.Tiers {
		prices := map[string]usage.Decimal{}
		for _, typed := range slices.Sorted(maps.Keys(tier.Prices)) {
			key, err := usageKey(strings.TrimSpace(typed))
			_, repeated := prices[key]
			switch {
			case strings.Contains(typed, ","):
				err = fmt.Errorf("%.100q is more than one usage key; give each its price", typed)
			case err == nil && repeated:
				err = fmt.Errorf("%.100q has a price already", key)
			}
			if err != nil {
				return fmt.Errorf("pricingTiers[%d].prices: %w", i, err)
			}
			prices[key] = tier.Prices[typed]
		}
		m.Tiers[i].Prices = prices
	}
	return nil
}

func flatPrices(f fields) map[string]usage.Decimal {
	prices := map[string]usage.Decimal{}
	for _, key := range []string{inputKey, outputKey, totalKey} {
		field := key + "Price"
		value := f.object.Get(field)
		if !value.IsSet() {
			continue
		}
		prices[key] = f.decimal(field, value)
		if prices[key].Negative() {
			f.fail(field, "must not be negative")
		}
	}
	if !prices[inputKey].IsZero() || !prices[outputKey].IsZero() {
		if !prices[totalKey].IsZero() {
			f.fail("totalPrice", "cannot be combined with inputPrice or outputPrice")
		}
		// A priced total stands for the whole cost, so a total price of 0 would make every call free.
		delete(prices, totalKey)
	}
	return prices
}

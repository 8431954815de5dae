package pricing

import (
	"errors"
	"time"

	"github.com/tracefold/tracefold/internal/jsonv"
	"github.com/tracefold/tracefold/internal/usage"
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

	now = now.UTC().Truncate(time.Millisecond)
	m.ID, m.ProjectID, m.CreatedAt, m.UpdatedAt = id, projectID, now, now
	for i := range m.Tiers {
		m.Tiers[i].ID = "" // a body may be a copy of another model
	}
	if err := m.finish(); err != nil {
		return Model{}, err
	}
	if err := m.checkForAPI(); err != nil {
		return Model{}, err
	}
	return m, nil
}

func flatPrices(f fields) map[string]usage.Decimal {
	prices := map[string]usage.Decimal{}
	for _, key := range []string{inputKey, outputKey, totalKey} {
		if field := key + "Price"; f.object.Get(field).IsSet() {
			if prices[key] = f.decimal(field, f.object.Get(field)); prices[key].Negative() {
				f.fail(field, "must not be negative")
			}
		}
	}
	var zero usage.Decimal
	if prices[inputKey] != zero || prices[outputKey] != zero {
		if prices[totalKey] != zero {
			f.fail("totalPrice", "cannot be combined with inputPrice or outputPrice")
		}
		// A priced total stands for the whole cost, so a total price of 0 would make every call free.
		delete(prices, totalKey)
	}
	return prices
}

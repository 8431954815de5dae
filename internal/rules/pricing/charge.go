package pricing

import (
	"maps"
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/usage"
)

// rates holds the price of each quantity, for the usage keys that have no price of their own name. It is nil where
// a tier has none.
type rates [usage.Quantities]*usage.Decimal

// ratesOf gives each quantity the price of any name for it, or else the price of what it is a part of.
func ratesOf(tier *Tier) *rates {
	var r rates
	for _, key := range slices.Sorted(maps.Keys(tier.Prices)) {
		q := usage.QuantityOfName(key)
		if q.IsOneThing() && q != usage.Total && (r[q] == nil || key == q.Key()) {
			r[q] = new(tier.Prices[key])
		}
	}
	// A model that also takes audio may price its text, and not its sides. A cache write lasts five minutes by default.
	for q, usual := range map[usage.Quantity]usage.Quantity{
		usage.Input: usage.InputText, usage.Output: usage.OutputText, usage.CacheWrite: usage.CacheWrite5m,
	} {
		if r[q] == nil {
			r[q] = r[usual]
		}
	}
	// A whole is listed before its parts, so it has its price by then.
	for q := range usage.Quantities {
		if r[q] == nil && q.IsPart() {
			r[q] = r[q.Whole()]
		}
	}
	return &r
}

// inherit gives each quantity that has no price the default tier's, so that no tier makes a side free by omission.
func (r *rates) inherit(fallback *rates) {
	for q := range r {
		if r[q] == nil {
			r[q] = fallback[q]
		}
	}
}

// charge returns the cost of each of some disjoint usage keys, and their total. It is nil if none has a price.
func (t *compiledTier) charge(details row.Map[uint64], adj *row.Adjustments) row.Map[row.Money] {
	costs := make(row.Map[row.Money], 0, len(details)+1)
	for _, e := range details {
		if price, ok := t.priceOf(e, details); ok {
			costs = append(costs, row.Entry[row.Money]{Key: e.Key, Value: price.Times(e.Value, adj)})
		}
	}
	if len(costs) == 0 {
		return nil
	}
	if _, ok := costs.Get(totalKey); ok {
		return costs
	}
	return withTotalCost(costs, adj)
}

// priceOf returns the price of one of the usage keys, and whether the key gets a cost.
func (t *compiledTier) priceOf(e row.Entry[uint64], details row.Map[uint64]) (usage.Decimal, bool) {
	price, named := t.Prices[e.Key]
	if named && e.Value > 0 {
		return price, true
	}
	q := usage.QuantityOf(e.Key)
	switch {
	case named:
		return price, q != usage.CacheWrite || !hasLifetimes(details)
	case e.Key == totalKey && t.isTotalAllInput(details):
		return *t.rates[usage.Input], true
	case t.rates[q] == nil || (q.IsPart() && e.Value == 0):
		return price, false
	default:
		return *t.rates[q], true
	}
}

// hasLifetimes reports whether cache writes are given by their lifetimes, which then stand for them.
func hasLifetimes(details row.Map[uint64]) bool {
	_, forMinutes := details.Get(usage.CacheWrite5m.Key())
	_, forHour := details.Get(usage.CacheWrite1h.Key())
	return forMinutes || forHour
}

// isTotalAllInput reports whether a call gives nothing but a total, for a model that charges only for input, as one
// for embeddings does.
func (t *compiledTier) isTotalAllInput(details row.Map[uint64]) bool {
	output := t.rates[usage.Output]
	if t.rates[usage.Input] == nil || (output != nil && !output.IsZero()) {
		return false
	}
	inputTokens, outputTokens, _, _ := usage.Sides(details)
	return inputTokens == 0 && outputTokens == 0
}

// providedCosts copies the client's costs. It adds a total only to input and output, since another key may be a part of them.
func providedCosts(provided row.Map[row.Money], adj *row.Adjustments) row.Map[row.Money] {
	costs := append(make(row.Map[row.Money], 0, len(provided)+1), provided...)
	if slices.ContainsFunc(provided, func(e row.Entry[row.Money]) bool { return e.Key != inputKey && e.Key != outputKey }) {
		return costs
	}
	return withTotalCost(costs, adj)
}

func withTotalCost(costs row.Map[row.Money], adj *row.Adjustments) row.Map[row.Money] {
	var total row.Money
	for _, e := range costs {
		sum := total + e.Value
		if total = min(max(sum, -row.MaxMoney), row.MaxMoney); total != sum {
			adj.Add(row.CostClamped)
		}
	}
	return append(costs, row.Entry[row.Money]{Key: totalKey, Value: total})
}

// maxSum is the most that a sum of costs may come to. ClickHouse fails an insert if a derived Decimal(18, 12)
// is beyond the 64 bits that hold it; it does not hold a derived value to the 18 digits.
const maxSum = 9 * row.MaxMoney

// fitSums cuts costs down so that the columns which ClickHouse derives from them cannot overflow.
// Those are sums over the keys that contain "input" or "output" in any letter case.
func fitSums(costs row.Map[row.Money], adj *row.Adjustments) {
	if len(costs) <= int(maxSum/row.MaxMoney) {
		return
	}
	room := maxSum
	for i, e := range costs {
		if key := strings.ToLower(e.Key); !strings.Contains(key, inputKey) && !strings.Contains(key, outputKey) {
			continue
		}
		amount := min(max(e.Value, -room), room)
		if amount != e.Value {
			costs[i].Value = amount
			adj.Add(row.CostClamped)
		}
		room -= max(amount, -amount)
	}
}

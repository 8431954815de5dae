package pricing

import (
	"maps"
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/usage"
)

// rates holds the price of each quantity, or nil if the tier has none. A rate applies to the usage keys for which the
// tier has no price under their own name.
type rates [usage.Quantities]*usage.Decimal

// ratesOf gives each quantity the price of any key that names it, or else the price of the whole that it is part of.
func ratesOf(tier *Tier) *rates {
	var result rates
	for _, key := range slices.Sorted(maps.Keys(tier.Prices)) {
		q := usage.QuantityOfName(key)
		if q.IsOneThing() && q != usage.Total && (result[q] == nil || key == q.Key()) {
			result[q] = new(tier.Prices[key])
		}
	}
	// A model that also takes audio may have a price for text tokens and none for plain input or output.
	// A cache write lasts five minutes by default.
	for q, usual := range map[usage.Quantity]usage.Quantity{
		usage.Input: usage.InputText, usage.Output: usage.OutputText, usage.CacheWrite: usage.CacheWrite5m,
	} {
		if result[q] == nil {
			result[q] = result[usual]
		}
	}
	// A whole is listed before its parts, so it has its price by then.
	for q := range usage.Quantities {
		if result[q] == nil && q.IsPart() {
			result[q] = result[q.Whole()]
		}
	}
	return &result
}

// inherit gives each quantity that has no price the default tier's, so that no tier makes a side free by omission.
func (r *rates) inherit(fallback *rates) {
	for q := range r {
		if r[q] == nil {
			r[q] = fallback[q]
		}
	}
}

// charge returns the cost of each usage key and their total, or nil if no key has a price. The keys must be disjoint.
func (t *compiledTier) charge(details row.Map[uint64], adjusted *row.Adjustments) row.Map[row.Money] {
	costs := make(row.Map[row.Money], 0, len(details)+1)
	for _, e := range details {
		if price, ok := t.priceOf(e, details); ok {
			costs = append(costs, row.Entry[row.Money]{Key: e.Key, Value: price.Times(e.Value, adjusted)})
		}
	}
	if len(costs) == 0 {
		return nil
	}
	if _, ok := costs.Get(totalKey); ok {
		return costs
	}
	return withTotalCost(costs, adjusted)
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

// hasLifetimes reports whether cache writes are also counted by lifetime. If so, only those counts are charged.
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

// providedCosts copies the client's costs. It adds a total only if the keys are input and output, because any other
// key may be a part of those two.
func providedCosts(provided row.Map[row.Money], adjusted *row.Adjustments) row.Map[row.Money] {
	costs := append(make(row.Map[row.Money], 0, len(provided)+1), provided...)
	for _, e := range provided {
		if e.Key != inputKey && e.Key != outputKey {
			return costs
		}
	}
	return withTotalCost(costs, adjusted)
}

func withTotalCost(costs row.Map[row.Money], adjusted *row.Adjustments) row.Map[row.Money] {
	var total row.Money
	for _, e := range costs {
		sum := total + e.Value
		total = min(max(sum, -row.MaxMoney), row.MaxMoney)
		if total != sum {
			adjusted.Add(row.CostClamped)
		}
	}
	return append(costs, row.Entry[row.Money]{Key: totalKey, Value: total})
}

// maxSum is the most that a sum of costs may come to. ClickHouse fails an insert if a derived Decimal(18, 12)
// is beyond the 64 bits that hold it. It does not limit a derived value to 18 digits.
const maxSum = 9 * row.MaxMoney

// fitSums cuts costs down so that the columns which ClickHouse derives from them cannot overflow.
// Those are sums over the keys that contain "input" or "output" in any letter case.
func fitSums(costs row.Map[row.Money], adjusted *row.Adjustments) {
	if len(costs) <= int(maxSum/row.MaxMoney) {
		return
	}
	room := maxSum
	for i, e := range costs {
		key := strings.ToLower(e.Key)
		if !strings.Contains(key, inputKey) && !strings.Contains(key, outputKey) {
			continue
		}
		amount := min(max(e.Value, -room), room)
		if amount != e.Value {
			costs[i].Value = amount
			adjusted.Add(row.CostClamped)
		}
		room -= max(amount, -amount)
	}
}

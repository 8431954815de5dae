package pricing

import (
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/row"
	"github.com/tracefold/tracefold/internal/usage"
)

// PriceEvent sets a span's model id, usage, cost and tier from its other columns, whatever they were before.
// An unpriced span, which wraps the one that makes the call, gets only the model id.
func (b *Book) PriceEvent(e *row.Event, unpriced bool) row.Adjustments {
	c := eventCall(e)
	var adj row.Adjustments
	e.ModelID = ""
	if model := b.price(&c, unpriced, &adj); model != nil {
		e.ModelID = model.ID
	}
	return adj
}

// PriceObservation sets an observation's model id, usage, cost and tier from its other columns, whatever they were before.
func (b *Book) PriceObservation(o *row.Observation) row.Adjustments {
	c := observationCall(o)
	var adj row.Adjustments
	o.InternalModelID, o.TotalCost = nil, nil
	if model := b.price(&c, false, &adj); model != nil {
		o.InternalModelID = new(model.ID)
	}
	if total, ok := o.CostDetails.Get(totalKey); ok {
		o.TotalCost = new(total)
	}
	return adj
}

// CountsEvent reports whether PriceEvent would count tokens, which takes far longer than the rest.
func (b *Book) CountsEvent(e *row.Event, unpriced bool) bool {
	c := eventCall(e)
	return !unpriced && b.counts(&c)
}

// CountsObservation reports whether PriceObservation would count tokens, which takes far longer than the rest.
func (b *Book) CountsObservation(o *row.Observation) bool {
	c := observationCall(o)
	return b.counts(&c)
}

func eventCall(e *row.Event) call {
	return call{
		projectID: e.ProjectID, model: e.ProvidedModelName, level: e.Level, start: e.StartTime, input: e.Input, output: e.Output,
		usage: &e.Usage, parameters: e.ModelParameters, metadataNames: e.MetadataNames, metadataValues: e.MetadataValues,
	}
}

func observationCall(o *row.Observation) call {
	text := func(nullable *string) string {
		if nullable == nil {
			return ""
		}
		return *nullable
	}
	return call{
		projectID: o.ProjectID, model: text(o.ProvidedModelName), level: o.Level, start: o.StartTime, input: text(o.Input),
		output: text(o.Output), usage: &o.Usage, parameters: text(o.ModelParameters), metadata: o.Metadata,
	}
}

// needsCount reports whether the call has text, succeeded, and came with neither usage nor cost.
func (c *call) needsCount() bool {
	return len(c.usage.ProvidedUsageDetails) == 0 && len(c.usage.ProvidedCostDetails) == 0 && c.level != "ERROR" &&
		(c.input != "" || c.output != "")
}

func (b *Book) counts(c *call) bool {
	if !c.needsCount() {
		return false
	}
	model := b.match(c.projectID, c.model, c.start)
	return model != nil && model.compiled().counter != nil
}

// price fills in the call's derived usage, and returns the model that matched, if any.
func (b *Book) price(c *call, unpriced bool, adj *row.Adjustments) *entry {
	u := c.usage
	u.UsageDetails, u.CostDetails, u.PricingTierID, u.PricingTierName = nil, nil, nil, nil
	model := b.match(c.projectID, c.model, c.start)
	if unpriced {
		return model
	}

	if len(u.ProvidedUsageDetails) > 0 {
		u.UsageDetails = withTotal(u.ProvidedUsageDetails, adj)
	} else if b.counts(c) {
		u.UsageDetails = countTokens(model.compiled(), c)
	}

	var tier *Tier
	if model != nil && len(u.UsageDetails) > 0 {
		tier = model.compiled().tier(c)
	}
	if tier != nil {
		labels := &[...]string{tier.ID, tier.Name} // copies, so that a row cannot change the Book
		u.PricingTierID, u.PricingTierName = &labels[0], &labels[1]
	}

	if len(u.ProvidedCostDetails) > 0 {
		u.CostDetails = providedCosts(u.ProvidedCostDetails, adj)
	} else if tier != nil {
		u.CostDetails = tier.costs(u.UsageDetails, adj)
	}
	fitSums(u.CostDetails, adj)
	return model
}

// withTotal copies provided usage. A missing total is the one sent under another key, or else the sum.
func withTotal(provided row.Map[uint64], adj *row.Adjustments) row.Map[uint64] {
	details := append(make(row.Map[uint64], 0, len(provided)+1), provided...)
	if _, ok := provided.Get(totalKey); ok {
		return details
	}
	var total uint64
	if i := slices.IndexFunc(provided, func(e row.Entry[uint64]) bool { return quantityOf(e.Key) == totalQuantity }); i >= 0 {
		total = provided[i].Value
	} else {
		var seen quantities
		for _, e := range provided {
			if seen.add(e) {
				total = usage.Add(total, e.Value, adj)
			}
		}
	}
	return append(details, row.Entry[uint64]{Key: totalKey, Value: total})
}

func countTokens(model *compiledModel, c *call) row.Map[uint64] {
	var details row.Map[uint64]
	var total uint64
	for _, side := range [...]row.Entry[string]{{Key: inputKey, Value: c.input}, {Key: outputKey, Value: c.output}} {
		if side.Value != "" {
			n := model.counter.Count(side.Value)
			details.Set(side.Key, n)
			total += n
		}
	}
	if total > 0 {
		details.Set(totalKey, total)
	}
	return details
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

// costs charges each usage key that the tier prices, and a quantity that came under two keys once.
func (t *Tier) costs(details row.Map[uint64], adj *row.Adjustments) row.Map[row.Money] {
	costs := make(row.Map[row.Money], 0, len(details)+1)
	var seen quantities
	for _, e := range details {
		if price, ok := t.price(e.Key, details); ok && seen.add(e) {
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

// price returns the price of a usage key. Another name for the input or output takes that side's price,
// unless the call has a key for the side that is priced by its own name.
func (t *Tier) price(key string, details row.Map[uint64]) (usage.Decimal, bool) {
	price, ok := t.Prices[key]
	q := quantityOf(key)
	if ok || (q != inputQuantity && q != outputQuantity) {
		return price, ok
	}
	for _, e := range details {
		if _, priced := t.Prices[e.Key]; priced && quantityOf(e.Key) == q {
			return usage.Decimal{}, false
		}
	}
	side := inputKey
	if q == outputQuantity {
		side = outputKey
	}
	price, ok = t.Prices[side]
	return price, ok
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

package pricing

import (
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/modelcall"
	"github.com/tracefold/tracefold/internal/rules/usage"
)

// PriceEvent sets a span's model id, usage, cost and tier from its other columns. It replaces any earlier values.
// An unpriced span, which wraps the one that makes the call, gets only the model id.
func (b *Book) PriceEvent(e *row.Event, unpriced bool) row.Adjustments {
	c := eventCall(e)
	var adjusted row.Adjustments
	e.ModelID = ""
	if model := b.price(&c, unpriced, &adjusted); model != nil {
		e.ModelID = model.ID
	}
	return adjusted
}

// PriceObservation is PriceEvent for an observation. It also sets the total cost.
func (b *Book) PriceObservation(o *row.Observation) row.Adjustments {
	c := observationCall(o)
	var adjusted row.Adjustments
	o.InternalModelID, o.TotalCost = nil, nil
	if model := b.price(&c, false, &adjusted); model != nil {
		o.InternalModelID = new(model.ID)
	}
	if total, ok := o.CostDetails.Get(totalKey); ok {
		o.TotalCost = new(total)
	}
	return adjusted
}

// CountsEvent reports whether PriceEvent would count tokens, which takes far longer than the rest.
func (b *Book) CountsEvent(e *row.Event, unpriced bool) bool {
	c := eventCall(e)
	return !unpriced && b.countsTokens(&c)
}

// CountsObservation reports whether PriceObservation would count tokens, which takes far longer than the rest.
func (b *Book) CountsObservation(o *row.Observation) bool {
	c := observationCall(o)
	return b.countsTokens(&c)
}

// call is what pricing reads of a row, and the Usage that it fills in.
type call struct {
	modelcall.Facts
	projectID, model, kind, level string
	start                         row.Time
	input, output                 string
	usage                         *row.Usage
}

func eventCall(e *row.Event) call {
	return call{
		Facts: modelcall.FactsOfEvent(e), projectID: e.ProjectID, model: e.ProvidedModelName, kind: e.Type,
		level: e.Level, start: e.StartTime, input: e.Input, output: e.Output, usage: &e.Usage,
	}
}

func observationCall(o *row.Observation) call {
	return call{
		Facts: modelcall.FactsOfObservation(o), projectID: o.ProjectID, model: row.Text(o.ProvidedModelName),
		kind: o.Type, level: o.Level, start: o.StartTime,
		input: row.Text(o.Input), output: row.Text(o.Output), usage: &o.Usage,
	}
}

// modelOf returns the model that prices a call, or nil. If the model that answered has no price, which is usual
// for a new snapshot or behind a gateway, the model that was requested prices the call.
func (b *Book) modelOf(c *call) *entry {
	if c.model == "" {
		return nil
	}
	if model := b.match(c.projectID, c.model, c.start); model != nil {
		return model
	}
	return b.match(c.projectID, c.RequestedModel(), c.start)
}

// needsCount reports whether the call is countable, and has text to count.
func (c *call) needsCount() bool {
	return modelcall.Countable(c.usage, c.level) && (hasContent(c.input) || hasContent(c.output))
}

// hasContent reports whether an input or output has text to count. An instrumentation that may not record content
// still sends the messages, but empty.
func hasContent(side string) bool {
	holds := func(key string) bool { return strings.Contains(side, key) }
	isMessages := strings.HasPrefix(side, "[{") || strings.HasPrefix(side, `{"`)
	if !isMessages || slices.ContainsFunc([]string{`"content"`, `"parts"`, `"text"`, `"arguments"`}, holds) {
		return side != ""
	}
	return !holds(`"role"`) && !holds(`"finish_reason"`)
}

// countsTokens reports whether pricing the call involves counting its tokens.
func (b *Book) countsTokens(c *call) bool {
	if !c.needsCount() {
		return false
	}
	model := b.modelOf(c)
	return model != nil && model.compiled().counter != nil
}

// price fills in the call's derived usage, and returns the model that matched, if any.
func (b *Book) price(c *call, unpriced bool, adjusted *row.Adjustments) *entry {
	u := c.usage
	*u = row.Usage{ProvidedUsageDetails: u.ProvidedUsageDetails, ProvidedCostDetails: u.ProvidedCostDetails}
	model := b.modelOf(c)
	if unpriced {
		return model
	}

	if len(u.ProvidedUsageDetails) > 0 {
		u.UsageDetails = usage.Settle(u.ProvidedUsageDetails, adjusted)
		if reasonsBesideOutput(c.model) {
			u.UsageDetails = usage.WithUnlistedReasoning(u.UsageDetails)
		}
	} else if b.countsTokens(c) {
		u.UsageDetails = countTokens(model, c)
	}

	var tier *compiledTier
	if model != nil && len(u.UsageDetails) > 0 {
		tier = model.compiled().tier(c)
	}
	if tier != nil {
		labels := &[...]string{tier.ID, tier.Name} // copies, so that a row cannot change the Book
		u.PricingTierID, u.PricingTierName = &labels[0], &labels[1]
	}

	if len(u.ProvidedCostDetails) > 0 {
		u.CostDetails = providedCosts(u.ProvidedCostDetails, adjusted)
	} else if tier != nil {
		u.CostDetails = tier.charge(u.UsageDetails, adjusted)
	}
	// Only a span that is a call itself may take its framework's cost. A span that sums up others has no model.
	if len(u.CostDetails) == 0 && c.model != "" {
		if cost, ok := c.FrameworkCost(adjusted); ok {
			u.CostDetails.Set(totalKey, cost)
		}
	}
	fitSums(u.CostDetails, adjusted)
	return model
}

// reasonsBesideOutput reports whether a model's provider leaves reasoning out of the output, as Google and xAI do.
func reasonsBesideOutput(model string) bool {
	model = strings.ToLower(model)
	return strings.Contains(model, "gemini") || strings.Contains(model, "grok")
}

func countTokens(model *entry, c *call) row.Map[uint64] {
	output := c.output
	// What an embedding call returns is a vector, and not text.
	if c.kind == "EMBEDDING" || strings.Contains(strings.ToLower(model.Name), "embed") {
		output = ""
	}
	var details row.Map[uint64]
	var total uint64
	for _, side := range [...]row.Entry[string]{{Key: inputKey, Value: c.input}, {Key: outputKey, Value: output}} {
		if side.Value != "" {
			n := model.compiled().counter.Count(side.Value)
			details.Set(side.Key, n)
			total += n
		}
	}
	if total > 0 {
		details.Set(totalKey, total)
	}
	return details
}

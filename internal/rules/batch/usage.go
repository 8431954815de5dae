package batch

import (
	"slices"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/usage"
)

// legacyKeys holds, for each key of the usage and cost columns, its other names in the older `usage` object.
var legacyKeys = [...]struct{ column, tokens, cost string }{
	{"input", "promptTokens", "inputCost"},
	{"output", "completionTokens", "outputCost"},
	{"total", "totalTokens", "totalCost"},
}

// providedUsage returns the counts of `usage` with those of `usageDetails` laid over them.
func providedUsage(legacy, details jsonv.Value, adj *row.Adjustments) row.Map[uint64] {
	detailed := usage.Details(details, adj)
	if !legacy.Filled() {
		return detailed
	}
	inTokens := false
	for _, key := range legacyKeys {
		inTokens = inTokens || legacy.Get(key.tokens).Present()
	}
	var counts row.Map[uint64]
	for _, key := range legacyKeys {
		name := key.column
		if inTokens {
			name = key.tokens
		}
		// A total of 0 is what SDKs send when they have none.
		if n, ok := usage.Count(legacy.Get(name), adj); ok && (n > 0 || key.column != "total") {
			counts.Set(key.column, n)
		}
	}
	// A provider's own usage object is often put here, and not in usageDetails.
	if len(counts) == 0 && len(detailed) == 0 && (legacy.Get("prompt_tokens").IsSet() || legacy.Get("input_tokens").IsSet()) {
		return usage.Details(legacy, adj)
	}
	if _, given := counts.Get("total"); !given && len(counts) > 0 && len(detailed) == 0 {
		input, _ := counts.Get("input")
		output, _ := counts.Get("output")
		counts.Set("total", usage.Add(input, output, adj))
	}
	return overlay(counts, detailed)
}

// providedCosts returns the costs of `usage`, which may be negative, with those of `costDetails` laid over them.
func providedCosts(legacy, details jsonv.Value, adj *row.Adjustments) row.Map[row.Money] {
	var costs row.Map[row.Money]
	for _, key := range legacyKeys {
		if amount, ok := usage.Cost(legacy.Get(key.cost), adj); ok {
			costs.Set(key.column, amount)
		}
	}
	return overlay(costs, usage.Costs(details, adj))
}

// overlay returns few with the entries of many. It searches only few, so it is linear in many.
func overlay[V any](few, many row.Map[V]) row.Map[V] {
	if len(few) == 0 {
		return many
	}
	result := few
	for _, e := range many {
		if at := slices.IndexFunc(few, func(old row.Entry[V]) bool { return old.Key == e.Key }); at >= 0 {
			result[at] = e
		} else {
			result = append(result, e)
		}
	}
	return result
}

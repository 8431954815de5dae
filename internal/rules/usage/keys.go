package usage

import (
	"math"
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/base/row"
)

// Settle returns usage_details for provided_usage_details: disjoint keys, with a total.
// Keys that are disjoint already stay as they are.
func Settle(provided row.Map[uint64], adjusted *row.Adjustments) row.Map[uint64] {
	if sum, ok := sumOfDisjoint(provided); ok {
		details := append(make(row.Map[uint64], 0, len(provided)+1), provided...)
		details.Set(TotalKey, sum)
		return details
	}
	report := Report{counts: make([]count, len(provided))}
	for i, e := range provided {
		report.counts[i] = count{key: e.Key, quantity: QuantityOf(e.Key), n: e.Value}
	}
	report.placeByNames()
	counts := report.disjoint(adjusted)
	if !slices.ContainsFunc(counts, func(c count) bool { return c.key == TotalKey }) {
		counts = append(counts, count{key: TotalKey, n: totalOf(counts, adjusted)})
	}
	return entries(counts)
}

// sumOfDisjoint recognises the usual case, in which there is nothing to work out: every key has Tracefold's name, and
// the total, if there is one, is their sum.
func sumOfDisjoint(details row.Map[uint64]) (sum uint64, ok bool) {
	for _, e := range details {
		if !isOwnKey[e.Key] {
			return 0, false
		}
		if e.Key != TotalKey {
			sum = plus(sum, e.Value)
		}
	}
	total, hasTotal := details.Get(TotalKey)
	return sum, sum < math.MaxUint64 && (!hasTotal || total == sum)
}

var isOwnKey = func() map[string]bool {
	keys := map[string]bool{}
	for q := range Quantities {
		keys[q.Key()] = q.Key() != ""
	}
	return keys
}()

// totalOf returns the total that came under another name, or else the sum.
func totalOf(counts []count, adjusted *row.Adjustments) (total uint64) {
	for _, c := range counts {
		if c.quantity == Total {
			return c.n
		}
		total = Add(total, c.n, adjusted)
	}
	return total
}

// WithUnlistedReasoning adds, as reasoning, the tokens that the total has and no other key does. It is for the
// providers that count reasoning beside the output, where an instrumentation that knows only two sides drops it.
func WithUnlistedReasoning(details row.Map[uint64]) row.Map[uint64] {
	var listed uint64
	var has [Quantities]bool
	for _, e := range details {
		q := QuantityOf(e.Key)
		if q == Reasoning && e.Value > 0 {
			return details
		}
		if q != Total {
			listed = plus(listed, e.Value)
		}
		has[q] = true
	}
	total, _ := details.Get(TotalKey)
	if has[Input] && listed > 0 && total > listed {
		details.Set(Reasoning.Key(), total-listed)
	}
	return details
}

// Sides returns all the tokens of each side of disjoint keys, and how many of those are in no part.
func Sides(details row.Map[uint64]) (input, output, plainInput, plainOutput uint64) {
	for _, e := range details {
		q := QuantityOf(e.Key)
		plain := e.Value
		if q.IsPart() && q.Key() != "" {
			plain = 0
		}
		switch q.Side() {
		case Input:
			input = plus(input, e.Value)
			plainInput = plus(plainInput, plain)
		case Output:
			output = plus(output, e.Value)
			plainOutput = plus(plainOutput, plain)
		}
	}
	return input, output, plainInput, plainOutput
}

// placeByNames places the parts of a report whose keys a user chose.
//
// Langfuse asks for keys that are disjoint, so a part is beside its side. But many users pass on a provider's usage
// object, and then the provider's names tell its convention.
func (r *Report) placeByNames() {
	r.apart = true
	if !slices.ContainsFunc(r.counts, func(c count) bool { return c.quantity.IsPart() }) {
		return
	}
	var inputName, outputName words
	for _, c := range withoutRepeats(r.counts) {
		switch c.quantity {
		case Input:
			inputName = wordsOf(c.key)
		case Output:
			outputName = wordsOf(c.key)
		}
	}
	for i := range r.counts {
		c := &r.counts[i]
		side := inputName
		if c.quantity.Side() == Output {
			side = outputName
		}
		c.placement = placementByNames(c, side)
		isCache := quantities[c.quantity].group&(cacheReads|cacheWrites) != 0
		if isCache && !strings.HasPrefix(c.key, "input_cache") {
			r.apart = false
		}
	}
}

func placementByNames(part *count, side words) Placement {
	switch {
	case !part.quantity.IsPart() || part.quantity == ToolPrompt:
		return Beside
	// Gemini's candidates leave out its thoughts.
	case side.has(saysCandidates) && part.quantity == Reasoning:
		return Beside
	// OpenAI's prompt and completion, and Gemini's prompt and candidates, include their parts.
	case side.has(saysPrompt | saysCompletion | saysCandidates):
		return Within
	// Anthropic's and Bedrock's input tokens leave out their cache read input tokens and the like.
	case side.has(saysTokens) && isProviderCacheName(part.key):
		return AlwaysBeside
	default:
		return Beside
	}
}

func isProviderCacheName(key string) bool {
	name := wordsOf(key)
	return name.has(saysCache) && name.has(saysInput) && !name.has(startsWithSide) && !strings.HasPrefix(key, "cached")
}

package usage

import (
	"math"
	"math/bits"
	"slices"

	"github.com/tracefold/tracefold/internal/base/row"
)

// disjoint returns the counts with each part taken out of whatever included it.
func (r *Report) disjoint(adjusted *row.Adjustments) []count {
	t := tally{counts: withoutRepeats(r.counts)}
	if !slices.ContainsFunc(t.counts, func(c count) bool { return c.quantity.IsPart() && c.n > 0 }) {
		return t.counts
	}
	t.sum()
	sides := plus(t.of[Input], t.of[Output])
	total := t.of[Total]
	if total == 0 {
		total = r.hint
	}

	// The convention says whether a part includes its own parts. We follow it, unless only the opposite fits the total.
	best := t.separated(r.apart)
	beside, fits := best.fit(total)
	if !fits && !r.apart && best.restoreInput(&t, total) {
		beside, fits = best.fit(total)
	}
	if !fits && total > 0 {
		other := t.separated(!r.apart)
		if otherBeside, otherFits := other.fit(total); otherFits {
			best = other
			beside = otherBeside
			fits = true
		}
	}
	best.takeOut(Input, beside)
	best.takeOut(Output, beside)

	// A total that adds up only the sides has missed the parts beside them. A total of 0 means no total.
	if !fits && (total == sides || total == 0) {
		for i := range best.counts {
			if best.counts[i].quantity == Total {
				best.counts[i].n = best.tokens(adjusted)
			}
		}
	}
	return best.counts
}

// withoutRepeats copies counts, and leaves out those that give the same tokens again under another name.
// A call has one count for each side and for its total. Two counts of one part are the same tokens if they are equal.
func withoutRepeats(counts []count) []count {
	kept := make([]count, 0, len(counts)+1)
	var first [Quantities]int // the position in kept, counted from 1
	for _, c := range counts {
		if !c.quantity.IsOneThing() || first[c.quantity] == 0 {
			kept = append(kept, c)
			first[c.quantity] = len(kept)
			continue
		}
		earlier := &kept[first[c.quantity]-1]
		switch {
		case !c.quantity.IsPart():
			if earlier.n == 0 || (c.n > 0 && c.key == c.quantity.Key()) {
				*earlier = c
			}
		case c.n == 0 || c.n != earlier.n:
			kept = append(kept, c)
			if earlier.n == 0 {
				first[c.quantity] = len(kept)
			}
		}
	}
	return kept
}

// tally is counts with their sums.
type tally struct {
	counts []count
	of     [Quantities]uint64
}

func (t *tally) sum() {
	t.of = [Quantities]uint64{}
	for _, c := range t.counts {
		t.of[c.quantity] = plus(t.of[c.quantity], c.n)
	}
}

// tokens returns the sum of the sides and their parts.
func (t *tally) tokens(adjusted *row.Adjustments) (sum uint64) {
	for _, c := range t.counts {
		if c.quantity.Side() != Custom {
			sum = Add(sum, c.n, adjusted)
		}
	}
	return sum
}

// separated returns a tally in which no part includes another. If apart is true, that is so already.
func (t *tally) separated(apart bool) tally {
	separated := tally{counts: slices.Clone(t.counts), of: t.of}
	if !apart {
		separated.reduce(CacheWrite, plus(t.of[CacheWrite5m], t.of[CacheWrite1h]))
		separated.reduce(CacheRead, plus(t.of[CachedAudio], t.of[CachedPart]))
		separated.reduce(InputAudio, t.of[CachedAudio])
	}
	return separated
}

// reduce takes n out of the first count of q that is large enough to include it. What is left gets Tracefold's name
// for q, because the sender's name stands for the whole.
func (t *tally) reduce(q Quantity, n uint64) {
	i := slices.IndexFunc(t.counts, func(c count) bool { return c.quantity == q && c.n >= n })
	if n == 0 || i < 0 {
		return
	}
	t.counts[i].n -= n
	t.of[q] -= n
	if !slices.ContainsFunc(t.counts, func(c count) bool { return c.key == q.Key() }) {
		t.counts[i].key = q.Key()
	}
}

// restoreInput repairs the input of a sender that has taken the cache writes out of it twice, once whole and once by
// their lifetimes, as Langfuse's handler for LangChain does. It reports whether the total shows that.
func (t *tally) restoreInput(sent *tally, total uint64) bool {
	lifetimes := plus(sent.of[CacheWrite5m], sent.of[CacheWrite1h])
	listed := t.tokens(new(row.Adjustments))
	if lifetimes == 0 || lifetimes != sent.of[CacheWrite] || total <= listed || total-listed > lifetimes {
		return false
	}
	i := slices.IndexFunc(t.counts, func(c count) bool { return c.quantity == Input })
	if i < 0 {
		return false
	}
	t.counts[i].n += total - listed
	t.of[Input] = t.counts[i].n
	return true
}

// fit returns the groups of parts that are beside their sides, and whether the counts then add up to the total.
// If several choices add up, it takes the one that is nearest to what the convention says.
func (t *tally) fit(total uint64) (beside group, fits bool) {
	var present, expected, certain group
	for _, c := range t.counts {
		if c.n == 0 {
			continue
		}
		g := quantities[c.quantity].group
		present |= g
		if c.placement != Within {
			expected |= g
		}
		if c.placement == AlwaysBeside {
			certain |= g
		}
	}
	expected |= t.tooLarge(expected)
	if total == 0 {
		return expected, false
	}
	distance := func(choice group) int { return bits.OnesCount8(uint8(choice ^ expected)) }
	beside = expected
	// This loop visits every subset of present.
	for choice := present; ; choice = (choice - 1) & present {
		possible := choice&certain == certain && t.tooLarge(choice) == 0
		addsUp := possible && plus(plus(t.of[Input], t.of[Output]), t.inGroups(choice)) == total
		if addsUp && (!fits || distance(choice) < distance(beside)) {
			beside = choice
			fits = true
		}
		if choice == 0 {
			return beside, fits
		}
	}
}

func (t *tally) inGroups(groups group) (sum uint64) {
	for q, n := range t.of {
		if quantities[q].group&groups != 0 {
			sum = plus(sum, n)
		}
	}
	return sum
}

// tooLarge returns the groups that are not in beside, and that their side is too small to include.
func (t *tally) tooLarge(beside group) (groups group) {
	// Reads and writes of a cache are different tokens, so the input must have room for both.
	cache := (cacheReads | cacheWrites) &^ beside
	if t.inGroups(cache) > t.of[Input] {
		groups |= cache
	}
	// Other parts may overlap, as audio and cached tokens do, so each needs room only for itself.
	for q := ToolPrompt; q < Quantities; q++ {
		if t.of[q] > t.of[q.Side()] {
			groups |= quantities[q].group &^ beside
		}
	}
	return groups
}

// takeOut subtracts from a side the parts that are within it. Where parts overlap, the earlier quantity keeps the
// tokens: text that is cached is counted as cached.
func (t *tally) takeOut(side Quantity, beside group) {
	left := t.of[side]
	for q := CacheRead; q < Quantities; q++ {
		if t.of[q] == 0 || q.Side() != side || quantities[q].group&beside != 0 {
			continue
		}
		for i := range t.counts {
			c := &t.counts[i]
			if c.quantity == q {
				c.n = min(c.n, left)
				left -= c.n
			}
		}
	}
	for i := range t.counts {
		if t.counts[i].quantity == side {
			t.counts[i].n = left
		}
	}
}

// plus is Add for a sum that is only compared.
func plus(a, b uint64) uint64 { return a + min(b, math.MaxUint64-a) }

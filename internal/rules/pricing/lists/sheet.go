package lists

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/tracefold/tracefold/internal/rules/usage"
)

// The usage keys that the lists' prices are written under.
var (
	input           = usage.Input.Key()
	output          = usage.Output.Key()
	cacheRead       = usage.CacheRead.Key()
	cacheWrite      = usage.CacheWrite.Key()
	cacheWrite5m    = usage.CacheWrite5m.Key()
	cacheWrite1h    = usage.CacheWrite1h.Key()
	inputAudio      = usage.InputAudio.Key()
	cachedAudio     = usage.CachedAudio.Key()
	inputImage      = usage.InputImage.Key()
	outputReasoning = usage.Reasoning.Key()
	outputAudio     = usage.OutputAudio.Key()
	outputImage     = usage.OutputImage.Key()
)

// level is what sets a tier apart: the service that ran the call, and the count of input tokens that it exceeds.
// The zero level is the standard one.
type level struct {
	service string
	above   int
}

// slot is the place of one price.
type slot struct {
	level
	key string
}

// sheet holds all the prices that a model has at one time, in dollars for a million tokens.
type sheet map[slot]float64

// rounded drops the noise that binary fractions leave in a price.
func rounded(price float64) float64 {
	price, _ = strconv.ParseFloat(strconv.FormatFloat(price, 'g', 8, 64), 64)
	return price
}

func perToken(price float64) usage.Decimal {
	d, _ := usage.ParseDecimal(strconv.FormatFloat(price, 'g', 8, 64))
	return d.Scaled(-6)
}

func perMillion(price usage.Decimal) float64 {
	f, _ := strconv.ParseFloat(price.Scaled(6).String(), 64)
	return f
}

// agree allows for a list that rounds, as in 0.63 for 0.625.
func agree(a, b float64) bool { return math.Abs(a-b) <= 0.01*max(a, b) }

// wholeOf returns the key whose price a part has when it has none of its own, or "" for a key that is no part.
func wholeOf(key string) string { return usage.QuantityOf(key).Whole().Key() }

func (s sheet) has(at slot) bool {
	_, found := s[at]
	return found
}

func (s sheet) standard(key string) float64 { return s.price(slot{key: key}) }

// agreesWith reports whether two sheets have the same standard prices for input and output.
func (s sheet) agreesWith(other sheet) bool {
	return agree(s.standard(input), other.standard(input)) && agree(s.standard(output), other.standard(output))
}

// price returns what a slot costs. One that is not listed costs what it does for a shorter input, else in the
// standard service, else what its whole does.
func (s sheet) price(at slot) float64 {
	if price, found := s[at]; found {
		return price
	}
	write := slot{key: cacheWrite}
	if at.key == cacheWrite1h && s.has(slot{key: cacheWrite1h}) && s[write] > 0 {
		// Lists often give this price for the standard level alone, though it moves with that of other writes.
		return rounded(s[slot{key: cacheWrite1h}] / s[write] * s.price(slot{at.level, cacheWrite}))
	}
	for _, service := range []string{at.service, ""} {
		nearest := slot{level{service, -1}, at.key}
		for other := range s {
			if other.service == service && other.key == at.key && other.above <= at.above {
				nearest.above = max(nearest.above, other.above)
			}
		}
		if nearest.above >= 0 {
			return s[nearest]
		}
	}
	if whole := wholeOf(at.key); whole != "" {
		return s.price(slot{at.level, whole})
	}
	return 0
}

// keys returns the usage keys that have a standard price.
func (s sheet) keys() []string {
	var keys []string
	for at := range s {
		if at.level == (level{}) {
			keys = append(keys, at.key)
		}
	}
	slices.Sort(keys)
	return keys
}

// levels returns the levels in the order in which their tiers must be tried, which ends with the standard one.
func (s sheet) levels() []level {
	set := map[level]bool{}
	for at := range s {
		set[at.level] = true
	}
	return slices.SortedFunc(maps.Keys(set), byOrderTried)
}

func byOrderTried(a, b level) int {
	return cmp.Or(cmp.Compare(b.service, a.service), cmp.Compare(b.above, a.above))
}

// dropRedundant removes the parts that cost what their whole does. Left in, they would keep the standard price in
// tiers for which a list gives only the sides.
func (s sheet) dropRedundant() {
	for _, key := range s.keys() {
		whole := wholeOf(key)
		isCache := key == cacheRead || key == cacheWrite
		if whole != "" && !isCache && s.standard(key) == s.standard(whole) {
			maps.DeleteFunc(s, func(at slot, _ float64) bool { return at.key == key })
		}
	}
}

// filledFrom returns s with the prices that only the other sheet has.
func (s sheet) filledFrom(other sheet) sheet {
	var thresholds []int
	for _, l := range s.levels() {
		if l.above > 0 {
			thresholds = append(thresholds, l.above)
		}
	}
	filled := sheet{}
	maps.Copy(filled, s)
	for at, price := range other {
		// Two lists that put a threshold in different places mean the same one.
		fits := at.above == 0 || thresholds == nil || slices.Contains(thresholds, at.above)
		if fits && !s.has(at) {
			filled[at] = price
		}
	}
	return filled
}

// Package usage turns the counts that clients report into usage keys that are disjoint: every token is in exactly one.
//
// A call has two sides, its input and its output. A side has parts, such as cached or reasoning tokens. Senders differ
// in what they name the parts, and in whether a side's count includes them. Whoever reads a sender's format only
// fills a Report with what the sender said. One step then does all the arithmetic.
package usage

import (
	"slices"

	"github.com/tracefold/tracefold/internal/base/row"
)

// Placement is what a sender's convention says of a part and its side.
type Placement uint8

// The placements. Whichever is given, a part that is larger than its side is taken to be beside it.
const (
	// Within means that the side includes the part, unless the reported total shows otherwise.
	Within Placement = iota
	// Beside means that the side leaves the part out, unless the reported total shows otherwise.
	Beside
	// AlwaysBeside means that the side leaves the part out. A total that disagrees has left it out too.
	AlwaysBeside
)

// count is one number of a Report.
type count struct {
	key       string
	quantity  Quantity
	n         uint64
	placement Placement
}

// Report is what a sender said of one call's tokens. The zero value is empty.
type Report struct {
	counts []count
	// hint is a total that tells where the parts are, and that is not stored. It is 0 if there is none.
	hint uint64
	// apart says that a part leaves out its own parts, as cache writes may leave out those that last an hour.
	apart bool
	// ownKeys says that the counts are those of a usage object whose keys are stored as they were sent.
	ownKeys bool
	// wantsTotal asks for a total also if the sender gave none.
	wantsTotal bool
}

// Add notes a count of q, to be stored under key. The placement matters only for a part.
func (r *Report) Add(key string, q Quantity, n uint64, placement Placement) {
	if r.counts == nil {
		r.counts = make([]count, 0, 6)
	}
	r.counts = append(r.counts, count{key, q, n, placement})
}

// AddOnce notes a count of q under the name that Tracefold gives it, unless the report has one already.
func (r *Report) AddOnce(q Quantity, n uint64, placement Placement) {
	if !r.Has(q) {
		r.Add(q.Key(), q, n, placement)
	}
}

// Complete takes from another report of the same call the sides and parts above 0 that r lacks.
// The other's total serves as a hint.
func (r *Report) Complete(other Report) {
	for _, c := range other.counts {
		switch {
		case c.quantity == Total:
			r.hint = c.n
		case c.quantity.IsPart() && c.quantity.Key() != "" && c.n > 0 && !other.Has(c.quantity.Side()):
			r.AddOnce(c.quantity, c.n, Within)
		case c.quantity.Key() != "" && c.n > 0:
			r.AddOnce(c.quantity, c.n, c.placement)
		case c.quantity == Custom && c.n == 0:
			r.Add(c.key, Custom, 0, Beside) // It says how the call was served.
		}
	}
}

// AddParts takes the parts above 0 that r lacks, or has as 0, from the report that r's counts were copied from.
// Whoever copied them has put the parts within their sides, wherever the other report has them.
// AddParts also notes how the other report says that the call was served.
func (r *Report) AddParts(other Report) {
	for _, c := range other.counts {
		if !c.quantity.IsPart() || c.quantity.Key() == "" || c.n == 0 {
			continue
		}
		i := r.index(c.quantity)
		if i < 0 {
			r.Add(c.quantity.Key(), c.quantity, c.n, Within)
		} else if r.counts[i].n == 0 {
			r.counts[i].n = c.n
		}
	}
	keys := entries(other.counts)
	for _, parameter := range []string{ServiceTier, Speed} {
		served := Served(keys, parameter)
		if served != "" {
			r.Add(parameter+"_"+served, Custom, 0, Beside)
		}
	}
}

// Hint notes a total that tells where the parts are, but that is not to be stored.
func (r *Report) Hint(total uint64) { r.hint = total }

// Has reports whether there is a count of q.
func (r *Report) Has(q Quantity) bool { return r.index(q) >= 0 }

// Empty reports whether there is no count.
func (r *Report) Empty() bool { return len(r.counts) == 0 }

func (r *Report) index(q Quantity) int {
	return slices.IndexFunc(r.counts, func(c count) bool { return c.quantity == q })
}

// Provided returns the counts as provided_usage_details holds them: a user's own keys as they were sent, and
// disjoint keys for any other report.
func (r *Report) Provided(adjusted *row.Adjustments) row.Map[uint64] {
	if r.ownKeys {
		return entries(r.counts)
	}
	t := tally{counts: r.disjoint(adjusted)}
	// Without a total, Settle would add requests or seconds to the tokens.
	wantsTotal := r.wantsTotal || r.Has(NotTokens)
	if wantsTotal && !r.Has(Total) && (r.Has(Input) || r.Has(Output)) {
		t.counts = append(t.counts, count{key: TotalKey, quantity: Total, n: t.tokens(adjusted)})
	}
	slices.SortStableFunc(t.counts, func(a, b count) int { return rankOf(a) - rankOf(b) })
	return entries(t.counts)
}

// rankOf puts the sides first and the total next, which is how people expect to read them.
func rankOf(c count) int {
	if i := slices.Index([]Quantity{Input, Output, Total}, c.quantity); i >= 0 {
		return i
	}
	return int(Quantities)
}

func entries(counts []count) row.Map[uint64] {
	if len(counts) == 0 {
		return nil
	}
	details := make(row.Map[uint64], len(counts))
	for i, c := range counts {
		details[i] = row.Entry[uint64]{Key: c.key, Value: c.n}
	}
	return details
}

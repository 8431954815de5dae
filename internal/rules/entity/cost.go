package entity

import (
	"cmp"
	"slices"

	"github.com/tracefold/tracefold/internal/base/row"
)

// RowTime returns the time that decides the partition of the draft's row, or 0 if the draft only holds notices.
// It may be called at any time.
func (d *Draft) RowTime() row.Time {
	if len(d.write.Summaries) == 0 {
		return 0
	}
	return d.write.Summaries[0].Time
}

// SortByTime puts the drafts of one Fold in the order of their rows' times, as far as their order is free. It is free
// among neighbouring drafts of spans, because a Fold drafts each span once.
func SortByTime(drafts []Draft) {
	for len(drafts) > 0 {
		spans := slices.IndexFunc(drafts, func(d Draft) bool { return d.span == nil })
		if spans < 0 {
			spans = len(drafts)
		}
		slices.SortStableFunc(drafts[:spans], func(a, b Draft) int { return cmp.Compare(a.RowTime(), b.RowTime()) })
		drafts = drafts[min(spans+1, len(drafts)):]
	}
}

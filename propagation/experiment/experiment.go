// Package experiment decides which dataset run item each span of a trace belongs to. It is pure.
package experiment

import (
	"cmp"
	"slices"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// Mark is what tells one content of a row's experiment columns from another. It is zero where they are empty.
type Mark struct {
	RunID  string `col:"experiment_id"`
	ItemID string `col:"experiment_item_id"`
	RootID string `col:"experiment_item_root_span_id"`
}

// Span is the outline of a stored span.
type Span struct {
	ID, ParentID string
	StartTime    row.Time
	Has          Mark
	// Merged says that the row was copied from an observation, which cannot name an experiment itself.
	Merged bool
}

// Membership is a span's part in a run item. It is zero for none.
type Membership struct {
	Link   *entity.Link
	RootID string
}

// Mark returns what a row with this membership has.
func (m Membership) Mark() Mark {
	if m.Link == nil {
		return Mark{}
	}
	return Mark{m.Link.RunID, m.Link.ItemID, m.RootID}
}

// Assign returns, by span id, the membership of each span whose experiment columns are for the links to set.
//
// An item covers its observation and all below it, or else the whole trace, once that root is there. Of two items
// the one with the nearer root wins, and of two with the same root the older. A span that names an experiment which
// is none of the links' keeps it.
func Assign(traceID string, spans []Span, links []entity.Link) map[string]Membership {
	links = slices.SortedFunc(slices.Values(links), func(a, b entity.Link) int {
		return cmp.Or(cmp.Compare(a.CreatedAt, b.CreatedAt), cmp.Compare(a.Arrival, b.Arrival), cmp.Compare(a.ID, b.ID))
	})
	rootedAt, linked := map[string]*entity.Link{}, map[Mark]bool{}
	for i, link := range slices.Backward(links) {
		rootedAt[link.ObservationID], linked[Mark{RunID: link.RunID, ItemID: link.ItemID}] = &links[i], true
	}
	children, found := map[string][]string{}, map[string]Membership{}
	var next []string
	for _, s := range spans {
		children[s.ParentID] = append(children[s.ParentID], s.ID)
		if link := rootedAt[s.ID]; link != nil {
			found[s.ID], next = Membership{link, s.ID}, append(next, s.ID)
		}
	}
	// No span is visited twice, so a cycle of parents ends.
	for ; len(next) > 0; next = next[1:] {
		for _, child := range children[next[0]] {
			if found[child].Link == nil {
				found[child], next = found[next[0]], append(next, child)
			}
		}
	}
	var whole Membership
	if root := rootOf(traceID, spans); root != "" && rootedAt[""] != nil {
		whole = Membership{rootedAt[""], root}
	}
	assigned := map[string]Membership{}
	for _, s := range spans {
		member := cmp.Or(found[s.ID], whole)
		// A span that no item covers may have named one itself, and only be waiting for its parent.
		if s.Merged || (member.Link != nil && (s.Has.RunID == "" || linked[Mark{RunID: s.Has.RunID, ItemID: s.Has.ItemID}])) {
			assigned[s.ID] = member
		}
	}
	return assigned
}

// rootOf returns the span that stands for the trace, or else the earliest without a parent, or "".
func rootOf(traceID string, spans []Span) string {
	var first Span
	for _, s := range spans {
		if s.ID == entity.RootPrefix+traceID {
			return s.ID
		}
		if s.ParentID == "" && (first.ID == "" || cmp.Or(cmp.Compare(s.StartTime, first.StartTime), cmp.Compare(s.ID, first.ID)) < 0) {
			first = s
		}
	}
	return first.ID
}

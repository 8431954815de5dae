// Package experiment decides which dataset run item each span of a trace belongs to. It is pure.
package experiment

import (
	"cmp"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// Columns are the experiment columns of a row that determine all its others. They are empty outside an experiment.
type Columns struct {
	RunID  string `col:"experiment_id"`
	ItemID string `col:"experiment_item_id"`
	RootID string `col:"experiment_item_root_span_id"`
}

// Span is what Assign must know of a stored span.
type Span struct {
	ID, ParentID string
	StartTime    row.Time
	Stored       Columns
	// FromObservation says that the row was copied from an observation, which cannot name an experiment itself.
	FromObservation bool
}

// Membership is the run item that a span belongs to, and the span at which that item is rooted. It is zero for none.
type Membership struct {
	Link   *entity.Link
	RootID string
}

// Columns returns the columns of a row with this membership.
func (m Membership) Columns() Columns {
	if m.Link == nil {
		return Columns{}
	}
	return Columns{RunID: m.Link.RunID, ItemID: m.Link.ItemID, RootID: m.RootID}
}

// Assign returns the memberships by span id. It leaves out the spans whose experiment columns must stay as they are.
//
// A run item that names an observation covers that span and all below it. One that names none covers the whole trace,
// once the trace has a root. Of two items that cover a span, the one with the nearer root wins. Of two with the same
// root, the older wins. A span that itself names an experiment other than those of the links keeps that experiment.
func Assign(traceID string, spans []Span, links []entity.Link) map[string]Membership {
	type runAndItem struct{ runID, itemID string }
	isLinked := map[runAndItem]bool{}
	linkByRoot := map[string]*entity.Link{}
	for i := range links {
		link := &links[i]
		isLinked[runAndItem{link.RunID, link.ItemID}] = true
		if other := linkByRoot[link.ObservationID]; other == nil || isOlder(link, other) {
			linkByRoot[link.ObservationID] = link
		}
	}
	var wholeTrace Membership
	if root := rootOf(traceID, spans); root != "" && linkByRoot[""] != nil {
		wholeTrace = Membership{Link: linkByRoot[""], RootID: root}
	}
	subtrees := coverSubtrees(spans, linkByRoot)

	memberships := map[string]Membership{}
	for _, span := range spans {
		membership := cmp.Or(subtrees[span.ID], wholeTrace)
		stored := runAndItem{span.Stored.RunID, span.Stored.ItemID}
		namesOtherExperiment := stored.runID != "" && !isLinked[stored]
		// An OTLP span that no item covers keeps its columns too. It may have named one of the linked items itself, and
		// only be waiting for its parent.
		if span.FromObservation || (membership.Link != nil && !namesOtherExperiment) {
			memberships[span.ID] = membership
		}
	}
	return memberships
}

func isOlder(a, b *entity.Link) bool {
	return cmp.Or(cmp.Compare(a.CreatedAt, b.CreatedAt), cmp.Compare(a.Arrival, b.Arrival), cmp.Compare(a.ID, b.ID)) < 0
}

// coverSubtrees gives each span the link of the nearest root at or above it.
func coverSubtrees(spans []Span, linkByRoot map[string]*entity.Link) map[string]Membership {
	covered := map[string]Membership{}
	children := map[string][]string{}
	var queue []string
	for _, span := range spans {
		children[span.ParentID] = append(children[span.ParentID], span.ID)
		if link := linkByRoot[span.ID]; link != nil {
			covered[span.ID] = Membership{Link: link, RootID: span.ID}
			queue = append(queue, span.ID)
		}
	}
	// No span is queued twice, so a cycle of parents ends.
	for len(queue) > 0 {
		parent := queue[0]
		queue = queue[1:]
		for _, child := range children[parent] {
			if covered[child].Link == nil {
				covered[child] = covered[parent]
				queue = append(queue, child)
			}
		}
	}
	return covered
}

// rootOf returns the span that stands for the trace, or else the earliest span without a parent, or else "".
func rootOf(traceID string, spans []Span) string {
	var earliest Span
	for _, span := range spans {
		if span.ID == entity.RootPrefix+traceID {
			return span.ID
		}
		isEarlier := cmp.Or(cmp.Compare(span.StartTime, earliest.StartTime), cmp.Compare(span.ID, earliest.ID)) < 0
		if span.ParentID == "" && (earliest.ID == "" || isEarlier) {
			earliest = span
		}
	}
	return earliest.ID
}

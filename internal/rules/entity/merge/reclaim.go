package merge

import "github.com/tracefold/tracefold/internal/base/row"

// A backup can catch a row of ours without its summary. Beside Langfuse, that row looks like one that Langfuse has
// written, so it is adopted or taken as an edit. When a recovery then brings an event that had arrived before the row
// was written, the row is reclaimed: it no longer outranks any event. What only people change stays as they left it.

// Reclaim is called before Apply, with the arrival of events that a recovery brings after a restore.
func (t *Trace) Reclaim(arrival row.Time) {
	public := t.public
	if isEmpty := t.reclaim(t.editable(), arrival); isEmpty {
		*t = Trace{bookmarked: t.bookmarked, tags: t.tags}
	}
	t.public = public
}

// Reclaim works like Trace.Reclaim.
func (o *Observation) Reclaim(arrival row.Time) {
	if isEmpty := o.reclaim(o.editable(), arrival); isEmpty {
		*o = Observation{}
	}
}

// Reclaim works like Trace.Reclaim. A score that has an author is that person's, and is never reclaimed.
func (s *Score) Reclaim(arrival row.Time) {
	if s.author != nil {
		return
	}
	if isEmpty := s.reclaim(s.editable(), arrival); isEmpty {
		*s = Score{}
	}
}

// reclaim reports whether the state has nothing but a reclaimed row, so that it can start over.
func (state *entity) reclaim(all editableState, arrival row.Time) (isEmpty bool) {
	// A row holds its times in milliseconds.
	arrival = arrival.Floor(row.Millisecond)
	for _, cell := range all.cells {
		forgetEditSince(cell.stampField(), arrival)
	}
	for _, n := range all.metadata.top.nodes {
		forgetEditSince(&n.merged, arrival)
		forgetEditSince(&n.replaced, arrival)
	}

	// Only the first event of an adopted row shows that the recovery brings all of its events.
	if state.earliest != baseTime || arrival > state.createdAt {
		return false
	}
	lastEvent := state.sender.setBy
	if lastEvent == nil || lastEvent.isBase() {
		return true
	}
	state.earliest = lastEvent.Time
	for _, cell := range all.immutable {
		if field := cell.stampField(); (*field).isBase() {
			*field = nil
		}
	}
	return false
}

func forgetEditSince(field **stamp, since row.Time) {
	if marked := *field; marked != nil && marked.Edited >= since {
		unmarked := *marked
		unmarked.Edited = 0
		*field = &unmarked
	}
}

package entity

import "github.com/tracefold/tracefold/internal/base/row"

// Found is a live row that a search by id has found. Langfuse may have written it, or a backup may have caught it
// without its summary.
type Found struct {
	Position
	Version row.Time
	Bytes   uint64
}

// CreatedAt returns the start that a create event in the input gives an observation, if there is such an event.
func (in Input) CreatedAt() (row.Time, bool) {
	for i := range in.events {
		if event := &in.events[i]; event.Observation != nil && !event.Update {
			return dateOf(event), true
		}
	}
	return 0, false
}

// takeFound has the next write outrank the rows, and clear their sort keys.
//
// Beside Langfuse, the newest row of an entity that has had no event is its base, so the next Fold reads that row. The
// version stays zero, which no row has, so that the row is taken as it stands.
func (m *merged[R]) takeFound(rows []Found) {
	if m.editable && m.Newest == 0 {
		m.Live = true
		m.Position = rows[0].Position
		m.Bytes = int(rows[0].Bytes)
		m.merge = nil
	}
	for _, found := range rows {
		m.versionFloor = max(m.versionFloor, found.Version)
		if !m.Live || found.Position != m.Position {
			m.FormerPositions = formerKeys(m.FormerPositions, found.Position, m.Position)
		}
	}
}

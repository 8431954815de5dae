package entity

import "github.com/tracefold/tracefold/internal/base/row"

// Found is a row that has no summary, usually because Langfuse has written it.
type Found struct {
	Position
	Bytes uint64 `col:"bytes"`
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

// pointAt has the next Fold read a row that Langfuse has written. The version stays zero, which no row has, so that the
// row is taken as it stands.
func (m *merged[R]) pointAt(found Found) {
	m.Live = true
	m.Position = found.Position
	m.Bytes = int(found.Bytes)
	m.merge = nil
}

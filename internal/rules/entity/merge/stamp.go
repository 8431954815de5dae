// Package merge folds the batch API's events into rows.
//
// A row depends only on the set of its events: Apply is idempotent and commutative. To that end every event has a
// stamp, which gives its position in one total order, and every column is held in a cell with the stamp of the event
// that set it. A cell that another program has edited also remembers when, and takes no event that arrived before.
//
// An event that comes again writes its own cells again. That mends a state whose values were restored from a row of
// another version than its summary.
//
// Trace, Observation and Score have the same methods, and their zero values are empty. They copy what they keep, so
// they hold on to no payload, summary or row. None is safe for concurrent use, not even to read.
package merge

import (
	"cmp"
	"math"

	"github.com/cespare/xxhash/v2"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/batch"
)

// Origin describes the request that brought some events.
type Origin struct {
	// Arrival is when the API received the request.
	Arrival     row.Time
	Attribution row.Attribution
	// PublicOnly says that the request had a public key alone.
	PublicOnly bool
}

// stamp is an event's position in the order. Its fields are compared in turn. A stamp never changes, so cells share it.
// A nil stamp means that nothing has been written.
type stamp struct {
	Time     row.Time `col:"time"`
	Update   bool     `col:"update"`
	Arrival  row.Time `col:"arrival"`
	Position int      `col:"position"`
	// Hash settles a tie between requests that two API processes received in the same microsecond.
	Hash int64 `col:"hash"`
	// Edited is when the column was last edited, or 0. It does not affect the order. See unlessEdited.
	Edited row.Time `col:"edited"`
}

// baseTime is the time of an adopted row, which comes before every event.
const baseTime row.Time = math.MinInt64

func stampOf(e *batch.Event, position int, from *Origin) *stamp {
	sender := &from.Attribution
	var hash uint64
	for _, value := range [...]string{e.Source, sender.APIKey, sender.SDKName, sender.SDKVersion} {
		hash = hash*31 + xxhash.Sum64String(value)
	}
	return &stamp{Time: e.Time, Update: e.Update, Arrival: from.Arrival, Position: position, Hash: int64(hash)}
}

// compare orders stamps, with nil first.
func (s *stamp) compare(other *stamp) int {
	switch {
	case s == other:
		return 0
	case s == nil:
		return -1
	case other == nil:
		return 1
	}
	return cmp.Or(
		cmp.Compare(s.Time, other.Time),
		cmp.Compare(bit(s.Update), bit(other.Update)),
		cmp.Compare(s.Arrival, other.Arrival),
		cmp.Compare(s.Position, other.Position),
		cmp.Compare(s.Hash, other.Hash),
	)
}

func (s *stamp) after(other *stamp) bool { return s.compare(other) > 0 }

// isEarliest reports whether s comes no later than the earliest write so far, which is nil if there has been none.
func (s *stamp) isEarliest(first *stamp) bool { return first == nil || !s.after(first) }

// isBase reports whether s is the stamp of a value that was taken from a row, and not from an event.
func (s *stamp) isBase() bool { return s != nil && s.Time == baseTime }

// overwrite returns the stamp that the event s leaves in a cell whose stamp is last. It returns nil if the cell keeps
// its value, because a later event has set it or a person has edited it.
func (s *stamp) overwrite(last *stamp) *stamp {
	if last.after(s) {
		return nil
	}
	return s.unlessEdited(last)
}

// unlessEdited returns the stamp that the event s leaves in a cell whose stamp is last, or nil if the cell has been
// edited since the event arrived. The new stamp keeps the time of the edit, because earlier events may yet be replayed.
func (s *stamp) unlessEdited(last *stamp) *stamp {
	if last == nil || last.Edited == 0 {
		return s
	}
	if s.Arrival <= last.Edited {
		return nil
	}
	marked := *s
	marked.Edited = last.Edited
	return &marked
}

// afterEdit returns the stamp that a cell with the stamp s has after an edit, and whether the edit replaces the cell's
// value. The cell keeps its value if the edit has the same value, or if the cell was set after the edit.
func (s *stamp) afterEdit(editedAt row.Time, sameValue bool) (next *stamp, replaces bool) {
	if s == nil {
		return &stamp{Time: baseTime, Edited: editedAt}, true
	}
	lastEdit := max(s.Edited, editedAt)
	setLater := max(s.Arrival, s.Edited) > editedAt
	if editedAt > 0 && (sameValue || setLater) {
		kept := *s
		kept.Edited = lastEdit
		return &kept, false
	}
	return &stamp{Time: baseTime, Edited: lastEdit}, true
}

func bit(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

// Package merge folds the batch API's events into rows.
//
// A row depends only on the set of its events: Apply is idempotent and commutative. To that end every event has a
// place in one total order, and every column remembers the place of the event that set it. A column that another
// program has edited also remembers when, and takes no event that arrived before.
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

// stamp is an event's place in the order. Its fields compare in turn. It never changes, so columns share one.
// A nil stamp means that nothing has been written.
type stamp struct {
	Time     row.Time `col:"time"`
	Update   bool     `col:"update"`
	Arrival  row.Time `col:"arrival"`
	Position int      `col:"position"`
	// Hash settles a tie between requests that two API processes received in the same microsecond.
	Hash int64 `col:"hash"`
	// Edited is when the column was last edited, or 0. It is no part of the order: see despite.
	Edited row.Time `col:"edited"`
}

// baseTime is the time of an adopted row, which comes before every event.
const baseTime row.Time = math.MinInt64

func stampOf(e *batch.Event, position int, from *Origin) *stamp {
	var hash uint64
	for _, part := range [...]string{e.Source, from.Attribution.APIKey, from.Attribution.SDKName, from.Attribution.SDKVersion} {
		hash = hash*31 + xxhash.Sum64String(part)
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

// precedes reports whether s is the first to write, given the stamp of the first so far.
func (s *stamp) precedes(first *stamp) bool { return first == nil || first.after(s) }

func bit(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

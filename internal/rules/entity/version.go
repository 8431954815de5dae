package entity

import (
	"slices"

	"github.com/tracefold/tracefold/internal/base/row"
)

// A row's version is its event_ts. No consumer's clock has a part in it, so a repeat gets the same version.
//
//   - New content gets the newest arrival among the events, or 2 ms above the last version if that is more.
//   - After a restore, a recovered row outranks all that the backup may hold. See avro.Pointer.RestoredAt.
//   - A tombstone takes the millisecond below the version that has left its sort key.
//   - A change of trace fields alone takes the microseconds above the version.

// MaxRevision is the most microseconds that changes of trace fields add to a version. That keeps them below the next
// tombstone. Past it, the later insert wins.
const MaxRevision = 999

// maxFormerKeys is how many of its former sort keys an entity remembers.
const maxFormerKeys = 4

func nextVersion(last, arrival row.Time) row.Time {
	return max(arrival.Floor(row.Millisecond), last.Floor(row.Millisecond)+2*row.Millisecond)
}

func nextRevision(last row.Time) row.Time {
	return min(last+1, last.Floor(row.Millisecond)+MaxRevision)
}

// formerKeys returns the sort keys that an entity has left, once it has moved from one key to another. Every write
// clears all of them again, because the write that first cleared one may have become a dead letter.
func formerKeys[K comparable](former []K, from, to K) []K {
	former = slices.DeleteFunc(slices.Clone(former), func(key K) bool { return key == from || key == to })
	if from != to {
		former = append(former, from)
	}
	return former[max(len(former)-maxFormerKeys, 0):]
}

// tombstoneStamps returns the stamps of the row that clears a sort key which the given version has left.
func tombstoneStamps(version row.Time) row.Stamps {
	at := version - row.Millisecond
	return row.Stamps{CreatedAt: at, UpdatedAt: at, EventTS: at, IsDeleted: 1}
}

// Tombstone returns the row that clears a sort key of events_full which the given version of a span has left.
func Tombstone(key row.SpanKey, version row.Time) *row.Event {
	return &row.Event{
		ProjectID: key.ProjectID,
		TraceID:   key.TraceID,
		SpanID:    key.SpanID,
		StartTime: key.StartTime,
		Stamps:    tombstoneStamps(version),
	}
}

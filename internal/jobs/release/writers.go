package release

import (
	"time"

	"github.com/tracefold/tracefold/internal/client/kafka"
)

// stalledAfter is how long a writer may commit nothing before no more is released for its table. It is less than the
// processors' patience, so that they do not hold a pointer again that has just been released.
const stalledAfter = 10 * time.Second

// writers follows the writers' commits, to tell which tables are being written.
type writers struct {
	partitions map[writerPartition]writerProgress
}

type writerPartition struct {
	table     string
	partition int32
}

type writerProgress struct {
	committed int64
	// movedAt is when the writer was last seen to have committed, or to have nothing to do. seenAt is the last look.
	movedAt, seenAt time.Time
}

// observe reports whether the writers of a table work on all partitions.
func (w *writers) observe(table string, positions map[int32]kafka.Position, now time.Time) (works bool) {
	if w.partitions == nil {
		w.partitions = map[writerPartition]writerProgress{}
	}
	works = true
	for partition, at := range positions {
		key := writerPartition{table, partition}
		last := w.partitions[key]
		// A commit since a look that is long past says nothing of the present.
		hasMoved := at.Committed != last.committed && now.Sub(last.seenAt) < stalledAfter
		if at.Committed == at.End || hasMoved {
			last.movedAt = now
		}
		w.partitions[key] = writerProgress{committed: at.Committed, movedAt: last.movedAt, seenAt: now}
		works = works && now.Sub(last.movedAt) < stalledAfter
	}
	return works
}

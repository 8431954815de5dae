package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Commit is what a group has committed for one partition.
type Commit struct {
	// Offset is that of the next record to handle.
	Offset   int64
	Metadata string
}

// Commits returns a stage's commits in its main lane, by partition. A partition without one is absent.
func Commits(ctx context.Context, admin *kadm.Client, stage Stage) (map[int32]Commit, error) {
	fetched, err := admin.FetchOffsets(ctx, stage.Group)
	if err == nil {
		err = fetched.Error()
	}
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("fetch the offsets of %s: %w", stage.Group, err)
	}
	commits := map[int32]Commit{}
	for partition, commit := range fetched[stage.Topic] {
		if commit.At >= 0 {
			commits[partition] = Commit{commit.At, commit.Metadata}
		}
	}
	return commits, nil
}

// Offsets flattens the answer of one of kadm's List…Offsets calls for a single topic.
func Offsets(listed kadm.ListedOffsets, err error) (map[int32]int64, error) {
	if err == nil {
		err = listed.Error()
	}
	if err != nil {
		return nil, fmt.Errorf("list offsets: %w", err)
	}
	offsets := map[int32]int64{}
	listed.Each(func(o kadm.ListedOffset) { offsets[o.Partition] = o.Offset })
	return offsets, nil
}

// Bounds returns where each partition of a topic starts and ends. It asks for the starts first, so that none is past
// its end.
func Bounds(ctx context.Context, admin *kadm.Client, topic string) (starts, ends map[int32]int64, err error) {
	starts, err = Offsets(admin.ListStartOffsets(ctx, topic))
	if err != nil {
		return nil, nil, err
	}
	ends, err = Offsets(admin.ListEndOffsets(ctx, topic))
	return starts, ends, err
}

// Position is how far a stage has come in one partition: Start <= Committed <= End.
type Position struct {
	Start, Committed, End int64
	// Waiting is zero unless the stage lets the record at Committed wait.
	Waiting Waiting
}

// Untaken returns the offset from which on the stage has neither finished a record nor chosen to let it wait.
func (p Position) Untaken() int64 { return min(max(p.Committed, p.Waiting.Next), p.End) }

// Unfinished counts the records that the stage has yet to finish.
func (p Position) Unfinished() int64 { return p.End - p.Untaken() + p.Waiting.Records }

// Positions returns a stage's position in each partition of its topic.
func Positions(ctx context.Context, admin *kadm.Client, stage Stage) (map[int32]Position, error) {
	commits, err := Commits(ctx, admin, stage)
	if err != nil {
		return nil, err
	}
	starts, ends, err := Bounds(ctx, admin, stage.Topic)
	if err != nil {
		return nil, err
	}
	positions := map[int32]Position{}
	for partition, end := range ends {
		start := starts[partition]
		at := Position{Start: start, Committed: min(max(commits[partition].Offset, start), end), End: end}
		if at.Committed == commits[partition].Offset {
			at.Waiting = commits[partition].Waiting()
		}
		positions[partition] = at
	}
	return positions, nil
}

// Oldest returns the earliest timestamp among the records at the given offsets, or the zero time.
func (c *Cluster) Oldest(ctx context.Context, topic string, offsets map[int32]int64) (oldest time.Time, err error) {
	ranges := map[int32]Range{}
	for partition, offset := range offsets {
		ranges[partition] = Range{offset, offset + 1}
	}
	// A broker answers with a whole batch even when that is more than was asked for.
	err = c.Scan(ctx, topic, ranges, func(records []*kgo.Record) error {
		if oldest.IsZero() || records[0].Timestamp.Before(oldest) {
			oldest = records[0].Timestamp
		}
		return nil
	}, kgo.FetchMaxPartitionBytes(1))
	return oldest, err
}

// Lag is what a stage has yet to finish.
type Lag struct {
	// Records includes Waiting, which counts the records that the stage lets wait on purpose.
	Records, Waiting int64
	// Oldest is when the earliest of those records was produced. A record that waits on purpose counts only from the
	// end of its wait.
	Oldest time.Time
}

// Age is how long the oldest record has waited.
func (l Lag) Age() time.Duration {
	if l.Oldest.IsZero() {
		return 0
	}
	return max(time.Since(l.Oldest), 0)
}

// Plus returns the two lags taken together.
func (l Lag) Plus(other Lag) Lag {
	if l.Oldest.IsZero() || (!other.Oldest.IsZero() && other.Oldest.Before(l.Oldest)) {
		l.Oldest = other.Oldest
	}
	l.Records += other.Records
	l.Waiting += other.Waiting
	return l
}

// Lag measures the lag of a stage, in all its lanes.
func (c *Cluster) Lag(ctx context.Context, admin *kadm.Client, stage Stage) (total Lag, err error) {
	for _, lane := range stage.Lanes() {
		positions, err := Positions(ctx, admin, lane)
		if err != nil {
			return total, err
		}
		behind := map[int32]int64{}
		for partition, at := range positions {
			total = total.Plus(Lag{Records: at.Unfinished(), Waiting: at.Waiting.Records, Oldest: at.Waiting.Until})
			if at.Untaken() < at.End {
				behind[partition] = at.Untaken()
			}
		}
		oldest, err := c.Oldest(ctx, lane.Topic, behind)
		if err != nil {
			return total, err
		}
		total = total.Plus(Lag{Oldest: oldest})
	}
	return total, nil
}

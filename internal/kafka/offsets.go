package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Commit is a group's place in one partition.
type Commit struct {
	// Offset is that of the next record to handle.
	Offset   int64
	Metadata string
}

// Commits returns a stage's commits by partition. A partition without one is absent.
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

// Position is how far a stage has come in one partition: Start <= Committed <= End.
type Position struct{ Start, Committed, End int64 }

// Positions returns a stage's position in each partition of its topic.
func Positions(ctx context.Context, admin *kadm.Client, stage Stage) (map[int32]Position, error) {
	commits, err := Commits(ctx, admin, stage)
	if err != nil {
		return nil, err
	}
	starts, err := Offsets(admin.ListStartOffsets(ctx, stage.Topic))
	if err != nil {
		return nil, err
	}
	ends, err := Offsets(admin.ListEndOffsets(ctx, stage.Topic))
	if err != nil {
		return nil, err
	}
	positions := map[int32]Position{}
	for partition, end := range ends {
		start := starts[partition]
		positions[partition] = Position{start, min(max(commits[partition].Offset, start), end), end}
	}
	return positions, nil
}

// oldest returns the earliest timestamp among the records at the given offsets, each of which must exist or have
// been followed by one that does. With no offsets it returns the zero time.
func (c *Cluster) oldest(ctx context.Context, topic string, offsets map[int32]int64) (oldest time.Time, err error) {
	if len(offsets) == 0 {
		return oldest, nil
	}
	waiting := map[int32]kgo.Offset{}
	for partition, offset := range offsets {
		waiting[partition] = kgo.NewOffset().At(offset)
	}
	// A broker answers with a whole batch even when that is more than was asked for.
	client, err := c.Client(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: maps.Clone(waiting)}),
		kgo.FetchMaxPartitionBytes(1), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()))
	if err != nil {
		return oldest, err
	}
	defer client.Close()
	for len(waiting) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return oldest, fmt.Errorf("read partitions %v of %s: %w", slices.Sorted(maps.Keys(waiting)), topic, err)
		}
		fetches.EachRecord(func(record *kgo.Record) {
			if _, first := waiting[record.Partition]; !first {
				return
			}
			delete(waiting, record.Partition)
			client.PauseFetchPartitions(map[string][]int32{topic: {record.Partition}})
			if oldest.IsZero() || record.Timestamp.Before(oldest) {
				oldest = record.Timestamp
			}
		})
	}
	return oldest, nil
}

// Lag is what a stage has yet to commit.
type Lag struct {
	Records int64
	// Oldest is when the first of them was produced.
	Oldest time.Time
}

// Age is how long the oldest record has waited.
func (l Lag) Age() time.Duration {
	if l.Records == 0 {
		return 0
	}
	return max(time.Since(l.Oldest), 0)
}

// Lag measures the lag of a stage.
func (c *Cluster) Lag(ctx context.Context, admin *kadm.Client, stage Stage) (lag Lag, err error) {
	positions, err := Positions(ctx, admin, stage)
	if err != nil {
		return lag, err
	}
	behind := map[int32]int64{}
	for partition, at := range positions {
		if at.Committed < at.End {
			lag.Records += at.End - at.Committed
			behind[partition] = at.Committed
		}
	}
	lag.Oldest, err = c.oldest(ctx, stage.Topic, behind)
	return lag, err
}

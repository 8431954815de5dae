package kafka

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Range is the offsets of a partition from From up to, but without, To. To must not be past the partition's end.
type Range struct{ From, To int64 }

// Uncommitted returns what a stage has yet to read of each partition.
func Uncommitted(positions map[int32]Position) map[int32]Range {
	ranges := map[int32]Range{}
	for partition, at := range positions {
		ranges[partition] = Range{at.Committed, at.End}
	}
	return ranges
}

// Scan reads ranges of a topic outside any group. It calls each with consecutive records of one partition, and never
// with no records. Records that have been swept meanwhile are skipped.
func (c *Cluster) Scan(
	ctx context.Context, topic string, ranges map[int32]Range, each func([]*kgo.Record) error, options ...kgo.Opt,
) error {
	unfinished := map[int32]kgo.Offset{}
	for partition, r := range ranges {
		if r.From < r.To {
			unfinished[partition] = kgo.NewOffset().At(r.From)
		}
	}
	if len(unfinished) == 0 {
		return nil
	}
	options = append(options,
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: maps.Clone(unfinished)}),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchMaxWait(100*time.Millisecond),
	)
	client, err := c.Client(options...)
	if err != nil {
		return err
	}
	defer client.Close()
	for len(unfinished) > 0 && err == nil {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("read %s: %w", topic, err)
		}
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			if _, wanted := unfinished[p.Partition]; !wanted || len(p.Records) == 0 || err != nil {
				return
			}
			to := ranges[p.Partition].To
			if p.Records[len(p.Records)-1].Offset >= to-1 {
				delete(unfinished, p.Partition)
				client.PauseFetchPartitions(map[string][]int32{topic: {p.Partition}})
			}
			inRange := slices.DeleteFunc(p.Records, func(r *kgo.Record) bool { return r.Offset >= to })
			if len(inRange) > 0 {
				err = each(inRange)
			}
		})
	}
	return err
}

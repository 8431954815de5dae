package replay

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/kafka"
)

// margin covers how far a record's time may be from its pointer's arrival: the time that a request takes, and the
// difference between clocks.
const margin = 10 * time.Minute

// laneRanges holds a range of offsets for each partition of both lanes, by topic.
type laneRanges = map[string]map[int32]kafka.Range

// between returns the offsets that hold every pointer which arrived from from to to. A pointer may enter the overflow
// lane at any age, so there they reach to the end.
func (s Service) between(ctx context.Context, from, to time.Time) (laneRanges, error) {
	// Where no record is as late as the time asked for, the answer is the partition's end.
	after := func(topic string, at time.Time) (map[int32]int64, error) {
		return kafka.Offsets(s.admin().ListOffsetsAfterMilli(ctx, max(at.UnixMilli(), 0), topic))
	}
	found := laneRanges{}
	for _, topic := range []string{s.Kafka.Pointers(), s.Kafka.Overflow()} {
		starts, err := after(topic, from.Add(-margin))
		if err != nil {
			return nil, err
		}
		var ends map[int32]int64
		if topic == s.Kafka.Pointers() {
			ends, err = after(topic, to.Add(margin))
		} else {
			ends, err = kafka.Offsets(s.admin().ListEndOffsets(ctx, topic))
		}
		if err != nil {
			return nil, err
		}
		found[topic] = map[int32]kafka.Range{}
		for partition, start := range starts {
			if start < ends[partition] {
				found[topic][partition] = kafka.Range{From: start, To: ends[partition]}
			}
		}
	}
	return found, nil
}

func countRecords(offsets laneRanges) (records int64) {
	for _, ranges := range offsets {
		for _, r := range ranges {
			records += r.To - r.From
		}
	}
	return records
}

// pointerIn returns a zero pointer for a record that holds none, which the processor has dealt with in its time.
func pointerIn(record *kgo.Record) (p avro.Pointer, err error) {
	err = avro.Pointers.Decode(record.Value, &p)
	if errors.Is(err, avro.ErrCorrupt) {
		return avro.Pointer{}, nil
	}
	return p, err
}

// horizon returns the time before which pointers have been swept, or the zero time if none has. The sweeper cuts all
// partitions at one time, so the oldest record that is left shows it, whatever the retention is set to.
func (s Service) horizon(ctx context.Context) (oldest time.Time, err error) {
	for _, lane := range s.Kafka.Stage(kafka.Processor).Lanes() {
		positions, err := kafka.Positions(ctx, s.admin(), lane)
		if err != nil {
			return oldest, err
		}
		firsts := map[int32]kafka.Range{}
		for partition, at := range positions {
			if at.Start > 0 {
				firsts[partition] = kafka.Range{From: at.Start, To: min(at.Start+1, at.End)}
			}
		}
		err = s.Kafka.Scan(ctx, lane.Topic, firsts, func(records []*kgo.Record) error {
			if at := records[0].Timestamp.UTC(); oldest.IsZero() || at.Before(oldest) {
				oldest = at
			}
			return nil
		}, kgo.FetchMaxPartitionBytes(1))
		if err != nil {
			return oldest, err
		}
	}
	return oldest, nil
}

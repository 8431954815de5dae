package deadletter

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/kafka"
)

// A resolution is a record without a value. Its key names an origin, and the last of that origin's records that it
// closes. It always follows them, so no cut of the topic's start can open a letter again.
const resolutionFormat = "resolved %d %q %q %d %d %d"

// origin is what a letter is about. All open records with one origin are one letter.
type origin struct {
	stage, topic string
	partition    int32
	offset       int64
	item         int
}

func (o origin) resolution(through int64) []byte {
	return fmt.Appendf(nil, resolutionFormat, through, o.stage, o.topic, o.partition, o.offset, o.item)
}

// part is one record of a letter.
type part struct {
	offset int64
	// content is nil in a ledger that only counts.
	*content
}

type content struct {
	avro.DeadLetter
	at      time.Time
	headers []kgo.RecordHeader
}

// ledger is the state of the dead-letter topic from start up to next.
type ledger struct {
	countOnly   bool
	start, next int64
	open        map[origin][]part
	// resolved are the closed records that the topic still holds.
	resolved []part
}

// read takes in what has happened to the topic since the last call.
func (l *ledger) read(ctx context.Context, cluster *kafka.Cluster, client *kgo.Client) error {
	admin, topic := kadm.NewClient(client), cluster.DeadLetters()
	starts, ends, err := kafka.Bounds(ctx, admin, topic)
	if err != nil {
		return err
	}
	if l.open == nil {
		l.open = map[origin][]part{}
	}
	if starts[0] > l.start {
		l.start, l.next = starts[0], max(l.next, starts[0])
		for o := range l.open {
			l.close(o, l.start-1)
		}
	}
	return cluster.Scan(ctx, topic, map[int32]kafka.Range{0: {From: l.next, To: ends[0]}}, func(records []*kgo.Record) error {
		for _, record := range records {
			if err := l.apply(record); err != nil {
				return err
			}
			l.next = record.Offset + 1
		}
		return nil
	})
}

func (l *ledger) apply(record *kgo.Record) error {
	var o origin
	if len(record.Value) == 0 {
		var through int64
		if _, err := fmt.Sscanf(string(record.Key), resolutionFormat, &through, &o.stage, &o.topic, &o.partition, &o.offset, &o.item); err == nil {
			l.close(o, through)
		}
		return nil
	}
	c := &content{at: record.Timestamp.UTC(), headers: record.Headers}
	if err := avro.DeadLetters.Decode(record.Value, &c.DeadLetter); errors.Is(err, avro.ErrUnknownSchema) {
		return fmt.Errorf("dead letter %d: %w", record.Offset, err)
	} else if err != nil {
		c.DeadLetter = avro.DeadLetter{Stage: unknownStage, Cause: err.Error(), Topic: record.Topic, Offset: record.Offset}
	}
	o = origin{strings.Clone(c.Stage), strings.Clone(c.Topic), c.Partition, c.Offset, c.Item}
	if l.countOnly {
		c = nil
	}
	l.open[o] = append(l.open[o], part{record.Offset, c})
	return nil
}

// unknownStage stands for whoever wrote something else than a letter to the topic.
const unknownStage = "unknown"

func (l *ledger) close(o origin, through int64) {
	parts := l.open[o]
	for len(parts) > 0 && parts[0].offset <= through {
		if !l.countOnly {
			l.resolved = append(l.resolved, parts[0])
		}
		parts = parts[1:]
	}
	if l.open[o] = parts; len(parts) == 0 {
		delete(l.open, o)
	}
}

// cut is the offset before which nothing is needed. The last record stays, because the embedded broker forgets the
// offsets of an empty partition.
func (l *ledger) cut() int64 {
	cut := l.next - 1
	for parts := range maps.Values(l.open) {
		cut = min(cut, parts[0].offset)
	}
	return cut
}

// entries returns the open letters, oldest first.
func (l *ledger) entries() []Entry {
	entries := make([]Entry, 0, len(l.open))
	for o, parts := range l.open {
		entries = append(entries, newEntry(o, parts))
	}
	slices.SortFunc(entries, func(a, b Entry) int { return int(a.ID - b.ID) })
	return entries
}

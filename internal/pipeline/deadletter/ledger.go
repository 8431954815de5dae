package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/kafka"
)

// A resolution is a record without a value, which closes a letter. Its key names the offset of the last record that
// it closes, and their origin. It always follows those records, so deleting the start of the topic cannot open a
// letter again.
const resolutionFormat = "resolved %d %q %q %d %d %d"

// unknownStage stands for whoever wrote something other than a letter to the topic.
const unknownStage = "unknown"

// origin is the item that a letter is about. All open records with one origin are one letter.
type origin struct {
	stage, topic string
	partition    int32
	offset       int64
	item         int
}

// resolution returns the key that closes the origin's records up to and including an offset.
func (o origin) resolution(through int64) []byte {
	return fmt.Appendf(nil, resolutionFormat, through, o.stage, o.topic, o.partition, o.offset, o.item)
}

func parseResolution(key []byte) (o origin, through int64, ok bool) {
	_, err := fmt.Sscanf(string(key), resolutionFormat, &through, &o.stage, &o.topic, &o.partition, &o.offset, &o.item)
	return o, through, err == nil
}

// letterRecord is one record of a letter.
type letterRecord struct {
	offset int64
	// content is nil in a ledger that only counts.
	*content
}

type content struct {
	avro.DeadLetter
	sentAt  time.Time
	headers []kgo.RecordHeader
}

// objects returns the keys of the objects that the record names.
func (c *content) objects() []string {
	keys := []string{c.Record}
	for _, source := range c.Sources {
		keys = append(keys, source.Object)
	}
	return keys
}

// ledger is the state of the dead-letter topic, from the offset start up to the offset next.
type ledger struct {
	countOnly   bool
	start, next int64
	open        map[origin][]letterRecord
	// resolved are the closed records that the topic still holds.
	resolved []letterRecord
}

// read takes in what has happened to the topic since the last call.
func (l *ledger) read(ctx context.Context, cluster *kafka.Cluster, client *kgo.Client) error {
	topic := cluster.DeadLetters()
	starts, ends, err := kafka.Bounds(ctx, kadm.NewClient(client), topic)
	if err != nil {
		return err
	}
	if l.open == nil {
		l.open = map[origin][]letterRecord{}
	}
	// The topic has one partition.
	if starts[0] > l.start {
		l.start = starts[0]
		l.next = max(l.next, l.start)
		for about := range l.open {
			l.close(about, l.start-1)
		}
	}
	unread := map[int32]kafka.Range{0: {From: l.next, To: ends[0]}}
	return cluster.Scan(ctx, topic, unread, func(records []*kgo.Record) error {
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
	if len(record.Value) == 0 {
		if about, through, ok := parseResolution(record.Key); ok {
			l.close(about, through)
		}
		return nil
	}
	var letter avro.DeadLetter
	err := avro.DeadLetters.Decode(record.Value, &letter)
	if errors.Is(err, avro.ErrUnknownSchema) {
		return fmt.Errorf("dead letter %d: %w", record.Offset, err)
	}
	if err != nil {
		letter = avro.DeadLetter{Stage: unknownStage, Cause: err.Error(), Topic: record.Topic, Offset: record.Offset}
	}
	// The texts are cloned so that a ledger which only counts does not keep the record in memory.
	about := origin{
		stage:     strings.Clone(letter.Stage),
		topic:     strings.Clone(letter.Topic),
		partition: letter.Partition,
		offset:    letter.Offset,
		item:      letter.Item,
	}
	added := letterRecord{offset: record.Offset}
	if !l.countOnly {
		added.content = &content{DeadLetter: letter, sentAt: record.Timestamp.UTC(), headers: record.Headers}
	}
	l.open[about] = append(l.open[about], added)
	return nil
}

// close closes the records of an origin up to and including an offset.
func (l *ledger) close(about origin, through int64) {
	records := l.open[about]
	for len(records) > 0 && records[0].offset <= through {
		if !l.countOnly {
			l.resolved = append(l.resolved, records[0])
		}
		records = records[1:]
	}
	if len(records) == 0 {
		delete(l.open, about)
	} else {
		l.open[about] = records
	}
}

// firstNeeded is the offset before which the topic's records can be deleted. The last record always stays, because
// the embedded broker forgets the offsets of an empty partition.
func (l *ledger) firstNeeded() int64 {
	first := l.next - 1
	for _, records := range l.open {
		first = min(first, records[0].offset)
	}
	return first
}

// entries returns the open letters, oldest first.
func (l *ledger) entries() []Entry {
	entries := make([]Entry, 0, len(l.open))
	for about, records := range l.open {
		entries = append(entries, newEntry(about, records))
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Compare(a.ID, b.ID) })
	return entries
}

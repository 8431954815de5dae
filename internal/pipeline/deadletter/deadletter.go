// Package deadletter sets aside what cannot be stored, so that the rest of its batch can be,
// and lets an operator see, replay and discard it.
package deadletter

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
)

const (
	// sourcesPerRecord keeps a letter within Kafka's limit. A letter with more sources takes several records.
	sourcesPerRecord = 200
	maxCauseBytes    = 2000
)

// A letter about a notice has no sources. These headers say which entity it concerns.
const (
	projectHeader = "project"
	kindHeader    = "kind"
	entityHeader  = "entity"
)

// Box takes one stage's dead letters.
type Box struct {
	stage   string
	names   kafka.Names
	store   raw.Store
	monitor *stage.Monitor
	sent    prometheus.Counter
}

// NewBox returns the box of the stage of that name.
func NewBox(name string, names kafka.Names, store raw.Store, monitor *stage.Monitor) *Box {
	sent := monitor.Metrics.NewCounter(prometheus.CounterOpts{
		Name: "tracefold_dead_letters_total",
		Help: "Rows and records that could not be stored and were set aside.",
	})
	return &Box{stage: name, names: names, store: store, monitor: monitor, sent: sent}
}

// Letter is what went wrong with a record, or with one item of it.
type Letter struct {
	Record *kgo.Record
	Item   int
	// Cause must not quote the events.
	Cause string
	// Sources point to the events behind the item. If there are none, the record itself is kept.
	Sources []avro.Pointer
}

// Decode calls decode with the record's value, and reports whether that succeeded. A record that cannot be decoded
// becomes a dead letter. A record of a newer release (avro.ErrUnknownSchema) does not: that error is returned, so
// that the stage waits for an upgrade.
func (b *Box) Decode(
	ctx context.Context, producer kafka.Producer, record *kgo.Record, decode func(value []byte) error,
) (ok bool, err error) {
	err = decode(record.Value)
	if err == nil {
		return true, nil
	}
	// decode may read from a store, so a failure during a shutdown says nothing about the record.
	if errors.Is(err, avro.ErrUnknownSchema) || ctx.Err() != nil {
		return false, err
	}
	return false, b.Send(ctx, producer, Letter{Record: record, Cause: err.Error()})
}

// Send returns once the letter and a copy of its events are durable. The copy outlives the raw objects.
func (b *Box) Send(ctx context.Context, producer kafka.Producer, letter Letter) error {
	stored := avro.DeadLetter{
		Stage:     b.stage,
		Cause:     strings.ToValidUTF8(letter.Cause[:min(len(letter.Cause), maxCauseBytes)], ""),
		Topic:     letter.Record.Topic,
		Partition: letter.Record.Partition,
		Offset:    letter.Record.Offset,
		Item:      letter.Item,
	}
	var values [][]byte
	err := b.monitor.Retry(ctx, "store a dead letter", func() (err error) {
		values, err = b.keepCopies(ctx, letter, stored)
		return err
	})
	if err != nil {
		return err
	}
	records := make([]*kgo.Record, len(values))
	for i, value := range values {
		records[i] = &kgo.Record{Topic: b.names.DeadLetters(), Headers: b.headers(letter.Record), Value: value}
	}
	if err := kafka.Send(producer, records...)(ctx); err != nil {
		return err
	}
	b.sent.Inc()
	b.monitor.Log.Error("set aside as a dead letter",
		"cause", stored.Cause, "topic", stored.Topic, "partition", stored.Partition, "offset", stored.Offset)
	return nil
}

// keepCopies stores copies of the letter's events, or else of its record. It returns the values of the letter's own
// records, which name those copies.
func (b *Box) keepCopies(ctx context.Context, letter Letter, stored avro.DeadLetter) (values [][]byte, err error) {
	if len(letter.Sources) == 0 {
		stored.Record = b.store.NewKey(raw.Dead, raw.NoProject, time.Now())
		values = append(values, avro.DeadLetters.Append(nil, &stored))
		return values, b.store.Objects.Put(ctx, stored.Record, letter.Record.Value)
	}
	for sources := range slices.Chunk(letter.Sources, sourcesPerRecord) {
		// A source that is gone keeps its pointer, and can be replayed if its object is restored.
		stored.Sources, _, err = copyEvents(ctx, b.store, raw.Dead, sources)
		if err != nil {
			return nil, err
		}
		values = append(values, avro.DeadLetters.Append(nil, &stored))
	}
	return values, nil
}

func (b *Box) headers(record *kgo.Record) []kgo.RecordHeader {
	var notice avro.Notice
	if record.Topic != b.names.Notices() || avro.Notices.Decode(record.Value, &notice) != nil {
		return nil
	}
	subject := subjectOf(&notice)
	return []kgo.RecordHeader{
		{Key: projectHeader, Value: []byte(subject.ProjectID)},
		{Key: kindHeader, Value: []byte(subject.Kind)},
		{Key: entityHeader, Value: []byte(subject.EntityID)},
	}
}

// Package deadletter sets aside what cannot be stored, so that the rest of its batch can be,
// and lets an operator see, replay and discard it.
package deadletter

import (
	"context"
	"errors"
	"fmt"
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

// The headers of a letter about a notice, which has no sources to say whose it is.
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
	count   prometheus.Counter
}

// NewBox returns the box of the stage of that name.
func NewBox(name string, names kafka.Names, store raw.Store, monitor *stage.Monitor) *Box {
	return &Box{name, names, store, monitor, monitor.Metrics.NewCounter(prometheus.CounterOpts{
		Name: "tracefold_dead_letters_total", Help: "Rows and records that could not be stored and were set aside.",
	})}
}

// Letter is what went wrong with a record, or with one item of it.
type Letter struct {
	Record *kgo.Record
	Item   int
	// Cause must not quote the events.
	Cause string
	// Sources lead to the events. With none, the record itself is kept.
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
func (b *Box) Send(ctx context.Context, client kafka.Producer, letter Letter) error {
	dead := avro.DeadLetter{
		Stage: b.stage, Cause: strings.ToValidUTF8(letter.Cause[:min(len(letter.Cause), maxCauseBytes)], ""),
		Topic: letter.Record.Topic, Partition: letter.Record.Partition, Offset: letter.Record.Offset, Item: letter.Item,
	}
	var records []*kgo.Record
	add := func() {
		records = append(records, &kgo.Record{Topic: b.names.DeadLetters(), Headers: b.headers(letter.Record), Value: avro.DeadLetters.Append(nil, &dead)})
	}
	err := b.monitor.Retry(ctx, "store a dead letter", func() (err error) {
		records = nil
		if len(letter.Sources) == 0 {
			dead.Record = b.store.NewKey(raw.Dead, "_", time.Now())
			add()
			return b.store.Objects.Put(ctx, dead.Record, letter.Record.Value)
		}
		for sources := range slices.Chunk(letter.Sources, sourcesPerRecord) {
			// A source that is gone keeps its pointer, and can be replayed if its object is restored.
			if dead.Sources, _, err = copyEvents(ctx, b.store, raw.Dead, sources); err != nil {
				return err
			}
			add()
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := kafka.Send(client, records...)(ctx); err != nil {
		return err
	}
	b.count.Inc()
	b.monitor.Log.Error("set aside as a dead letter", "cause", dead.Cause, "topic", dead.Topic, "partition", dead.Partition, "offset", dead.Offset)
	return nil
}

func (b *Box) headers(record *kgo.Record) []kgo.RecordHeader {
	var notice avro.Notice
	if record.Topic != b.names.Notices() || avro.Notices.Decode(record.Value, &notice) != nil {
		return nil
	}
	p := subjectOf(&notice)
	return []kgo.RecordHeader{
		{Key: projectHeader, Value: []byte(p.ProjectID)}, {Key: kindHeader, Value: []byte(p.Kind)}, {Key: entityHeader, Value: []byte(p.EntityID)},
	}
}

// copyEvents copies the events of one entity to a new object in an area, and returns pointers to the copy.
// A pointer whose events are gone is returned as it was.
func copyEvents(ctx context.Context, store raw.Store, area string, sources []avro.Pointer) (kept []avro.Pointer, gone []bool, err error) {
	kept, gone = slices.Clone(sources), make([]bool, len(sources))
	pointers := make([]*avro.Pointer, len(kept))
	for i := range kept {
		pointers[i] = &kept[i]
	}
	frames, err := store.Read(ctx, pointers)
	if err != nil {
		return nil, nil, err
	}
	copied := store.NewObject(area, kept[0].ProjectID, time.Now())
	var moved []*avro.Pointer
	for i, frame := range frames {
		if gone[i] = frame == nil && kept[i].Object != ""; frame != nil {
			kept[i].Object, kept[i].Offset = copied.Key, int64(len(copied.Data))
			copied.Data = append(copied.Data, frame...)
			moved = append(moved, &kept[i])
		}
	}
	if len(copied.Data) == 0 {
		return kept, gone, nil
	}
	if err := store.Put(ctx, copied, moved); err != nil {
		return nil, nil, fmt.Errorf("copy the source events: %w", err)
	}
	return kept, gone, nil
}

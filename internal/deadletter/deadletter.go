// Package deadletter sets aside what cannot be stored, so that the rest of its batch can be.
package deadletter

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/kafka"
	"github.com/tracefold/tracefold/internal/raw"
	"github.com/tracefold/tracefold/internal/stage"
)

const (
	// sourcesPerRecord keeps a letter within Kafka's limit. A letter with more sources takes several records.
	sourcesPerRecord = 200
	maxCauseBytes    = 2000
)

// Box takes one stage's dead letters.
type Box struct {
	stage   string
	topic   string
	store   raw.Store
	monitor *stage.Monitor
	count   prometheus.Counter
}

// NewBox returns the box of the stage of that name.
func NewBox(name string, names kafka.Names, store raw.Store, monitor *stage.Monitor) *Box {
	return &Box{name, names.DeadLetters(), store, monitor, monitor.Metrics.NewCounter(prometheus.CounterOpts{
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

// Send returns once the letter and a copy of its events are durable. The copy outlives the raw objects.
func (b *Box) Send(ctx context.Context, client *kgo.Client, letter Letter) error {
	dead := avro.DeadLetter{
		Stage: b.stage, Cause: strings.ToValidUTF8(letter.Cause[:min(len(letter.Cause), maxCauseBytes)], ""),
		Topic: letter.Record.Topic, Partition: letter.Record.Partition, Offset: letter.Record.Offset, Item: letter.Item,
	}
	var records []*kgo.Record
	add := func() {
		records = append(records, &kgo.Record{Topic: b.topic, Value: avro.DeadLetters.Append(nil, &dead)})
	}
	err := b.monitor.Retry(ctx, "store a dead letter", func() (err error) {
		records = nil
		if len(letter.Sources) == 0 {
			dead.Record = b.store.NewKey(raw.Dead, "_", time.Now())
			add()
			return b.store.Objects.Put(ctx, dead.Record, letter.Record.Value)
		}
		for sources := range slices.Chunk(letter.Sources, sourcesPerRecord) {
			if dead.Sources, err = b.keep(ctx, sources); err != nil {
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

// keep copies the events of one entity to an object of their own, and returns pointers to the copy.
func (b *Box) keep(ctx context.Context, sources []avro.Pointer) ([]avro.Pointer, error) {
	kept := slices.Clone(sources)
	pointers := make([]*avro.Pointer, len(kept))
	for i := range kept {
		pointers[i] = &kept[i]
	}
	frames, err := b.store.Read(ctx, pointers)
	if err != nil {
		return nil, err
	}
	copied := raw.Object{Key: b.store.NewKey(raw.Dead, kept[0].ProjectID, time.Now())}
	for i, frame := range frames {
		// A source that is gone keeps its pointer, and can be replayed if its object is restored.
		if frame != nil {
			kept[i].Object, kept[i].Offset = copied.Key, int64(len(copied.Data))
			copied.Data = append(copied.Data, frame...)
		}
	}
	if len(copied.Data) == 0 {
		return kept, nil
	}
	if err := b.store.Objects.Put(ctx, copied.Key, copied.Data); err != nil {
		return nil, fmt.Errorf("copy the source events: %w", err)
	}
	return kept, nil
}

// Package propagation keeps the events tables right. On a schedule it reads the writers' notices, copies the staged
// rows that they name into events_full with their traces' fields, and deletes the rows that have been superseded.
package propagation

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/deadletter"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// DefaultInterval lets an observation's create and update, and its trace, usually share one copy.
const DefaultInterval = 4 * time.Second

// batchSpans bounds the keys of one statement.
const batchSpans = 50_000

// Config is what propagation works with.
type Config struct {
	Kafka      *kafka.Cluster
	ClickHouse *clickhouse.Client
	Raw        raw.Store
	Monitor    *stage.Monitor
	Deletions  *deletion.Service
	Interval   time.Duration
	// SharedTables says that Langfuse has written rows, which have no summaries.
	SharedTables bool
}

// Propagator is one member of the propagation group.
type Propagator struct {
	Config
	dead                   *deadletter.Box
	copied, linked, pruned prometheus.Counter
}

// New registers the stage's metrics.
func New(config Config) *Propagator {
	return &Propagator{
		Config: config,
		dead:   deadletter.NewBox(kafka.Propagation, config.Kafka.Names, config.Raw, config.Monitor),
		copied: config.Monitor.Metrics.NewCounter(prometheus.CounterOpts{
			Name: "tracefold_propagation_rows_total", Help: "Rows that were copied from staging to events_full.",
		}),
		linked: config.Monitor.Metrics.NewCounter(prometheus.CounterOpts{
			Name: "tracefold_propagation_linked_total", Help: "Rows that were written again with the experiment columns of a dataset run item.",
		}),
		pruned: config.Monitor.Metrics.NewCounter(prometheus.CounterOpts{
			Name: "tracefold_propagation_pruned_total", Help: "Superseded rows that were deleted from the events tables.",
		}),
	}
}

// Run consumes until ctx ends, then finishes the batch in hand.
func (p *Propagator) Run(ctx context.Context) {
	stage.Loop{
		Cluster: p.Kafka, Stage: p.Kafka.Stage(kafka.Propagation), Monitor: p.Monitor,
		Tuning: stage.Tuning{Bytes: 16 << 20, Items: batchSpans, Interval: p.Interval},
		Weigh:  func(record *kgo.Record) stage.Weight { return stage.Weight{Bytes: len(record.Value), Items: 1} },
		Batching: func(t stage.Tuning) stage.Batching {
			return stage.Batching{Full: t.Full(), Linger: t.Interval, InFlight: t.Bytes}
		},
		NewHandler: func(_ context.Context, client *kgo.Client) (stage.Handler, error) {
			return (&run{p, client}).handle, nil
		},
	}.Run(ctx)
}

// run is one unbroken membership of the group.
type run struct {
	*Propagator
	client *kgo.Client
}

func (r *run) handle(ctx context.Context, batch []*stage.PartitionBatch) (stage.Pending, error) {
	w := newWork()
	for _, part := range batch {
		for _, record := range part.Records {
			var notice avro.Notice
			err := avro.Notices.Decode(record.Value, &notice)
			if err == nil {
				err = w.add(&notice, record)
			}
			if err != nil && !errors.Is(err, avro.ErrUnknownSchema) {
				err = r.dead.Send(ctx, r.client, deadletter.Letter{Record: record, Cause: err.Error()})
			}
			if err != nil {
				return stage.Pending{}, err
			}
		}
	}
	for _, step := range []struct {
		action string
		do     func(context.Context, *work) error
	}{
		{"look up traces", r.expand}, {"look for Langfuse's traces", r.adoptTraces}, {"write tombstones", r.retire}, {"propagate", r.copy},
		{"link experiments", r.link}, {"delete superseded rows", r.prune},
	} {
		if err := r.Monitor.Retry(ctx, step.action, func() error { return step.do(ctx, w) }); err != nil {
			return stage.Pending{}, err
		}
	}
	// Whoever has the partition now may have finished before us, and our rows may be stale. Let them check.
	return stage.Pending{Lost: func(ctx context.Context, _ *stage.PartitionBatch) error {
		var records []*kgo.Record
		var traces []deletion.Trace
		for place := range w.written {
			traces = append(traces, deletion.Trace{ProjectID: place.ProjectID, ID: place.ID})
			notice := avro.Notice{Action: avro.ActionRepeated, ProjectID: place.ProjectID, TraceID: place.ID, SpanID: place.Label, StartTime: place.Time}
			records = append(records, r.Kafka.NoticeRecord(&notice))
		}
		clear(w.written)
		if err := kafka.Send(r.client, records...)(ctx); err != nil {
			return err
		}
		// A deletion's last check has waited only for the new owner.
		return r.Monitor.Retry(ctx, "look up deletions", func() error { return r.Deletions.RequeueDeleted(ctx, traces) })
	}}, nil
}

func (r *run) retire(ctx context.Context, w *work) error {
	var tombstones []*row.Event
	for place, version := range w.retired {
		w.written[place] = true
		tombstones = append(tombstones, entity.Tombstone(&avro.Notice{
			ProjectID: place.ProjectID, TraceID: place.ID, SpanID: place.Label, StartTime: place.Time, Version: version,
		}))
	}
	switch err := clickhouse.Insert(ctx, r.ClickHouse, row.EventsFull, tombstones); {
	case err != nil && clickhouse.Classify(err) == clickhouse.Data:
		// A tombstone only hides a row until prune has deleted it, which prune does without one too.
		r.Monitor.Log.Warn("ClickHouse refuses tombstones, so FINAL shows old rows until they are deleted", "error", clickhouse.Redact(err))
	case err != nil:
		return fmt.Errorf("insert: %s", clickhouse.Redact(err))
	}
	return nil
}

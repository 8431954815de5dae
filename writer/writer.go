// Package writer inserts the rows of one row topic into ClickHouse in large blocks, and commits afterwards.
// It is the only code that inserts ingested rows.
package writer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/pipeline/deadletter"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/pipeline/fence"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
)

// DefaultFlush says when a writer inserts: at Bytes or Items rows, and otherwise at most once an Interval. An idle
// writer inserts at once. Under load that makes blocks of about 10,000 spans; smaller ones cost far more a row.
var DefaultFlush = stage.Tuning{Bytes: 24 << 20, Items: 100_000, Interval: 500 * time.Millisecond}

// Config is what a writer works with.
type Config struct {
	Table      string
	Kafka      *kafka.Cluster
	ClickHouse *clickhouse.Client
	Raw        raw.Store
	Monitor    *stage.Monitor
	Deletions  *deletion.Service
	Flush      stage.Tuning
}

// Writer is one member of a table's group.
type Writer struct {
	Config
	table          table
	dead           *deadletter.Box
	rows, fenced   prometheus.Counter
	insertDuration prometheus.Histogram
}

// New registers the writer's metrics.
func New(config Config) *Writer {
	metrics := config.Monitor.Metrics
	return &Writer{
		Config: config,
		table:  tables[config.Table],
		dead:   deadletter.NewBox(kafka.Writer(config.Table), config.Kafka.Names, config.Raw, config.Monitor),
		rows: metrics.NewCounter(prometheus.CounterOpts{
			Name: "tracefold_writer_rows_total", Help: "Rows that were inserted into the writer's table.",
		}),
		fenced: metrics.NewCounter(prometheus.CounterOpts{
			Name: "tracefold_writer_fenced_total", Help: "Records that were dropped because their processor had lost its partition.",
		}),
		insertDuration: metrics.NewHistogram(prometheus.HistogramOpts{
			Name: "tracefold_writer_flush_seconds", Help: "Time from the start of a flush until all of it is stored.",
		}),
	}
}

// Run consumes until ctx ends, then finishes the inserts that it has begun.
func (w *Writer) Run(ctx context.Context) {
	stage.Loop{
		Cluster: w.Kafka, Stage: w.Kafka.Stage(kafka.Writer(w.Table)), Monitor: w.Monitor,
		Tuning: w.Flush, Weigh: weigh,
		// A second insert runs beside the first only when it is full, so blocks grow with the load.
		Batching: func(t stage.Tuning) stage.Batching {
			return stage.Batching{Full: t.Full(), Linger: min(10*time.Millisecond, t.Interval), Pace: t.Interval, Patient: true, InFlight: 2 * t.Bytes}
		},
		NewHandler: func(_ context.Context, client *kgo.Client) (stage.Handler, error) {
			return (&run{Writer: w, client: client, fences: map[*stage.Claim]*fence.Fence{}}).handle, nil
		},
	}.Run(ctx)
}

// weigh counts a change's writes, and one that travels by reference at its real size.
func weigh(record *kgo.Record) stage.Weight {
	var change avro.ChangeHeader
	_ = avro.ChangeHeaders.Decode(record.Value, &change)
	return stage.Weight{Bytes: len(record.Value) + int(min(max(change.Size, 0), 1<<30)), Items: max(len(change.Writes), 1)}
}

// run is the state of one unbroken membership of the group.
type run struct {
	*Writer
	client *kgo.Client
	fences map[*stage.Claim]*fence.Fence
}

// item is one write, with where it came from.
type item struct {
	*avro.Write
	part    *stage.PartitionBatch
	record  *kgo.Record
	index   int
	origins []avro.Pointer
	// decoded is the row and tombstones in the table's own type.
	decoded  any
	stagedAt row.Time
	// repeated says that the row may be in the table twice. refused says that it is deleted, or became a dead letter.
	repeated, refused bool
}

func (it *item) origin() *avro.Pointer {
	if len(it.origins) == 0 {
		return nil
	}
	return &it.origins[0]
}

func (r *run) handle(ctx context.Context, batch []*stage.PartitionBatch) (stage.Pending, error) {
	var items []*item
	for _, part := range batch {
		gate := r.fences[part.Claim]
		if gate == nil {
			maps.DeleteFunc(r.fences, func(old *stage.Claim, _ *fence.Fence) bool { return old.Partition == part.Partition })
			gate = new(fence.Parse(part.Began.Metadata))
			r.fences[part.Claim] = gate
		}
		for _, record := range part.Records {
			admitted, err := r.admit(ctx, part, record, gate)
			if err != nil {
				return stage.Pending{}, err
			}
			items = append(items, admitted...)
		}
		part.Commit = gate.String()
	}
	stored := make(chan error, 1)
	go func() {
		defer prometheus.NewTimer(r.insertDuration).ObserveDuration()
		stored <- r.store(ctx, items)
	}()
	return stage.Pending{
		// Notices go out in the order of the batches, so none is acted on before an earlier row is stored.
		Wait: func(ctx context.Context) error {
			if err := <-stored; err != nil {
				return err
			}
			return r.announce(ctx, items, r.afterStoring)
		},
		Lost: func(ctx context.Context, part *stage.PartitionBatch) error {
			lost := slices.DeleteFunc(slices.Clone(items), func(it *item) bool { return it.part != part })
			if err := r.announce(ctx, lost, r.afterLosing); err != nil {
				return err
			}
			// A deletion's last check has waited only for the new owner. Checking again requeues what we stored late.
			return r.Monitor.Retry(ctx, "look up deletions", func() error { return r.dropDeleted(ctx, lost) })
		},
	}, nil
}

// admit returns the writes of a record, unless it is fenced off or cannot be read.
func (r *run) admit(ctx context.Context, part *stage.PartitionBatch, record *kgo.Record, gate *fence.Fence) ([]*item, error) {
	var change avro.Change
	err := avro.Changes.Decode(record.Value, &change)
	if err == nil && !gate.Admit(&change) {
		r.fenced.Inc()
		return nil, nil
	}
	if err == nil && change.Object != "" {
		change, err = r.fetch(ctx, change.Object)
	}
	items := make([]*item, len(change.Writes))
	for i := 0; i < len(items) && err == nil; i++ {
		items[i] = &item{
			Write: &change.Writes[i], part: part, record: record, index: i, origins: change.Origins,
			repeated: record.Offset < part.Backlog,
		}
		items[i].decoded, err = r.table.decode(items[i].Write)
	}
	if err == nil || errors.Is(err, avro.ErrUnknownSchema) || ctx.Err() != nil {
		return items, err
	}
	return nil, r.dead.Send(ctx, r.client, deadletter.Letter{Record: record, Cause: err.Error()})
}

// fetch reads a change that travelled by reference.
func (r *run) fetch(ctx context.Context, key string) (change avro.Change, err error) {
	var data []byte
	var gone error
	err = r.Monitor.Retry(ctx, "read a large row", func() (err error) {
		if data, err = r.Raw.Objects.Get(ctx, key, 0, -1); errors.Is(err, objstore.ErrNotFound) || errors.Is(err, objstore.ErrInvalidKey) {
			gone, err = fmt.Errorf("read %s: %w", key, err), nil
		}
		return err
	})
	if err = errors.Join(err, gone); err == nil {
		err = avro.Changes.Decode(data, &change)
	}
	return change, err
}

// announce sends the notices that each item calls for.
func (r *run) announce(ctx context.Context, items []*item, noticesOf func(*item) []avro.Notice) error {
	var records []*kgo.Record
	for _, it := range items {
		for _, n := range noticesOf(it) {
			n.StagedAt = it.stagedAt
			records = append(records, r.Kafka.NoticeRecord(&n))
		}
	}
	return kafka.Send(r.client, records...)(ctx)
}

// afterStoring returns an item's own notices, and those that clean up if it may have been inserted twice.
func (r *run) afterStoring(it *item) (notices []avro.Notice) {
	if !it.refused && !it.part.Ended() {
		notices = it.Notices
	}
	if it.repeated {
		notices = append(notices, r.table.repeats(it)...)
	}
	return notices
}

// afterLosing has every place checked that the item wrote to or asked for a copy at. The next owner handles the item
// too, and may have moved the span and cleaned up before we were done.
func (r *run) afterLosing(it *item) []avro.Notice {
	notices := r.table.repeats(it)
	for _, n := range it.Notices {
		if n.Action == avro.ActionCopy {
			n.Action = avro.ActionRepeated
			notices = append(notices, n)
		}
	}
	return notices
}

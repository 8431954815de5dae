// Package propagation keeps the events tables right. On a schedule it reads the writers' notices, copies the staged
// rows that they name into events_full with their traces' fields, gives the spans of dataset run items their
// experiment columns, and deletes the rows that have been superseded.
//
// Every step decides from what is stored, so a batch can be handled any number of times.
package propagation

import (
	"context"
	"errors"
	"maps"
	"slices"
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
)

// DefaultInterval is long enough that an observation's create, its update and its trace usually share one copy.
const DefaultInterval = 4 * time.Second

// maxStatementKeys bounds the keys of one statement. It is high because a delete scans its projects' minutes, however
// few rows it names.
const maxStatementKeys = 50_000

// maxBatchNotices bounds a batch. It is high because larger copies leave events_full fewer parts to merge.
const maxBatchNotices = 100_000

// Config is what propagation works with.
type Config struct {
	// Kafka is connected to only by Run. A handler uses just its names.
	Kafka     *kafka.Cluster
	Store     Store
	Raw       raw.Store
	Monitor   *stage.Monitor
	Deletions Deletions
	Interval  time.Duration
	// SharedTables says that Langfuse has written rows too. Its rows have no summaries.
	SharedTables bool
	// RefreshPage, unless it is 0, takes the place of defaultRefreshPage.
	RefreshPage int
}

// Propagator is one member of the propagation group.
type Propagator struct {
	Config
	deadLetters                        *deadletter.Box
	copiedRows, linkedRows, prunedRows prometheus.Counter
}

// New registers the stage's metrics.
func New(config Config) *Propagator {
	metrics := config.Monitor.Metrics
	return &Propagator{
		Config:      config,
		deadLetters: deadletter.NewBox(kafka.Propagation, config.Kafka.Names, config.Raw, config.Monitor),
		copiedRows: metrics.NewCounter(prometheus.CounterOpts{
			Name: "tracefold_propagation_rows_total",
			Help: "Rows that were copied from staging to events_full.",
		}),
		linkedRows: metrics.NewCounter(prometheus.CounterOpts{
			Name: "tracefold_propagation_linked_total",
			Help: "Rows that were written again with the experiment columns of a dataset run item.",
		}),
		prunedRows: metrics.NewCounter(prometheus.CounterOpts{
			Name: "tracefold_propagation_pruned_total",
			Help: "Superseded rows that were deleted from the events tables.",
		}),
	}
}

// Run consumes until ctx ends, then finishes the batch in hand.
func (p *Propagator) Run(ctx context.Context) {
	stage.Loop{
		Cluster:  p.Kafka,
		Stage:    p.Kafka.Stage(kafka.Propagation),
		Monitor:  p.Monitor,
		Tuning:   stage.Tuning{Bytes: 16 << 20, Items: maxBatchNotices, Interval: p.Interval},
		Weigh:    weigh,
		Batching: batching,
		NewHandler: func(_ context.Context, client *kgo.Client) (stage.Handler, error) {
			return p.NewHandler(client), nil
		},
	}.Run(ctx)
}

// batching lets copies wait for the whole interval. When about a thousand notices or more come each second, it gathers
// them for up to three intervals, because events_full merges small parts again and again.
//
// Readers see a superseded row until it is deleted, so a batch that only deletes waits just for the other notices of
// the same insert, and is taken at most twice in an interval.
func batching(tuning stage.Tuning) stage.Batching {
	return stage.Batching{
		Full:         tuning.Full(),
		MinLinger:    tuning.Interval,
		LingerPerMiB: 2 * tuning.Interval,
		MaxLinger:    3 * tuning.Interval,
		Pause:        tuning.Interval / 2,
		UrgentLinger: tuning.Interval / 40,
		Pace:         tuning.Interval / 2,
		InFlight:     tuning.Bytes,
	}
}

func weigh(record *kgo.Record) stage.Weight {
	weight := stage.Weight{Bytes: len(record.Value), Items: 1}
	var notice avro.Notice
	_ = avro.Notices.Decode(record.Value, &notice) // The handler sets aside a record that cannot be decoded.
	if notice.Action == avro.ActionPrune {
		weight.Urgent = 1
	}
	return weight
}

// NewHandler returns the stage's handler. It sends notices and dead letters through producer.
func (p *Propagator) NewHandler(producer kafka.Producer) stage.Handler {
	return (&handler{Propagator: p, producer: producer}).handle
}

type handler struct {
	*Propagator
	producer kafka.Producer
	// refreshed has the spans that the last batch copied for a refresh. Losing it only costs a repeated copy.
	refreshed map[SpanID]row.Time
}

func (h *handler) handle(ctx context.Context, batch []*stage.PartitionBatch) (stage.Pending, error) {
	w := newWork(h.refreshed)
	for _, partition := range batch {
		for _, record := range partition.Records {
			_, err := h.deadLetters.Decode(ctx, h.producer, record, func([]byte) error { return w.add(record) })
			if err != nil {
				return stage.Pending{}, err
			}
		}
	}
	steps := []struct {
		action string
		run    func(context.Context, *work) error
	}{
		{"look up traces", h.lookUpTraces},
		{"look for Langfuse's traces", h.searchLangfuseTraces},
		{"write tombstones", h.writeTombstones},
		{"propagate", h.copySpans},
		{"link experiments", h.linkExperiments},
		{"delete superseded rows", h.prune},
		{"tell the feed", h.announce},
	}
	for _, step := range steps {
		if err := h.Monitor.Retry(ctx, step.action, func() error { return step.run(ctx, w) }); err != nil {
			return stage.Pending{}, err
		}
	}
	h.refreshed = w.refreshed
	if err := h.continueRefreshes(ctx, w); err != nil {
		return stage.Pending{}, err
	}
	return stage.Pending{
		Lost: func(ctx context.Context, _ *stage.PartitionBatch) error { return h.recheckWritten(ctx, w) },
	}, nil
}

// recheckWritten is for a batch whose partition we lost before the commit. The new owner may have finished first, so
// our rows may have landed after its cleanup. It asks the new owner to recheck each sort key that we wrote.
func (h *handler) recheckWritten(ctx context.Context, w *work) error {
	var records []*kgo.Record
	var traces []deletion.Trace
	for _, key := range slices.SortedFunc(maps.Keys(w.written), compareKeys) {
		notice := avro.SpanNotice(avro.ActionRepeated, key)
		records = append(records, h.Kafka.NoticeRecord(&notice))
		traces = append(traces, deletion.Trace{ProjectID: key.ProjectID, ID: key.TraceID})
	}
	// This covers all partitions of the batch, so a second lost one has nothing to add.
	clear(w.written)
	if err := kafka.Send(h.producer, records...)(ctx); err != nil {
		return err
	}
	// A deletion's last check has waited only for the new owner, so it may have missed our rows.
	return h.Monitor.Retry(ctx, "look up deletions", func() error { return h.Deletions.RequeueDeleted(ctx, traces) })
}

// setAside makes a dead letter of a notice that ClickHouse refuses to act on. The letter takes its topic and offset
// from the record that led to the work.
func (h *handler) setAside(ctx context.Context, record *kgo.Record, item int, notice avro.Notice, refusal error) error {
	kept := *record
	kept.Value = avro.Notices.Append(nil, &notice)
	return h.deadLetters.Send(ctx, h.producer, deadletter.Letter{Record: &kept, Item: item, Cause: refusal.Error()})
}

// classify returns the error of a write either as a refusal of the data or as a failure that a retry may overcome.
// Neither quotes a row.
func classify(err error) (refusal, failure error) {
	if err == nil {
		return nil, nil
	}
	redacted := errors.New(clickhouse.Redact(err))
	if clickhouse.Classify(err) == clickhouse.Data {
		return redacted, nil
	}
	return nil, redacted
}

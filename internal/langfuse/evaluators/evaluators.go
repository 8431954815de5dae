// Package evaluators queues the jobs from which Langfuse's evaluators start, once the rows that they read are stored.
// It is a stage of its own, so that an outage of Redis delays nothing else.
package evaluators

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/langfuse/bullmq"
	"github.com/tracefold/tracefold/internal/pipeline/deadletter"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
)

// ledger is the table of the notices that have been acted on.
const ledger = "tracefold_evaluated"

// Config is what the stage works with.
type Config struct {
	Kafka      *kafka.Cluster
	ClickHouse *clickhouse.Client
	Raw        raw.Store
	Monitor    *stage.Monitor
	// Without both Postgres and Queues, notices are passed over.
	Postgres *pgxpool.Pool
	Queues   *bullmq.Queues
}

// Stage is one member of the group.
type Stage struct {
	Config
	dead     *deadletter.Box
	jobs     *prometheus.CounterVec
	unusable prometheus.Counter
}

// New registers the stage's metrics.
func New(config Config) *Stage {
	return &Stage{
		Config: config, dead: deadletter.NewBox(kafka.Evaluators, config.Kafka.Names, config.Raw, config.Monitor),
		jobs: config.Monitor.Metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "tracefold_evaluators_jobs_total", Help: "Jobs that were handed to Langfuse's queues.",
		}, []string{"queue"}),
		unusable: config.Monitor.Metrics.NewCounter(prometheus.CounterOpts{
			Name: "tracefold_evaluators_unusable_rules_total", Help: "Times that an active rule was passed over because it cannot be evaluated.",
		}),
	}
}

// Run consumes until ctx ends, then finishes the batch in hand.
func (s *Stage) Run(ctx context.Context) {
	stage.Loop{
		Cluster: s.Kafka, Stage: s.Kafka.Stage(kafka.Evaluators), Monitor: s.Monitor,
		Tuning: stage.Tuning{Bytes: 4 << 20, Items: 5000, Interval: time.Second},
		Weigh:  func(record *kgo.Record) stage.Weight { return stage.Weight{Bytes: len(record.Value), Items: 1} },
		Batching: func(t stage.Tuning) stage.Batching {
			return stage.Batching{Full: t.Full(), Linger: t.Interval, InFlight: t.Bytes}
		},
		NewHandler: func(_ context.Context, client *kgo.Client) (stage.Handler, error) {
			return func(ctx context.Context, batch []*stage.PartitionBatch) (stage.Pending, error) {
				return stage.Pending{}, s.consume(ctx, client, batch)
			}, nil
		},
	}.Run(ctx)
}

func (s *Stage) consume(ctx context.Context, client *kgo.Client, batch []*stage.PartitionBatch) error {
	var notices []*avro.Notice
	for _, part := range batch {
		for _, record := range part.Records {
			notice := new(avro.Notice)
			if err := avro.Notices.Decode(record.Value, notice); errors.Is(err, avro.ErrUnknownSchema) {
				return err
			} else if err == nil {
				notices = append(notices, notice)
			} else if err := s.dead.Send(ctx, client, deadletter.Letter{Record: record, Cause: err.Error()}); err != nil {
				return err
			}
		}
	}
	if s.Postgres == nil || s.Queues == nil {
		return nil
	}
	return s.Monitor.Retry(ctx, "queue evaluations", func() error { return s.handle(ctx, notices) })
}

// entry is a notice in the ledger.
type entry struct {
	Arrival row.Time `col:"arrival"`
	Key     uint64   `col:"key"`
}

func entryOf(n *avro.Notice) entry {
	return entry{n.Version, xxhash.Sum64String(strings.Join([]string{n.Action, n.ProjectID, n.TraceID, n.SpanID}, "\x00"))}
}

// handle acts on each notice once, whatever has been rewound: evaluations cost money.
// If it dies before it has written the ledger, the jobs' ids keep the next attempt from adding them again.
func (s *Stage) handle(ctx context.Context, notices []*avro.Notice) error {
	entries := make([]entry, len(notices))
	for i, n := range notices {
		entries[i] = entryOf(n)
	}
	done := map[entry]bool{}
	if err := s.ClickHouse.Current(ctx, []string{ledger}, func(q clickhouse.Querier) error {
		found, err := clickhouse.Select[entry](ctx, q, "SELECT arrival, key FROM "+ledger+" WHERE (arrival, key) IN asked", clickhouse.NewTable("asked", entries))
		for _, e := range found {
			done[e] = true
		}
		return err
	}); err != nil {
		return err
	}
	byAction, fresh := map[string][]*avro.Notice{}, []*entry{}
	for i, n := range notices {
		if !done[entries[i]] {
			done[entries[i]], byAction[n.Action], fresh = true, append(byAction[n.Action], n), append(fresh, &entries[i])
		}
	}
	if err := s.queueTraces(ctx, byAction[avro.ActionEvaluateTrace]); err != nil {
		return err
	}
	if err := s.queueRunItems(ctx, byAction[avro.ActionEvaluateRunItem]); err != nil {
		return err
	}
	if err := s.queueSpans(ctx, slices.Concat(byAction[avro.ActionEvaluateSpans], byAction[avro.ActionEvaluateObservation])); err != nil {
		return err
	}
	return clickhouse.Insert(ctx, s.ClickHouse, ledger, fresh)
}

func (s *Stage) add(ctx context.Context, jobs []bullmq.Job) error {
	if err := s.Queues.Add(ctx, jobs); err != nil {
		return fmt.Errorf("add jobs in Redis: %w", err)
	}
	for _, job := range jobs {
		s.jobs.WithLabelValues(job.Queue.Name).Inc()
	}
	return nil
}

// newJob has the data that all of Langfuse's jobs share.
func newJob(queue *bullmq.Queue, id, name, dataName string, payload map[string]any) bullmq.Job {
	return bullmq.Job{Queue: queue, ID: id, Name: name, Data: map[string]any{
		"id": id, "name": dataName, "timestamp": iso(row.TimeOf(time.Now())), "payload": payload,
	}}
}

func iso(t row.Time) string { return t.Std().Format("2006-01-02T15:04:05.000Z") }

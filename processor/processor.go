// Package processor consumes pointers, folds each key's events into its state, and sends the changed rows to the
// row topics. It commits a pointer only once the writers have stored those rows.
package processor

import (
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/langfuse/postgres"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/deadletter"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/pipeline/media"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
)

// DefaultCacheBytes is the default bound on the state that is kept between batches.
const DefaultCacheBytes = 64 << 20

// tuning keeps lookups few: each costs ClickHouse about the same, however many keys it has.
var tuning = stage.Tuning{Bytes: 12 << 20, Items: 10_000, Interval: 150 * time.Millisecond}

// batching has enough in flight for a writer to insert two full blocks while it gathers a third.
func batching(t stage.Tuning) stage.Batching {
	return stage.Batching{Full: t.Full(), Linger: min(5*time.Millisecond, t.Interval), Pace: t.Interval, InFlight: max(96<<20, 2*t.Bytes)}
}

// weigh counts a pointer as the events behind it, and the state that they lead to.
func weigh(record *kgo.Record) stage.Weight {
	var p avro.Pointer
	_ = avro.Pointers.Decode(record.Value, &p)
	return stage.Weight{Bytes: p.Weight(), Items: 1}
}

// Config is what a processor works with.
type Config struct {
	Kafka      *kafka.Cluster
	ClickHouse *clickhouse.Client
	Raw        raw.Store
	Catalog    *catalog.Catalog
	Monitor    *stage.Monitor
	Media      *media.Store
	Deletions  *deletion.Service
	CacheBytes int
	// Retention is how long raw events are kept.
	Retention time.Duration
	Langfuse  Langfuse
}

// Processor is one member of the processor group.
type Processor struct {
	Config
	dead                     *deadletter.Box
	events, adjusted         *prometheus.CounterVec
	misses, expired, deleted prometheus.Counter
	gone                     prometheus.Counter
	goneWarnings             rate.Sometimes
	cacheBytes               prometheus.Gauge
	// flags is nil unless Langfuse's Postgres is the catalog.
	flags *postgres.Flags
}

// New registers the processor's metrics.
func New(config Config) *Processor {
	metrics := config.Monitor.Metrics
	return &Processor{
		Config: config,
		dead:   deadletter.NewBox(kafka.Processor, config.Kafka.Names, config.Raw, config.Monitor),
		events: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "tracefold_processor_events_total", Help: "Events and spans that were folded.",
		}, []string{"kind"}),
		adjusted: metrics.NewCounterVec(prometheus.CounterOpts{
			Name: "tracefold_values_adjusted_total", Help: "Events in which a value was clamped, left out or replaced by its default.",
		}, []string{"reason"}),
		misses: metrics.NewCounter(prometheus.CounterOpts{
			Name: "tracefold_processor_lookups_total", Help: "Keys that were not in the cache and were looked up in ClickHouse.",
		}),
		expired: metrics.NewCounter(prometheus.CounterOpts{
			Name: "tracefold_processor_expired_total", Help: "Pointers of a replay or rewind whose events had been stored before and have expired.",
		}),
		deleted: metrics.NewCounter(prometheus.CounterOpts{
			Name: "tracefold_processor_deleted_total", Help: "Pointers that were dropped because their events are deleted.",
		}),
		gone: metrics.NewCounter(prometheus.CounterOpts{
			Name: "tracefold_processor_gone_total",
			Help: "Rows that were not written again because they have gone from Langfuse.",
		}),
		goneWarnings: rate.Sometimes{Interval: time.Minute},
		flags:        postgres.NewFlags(config.Langfuse.Postgres),
		cacheBytes: metrics.NewGauge(prometheus.GaugeOpts{
			Name: "tracefold_processor_cache_bytes", Help: "Estimated size of the cached state.",
		}),
	}
}

// Run consumes until ctx ends, then waits for the rows that it has sent.
func (p *Processor) Run(ctx context.Context) {
	stage.Loop{
		Cluster: p.Kafka, Stage: p.Kafka.Stage(kafka.Processor), Monitor: p.Monitor, Tuning: tuning, Batching: batching, Weigh: weigh,
		NewHandler: func(_ context.Context, client *kgo.Client) (stage.Handler, error) {
			return (&run{
				Processor: p, client: client, out: newOutbox(p, client), cache: newCache(p.CacheBytes),
				enricher: postgres.Enricher{Pool: p.Langfuse.Postgres},
				owned:    map[int32]*ownership{}, rewinds: map[*stage.Claim]rewind{},
			}).handle, nil
		},
	}.Run(ctx)
}

// run is the state of one unbroken membership of the group.
type run struct {
	*Processor
	client   *kgo.Client
	out      *outbox
	cache    *cache
	enricher postgres.Enricher
	// layout is the number of partitions that keys are spread over. It is fixed by the run's first batch.
	layout  int32
	owned   map[int32]*ownership
	rewinds map[*stage.Claim]rewind
}

// handle takes a batch from pointers to sent rows.
func (r *run) handle(ctx context.Context, batch []*stage.PartitionBatch) (stage.Pending, error) {
	// Prices that were set, and orders that were given, before an event was sent must apply to it.
	if err := r.Monitor.Retry(ctx, "read the catalog", func() error { return errors.Join(r.Deletions.Sync(ctx), r.Catalog.SyncSource(ctx)) }); err != nil {
		return stage.Pending{}, err
	}
	if err := r.takeOwnership(ctx, batch); err != nil {
		return stage.Pending{}, err
	}
	jobs, forwards, err := r.plan(ctx, batch)
	if err != nil {
		return stage.Pending{}, err
	}
	forwarded := kafka.Send(r.client, forwards...)
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return r.readEvents(groupCtx, jobs) })
	group.Go(func() error { return r.restore(groupCtx, jobs) })
	if err := group.Wait(); err != nil {
		return stage.Pending{}, err
	}
	if r.Langfuse.Tables {
		if err := r.adoptRows(ctx, jobs); err != nil {
			return stage.Pending{}, err
		}
	}
	if err := r.dropDeleted(ctx, jobs); err != nil {
		return stage.Pending{}, err
	}
	if r.Langfuse.Tables {
		if err := r.share(ctx, jobs); err != nil {
			return stage.Pending{}, err
		}
	}
	stored, err := r.fold(ctx, jobs)
	return stage.Pending{Wait: func(ctx context.Context) error { return errors.Join(forwarded(ctx), stored(ctx)) }}, err
}

func (p *Processor) countAdjustments(adjusted row.Adjustments) {
	for reason := range adjusted.Names() {
		p.adjusted.WithLabelValues(reason).Inc()
	}
}

// inParallel calls f for each item, on all cores.
func inParallel[T any](items []T, f func(T) error) error {
	var group errgroup.Group
	workers := min(runtime.GOMAXPROCS(0), len(items))
	for worker := range workers {
		group.Go(func() error {
			for i := worker; i < len(items); i += workers {
				if err := f(items[i]); err != nil {
					return err
				}
				// An API in the same process would otherwise wait 10 ms for a core at each step of a request.
				runtime.Gosched()
			}
			return nil
		})
	}
	return group.Wait()
}

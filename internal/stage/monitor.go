package stage

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

const (
	firstBackoff = 50 * time.Millisecond
	lastBackoff  = 3 * time.Second
)

// Monitor gives a stage its log and the metrics that every stage has.
type Monitor struct {
	Log *slog.Logger
	// Metrics registers more metrics under the stage's label.
	Metrics promauto.Factory

	records, errors      prometheus.Counter
	partitions, retrying prometheus.Gauge
	leads                atomic.Bool
}

// Leads reports whether this process owns the stage's first partition, which makes it the one to do a shared chore.
func (m *Monitor) Leads() bool { return m.leads.Load() }

func (m *Monitor) owns(claims map[int32]*Claim) {
	m.partitions.Set(float64(len(claims)))
	m.leads.Store(claims[0] != nil)
}

// NewMonitor registers the metrics of the stage of that name.
func NewMonitor(name string, log *slog.Logger, registry prometheus.Registerer) *Monitor {
	metrics := promauto.With(prometheus.WrapRegistererWith(prometheus.Labels{"stage": name}, registry))
	return &Monitor{
		Log:     log.With("stage", name),
		Metrics: metrics,
		records: metrics.NewCounter(prometheus.CounterOpts{
			Name: "tracefold_stage_records_total", Help: "Kafka records that the stage has handled and committed.",
		}),
		errors: metrics.NewCounter(prometheus.CounterOpts{
			Name: "tracefold_stage_errors_total", Help: "Failed attempts, each of which is tried again.",
		}),
		partitions: metrics.NewGauge(prometheus.GaugeOpts{
			Name: "tracefold_stage_partitions", Help: "Partitions that this process owns.",
		}),
		retrying: metrics.NewGauge(prometheus.GaugeOpts{
			Name: "tracefold_stage_retrying", Help: "Steps that have failed and not yet succeeded. Above zero, the stage is blocked.",
		}),
	}
}

// Failed reports a failed attempt at action.
func (m *Monitor) Failed(action string, err error) {
	m.errors.Inc()
	m.Log.Warn("cannot "+action+", will try again", "error", err)
}

// Retry calls try until it succeeds, with back-off. Its only error is that of ctx.
func (m *Monitor) Retry(ctx context.Context, action string, try func() error) error {
	for backoff := firstBackoff; ; backoff = min(2*backoff, lastBackoff) {
		err := try()
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if backoff == firstBackoff {
			m.retrying.Inc()
			defer m.retrying.Dec()
		}
		m.Failed(action, err)
		if !sleep(ctx, backoff/2+rand.N(backoff/2)) {
			return ctx.Err()
		}
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

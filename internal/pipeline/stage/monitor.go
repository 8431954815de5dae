package stage

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
)

const (
	firstBackoff = 50 * time.Millisecond
	lastBackoff  = 3 * time.Second
)

// Monitor connects a stage to its operator: the log, the metrics that every stage has, its status and its control.
type Monitor struct {
	Name string
	Log  *slog.Logger
	// Metrics registers more metrics under the stage's label.
	Metrics promauto.Factory
	// Control says what the operator wants. It is called often.
	Control func() Control
	// Skipped is told that the records of a partition before an offset are missing, before the stage commits past them.
	Skipped func(ctx context.Context, topic string, partition int32, resumesAt int64) error

	errors prometheus.Counter

	mu     sync.Mutex
	status Status
	// retrying counts the steps that have failed and not yet succeeded.
	retrying int
	// crashed is set from a failure of the whole run until the next commit.
	crashed bool
}

// NewMonitor registers the metrics of the stage of that name.
func NewMonitor(name string, log *slog.Logger, registry prometheus.Registerer) *Monitor {
	m := &Monitor{
		Name:    name,
		Log:     log.With("stage", name),
		Control: func() Control { return Control{State: Running} },
		Skipped: func(context.Context, string, int32, int64) error { return nil },
		Metrics: promauto.With(prometheus.WrapRegistererWith(prometheus.Labels{"stage": name}, registry)),
	}
	m.errors = m.Metrics.NewCounter(prometheus.CounterOpts{
		Name: "tracefold_stage_errors_total", Help: "Failed attempts, each of which is tried again.",
	})
	m.Metrics.NewCounterFunc(prometheus.CounterOpts{
		Name: "tracefold_stage_records_total", Help: "Kafka records that the stage has handled and committed.",
	}, func() float64 { return float64(m.Status().Records) })
	m.Metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "tracefold_stage_partitions", Help: "Partitions that this process owns.",
	}, func() float64 { return float64(len(m.Status().Partitions)) })
	m.Metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "tracefold_stage_retrying",
		Help: "Steps that have failed and not yet succeeded. Above zero, the stage is blocked.",
	}, func() float64 {
		m.mu.Lock()
		defer m.mu.Unlock()
		return float64(m.retrying)
	})
	return m
}

// Status returns how the stage is doing in this process.
func (m *Monitor) Status() Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.status
}

func (m *Monitor) updateStatus(change func(*Status)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.status)
}

// Failed reports a failed attempt at action.
func (m *Monitor) Failed(action string, err error) {
	m.errors.Inc()
	m.updateStatus(func(s *Status) {
		s.LastError = "cannot " + action + ": " + err.Error()
		s.LastErrorAt = time.Now()
	})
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
			m.updateStatus(func(*Status) { m.countRetrying(1) })
			defer m.updateStatus(func(*Status) { m.countRetrying(-1) })
		}
		m.Failed(action, err)
		telemetry.Fail(ctx, action, err)
		if !pace.Sleep(ctx, jitter(backoff)) {
			return ctx.Err()
		}
	}
}

// jitter returns between half and all of a pause. The clock seeds it, so a run under a fake clock can be repeated.
func jitter(pause time.Duration) time.Duration {
	random := rand.NewPCG(0, uint64(time.Now().UnixNano())).Uint64()
	return pause/2 + time.Duration(random%uint64(pause/2))
}

// setCrashed counts the stage as blocked from a run that has failed until a later run commits.
func (m *Monitor) setCrashed(crashed bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if crashed && !m.crashed {
		m.countRetrying(1)
	}
	if !crashed && m.crashed {
		m.countRetrying(-1)
	}
	m.crashed = crashed
}

// countRetrying keeps BlockedSince set while any step is failing. The caller holds the mutex.
func (m *Monitor) countRetrying(change int) {
	m.retrying += change
	if m.retrying == 0 {
		m.status.BlockedSince = time.Time{}
	} else if m.status.BlockedSince.IsZero() {
		m.status.BlockedSince = time.Now()
	}
}

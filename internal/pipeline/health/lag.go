package health

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kadm"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"

	"github.com/tracefold/tracefold/internal/client/kafka"
)

const (
	// A measurement serves for maxAge, so that callers cannot load the brokers.
	maxAge         = time.Second
	measureTimeout = 4 * time.Second
)

// Meter measures the stages' lags on demand. It asks Kafka, so any process answers for the whole cluster.
// It is a Prometheus collector.
type Meter struct {
	cluster *kafka.Cluster
	admin   *kadm.Client
	flights singleflight.Group
	latest  atomic.Pointer[measurement]
}

type measurement struct {
	ended time.Time
	lags  map[string]kafka.Lag
	err   error
}

// NewMeter returns a meter that has not measured yet.
func NewMeter(cluster *kafka.Cluster, admin *kadm.Client) *Meter {
	return &Meter{cluster: cluster, admin: admin}
}

// Lags returns the lag of every stage by name. A measurement that ctx cuts short goes on, for the next caller.
func (m *Meter) Lags(ctx context.Context) (map[string]kafka.Lag, error) {
	latest := m.latest.Load()
	if latest == nil || time.Since(latest.ended) >= maxAge {
		select {
		case <-m.flights.DoChan("", m.measure):
			latest = m.latest.Load()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return latest.lags, latest.err
}

func (m *Meter) measure() (any, error) {
	ctx, cancel := context.WithTimeout(context.Background(), measureTimeout)
	defer cancel()
	stages := m.cluster.Stages()
	lags := make([]kafka.Lag, len(stages))
	var group errgroup.Group
	for i, stage := range stages {
		group.Go(func() (err error) {
			lags[i], err = m.cluster.Lag(ctx, m.admin, stage)
			return err
		})
	}
	err := group.Wait()
	byName := map[string]kafka.Lag{}
	for i, stage := range stages {
		byName[stage.Name] = lags[i]
	}
	m.latest.Store(&measurement{ended: time.Now(), lags: byName, err: err})
	return nil, err
}

var (
	recordsDesc = prometheus.NewDesc("tracefold_stage_lag_records",
		"Records that the stage's group has not finished.", []string{"stage"}, nil)
	waitingDesc = prometheus.NewDesc("tracefold_stage_waiting_records",
		"Those of the unfinished records that wait on purpose.", []string{"stage"}, nil)
	secondsDesc = prometheus.NewDesc("tracefold_stage_lag_seconds",
		"Age of the oldest record that the stage's group has not finished.", []string{"stage"}, nil)
	upDesc = prometheus.NewDesc("tracefold_kafka_up", "Whether the lag could be measured.", nil, nil)
)

// Describe implements prometheus.Collector.
func (*Meter) Describe(descs chan<- *prometheus.Desc) {
	descs <- recordsDesc
	descs <- waitingDesc
	descs <- secondsDesc
	descs <- upDesc
}

// Collect implements prometheus.Collector. A lag that is unknown is left out, never reported as zero.
func (m *Meter) Collect(metrics chan<- prometheus.Metric) {
	lags, err := m.Lags(context.Background())
	if err != nil {
		metrics <- prometheus.MustNewConstMetric(upDesc, prometheus.GaugeValue, 0)
		return
	}
	metrics <- prometheus.MustNewConstMetric(upDesc, prometheus.GaugeValue, 1)
	for stage, lag := range lags {
		metrics <- prometheus.MustNewConstMetric(recordsDesc, prometheus.GaugeValue, float64(lag.Records), stage)
		metrics <- prometheus.MustNewConstMetric(waitingDesc, prometheus.GaugeValue, float64(lag.Waiting), stage)
		metrics <- prometheus.MustNewConstMetric(secondsDesc, prometheus.GaugeValue, lag.Age().Seconds(), stage)
	}
}

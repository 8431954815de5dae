package deadletter

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/internal/client/kafka"
)

const scrapeTimeout = 3 * time.Second

var openDesc = prometheus.NewDesc("tracefold_dead_letters_open",
	"Dead letters of the whole installation that are neither replayed nor discarded.", []string{"stage"}, nil)

// Counter counts the open letters. Each count reads only what has been added to the topic since the last one.
type Counter struct {
	cluster *kafka.Cluster
	client  *kgo.Client

	mu     sync.Mutex
	ledger ledger
}

// NewCounter returns a counter, which is also a prometheus.Collector. The client stays the caller's.
func NewCounter(cluster *kafka.Cluster, client *kgo.Client) *Counter {
	return &Counter{cluster: cluster, client: client, ledger: ledger{countOnly: true}}
}

// Count returns the number of open letters of each stage.
func (c *Counter) Count(ctx context.Context) (map[string]int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.ledger.read(ctx, c.cluster, c.client); err != nil {
		return nil, err
	}
	counts := map[string]int{}
	for _, stage := range c.cluster.Stages() {
		counts[stage.Name] = 0
	}
	for letter := range c.ledger.open {
		if _, isKnown := counts[letter.stage]; isKnown {
			counts[letter.stage]++
		} else {
			counts[unknownStage]++
		}
	}
	return counts, nil
}

// Describe implements prometheus.Collector.
func (*Counter) Describe(descs chan<- *prometheus.Desc) { descs <- openDesc }

// Collect implements prometheus.Collector. While Kafka does not answer, the series are absent.
func (c *Counter) Collect(metrics chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	counts, _ := c.Count(ctx)
	for stage, count := range counts {
		metrics <- prometheus.MustNewConstMetric(openDesc, prometheus.GaugeValue, float64(count), stage)
	}
}

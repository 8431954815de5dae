package unpriced

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

var (
	callsMetric = prometheus.NewDesc("tracefold_unpriced_calls",
		"Recent model calls of the whole installation that are stored without a cost.",
		[]string{"project", "model", "cause"}, nil)
	omittedMetric = prometheus.NewDesc("tracefold_unpriced_omitted_calls",
		"Such calls that tracefold_unpriced_calls has no series for.", nil, nil)
	checkedMetric = prometheus.NewDesc("tracefold_unpriced_checked_timestamp_seconds",
		"When the tables were last searched for such calls, or 0 if that is not known.", nil, nil)
)

// Collector serves the latest survey as metrics.
type Collector struct {
	// Latest returns nil if no survey is known.
	Latest  func() *avro.UnpricedSurvey
	Catalog *catalog.Catalog
}

// Describe implements prometheus.Collector.
func (c Collector) Describe(descriptions chan<- *prometheus.Desc) {
	descriptions <- callsMetric
	descriptions <- omittedMetric
	descriptions <- checkedMetric
}

// Collect implements prometheus.Collector.
func (c Collector) Collect(metrics chan<- prometheus.Metric) {
	found := c.Latest()
	if found == nil {
		found = new(avro.UnpricedSurvey)
	}
	for _, group := range liveGroups(found, c.Catalog) {
		metrics <- prometheus.MustNewConstMetric(callsMetric, prometheus.GaugeValue, float64(group.Calls),
			group.ProjectID, Escape(group.Model), group.Cause)
	}
	metrics <- prometheus.MustNewConstMetric(omittedMetric, prometheus.GaugeValue, float64(found.OmittedCalls))
	metrics <- prometheus.MustNewConstMetric(checkedMetric, prometheus.GaugeValue, float64(found.At.Std().Unix()))
}

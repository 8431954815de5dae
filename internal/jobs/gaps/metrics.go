package gaps

import (
	"cmp"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

var openDesc = prometheus.NewDesc("tracefold_gaps_open",
	"Gaps that wait for `tracefold recover`, by topic and by the arrival of the events that may be missing.",
	[]string{"store", "from", "to"}, nil)

// Collector reports the open gaps of the whole installation. It is a prometheus.Collector.
type Collector struct{ Catalog *catalog.Catalog }

// Describe implements prometheus.Collector.
func (Collector) Describe(descs chan<- *prometheus.Desc) { descs <- openDesc }

// Collect implements prometheus.Collector. Without a gap there is one series, which is zero and has empty labels.
func (c Collector) Collect(metrics chan<- prometheus.Metric) {
	summaries := summarize(c.Catalog.OpenGaps())
	if len(summaries) == 0 {
		metrics <- prometheus.MustNewConstMetric(openDesc, prometheus.GaugeValue, 0, "", "", "")
	}
	for _, s := range summaries {
		from := "unknown"
		if !s.From.IsZero() {
			from = s.From.UTC().Format(time.RFC3339)
		}
		to := s.To.UTC().Format(time.RFC3339)
		metrics <- prometheus.MustNewConstMetric(openDesc, prometheus.GaugeValue, float64(s.Count), s.Store, from, to)
	}
}

// summary is all gaps of one store, which is a topic or "clickhouse".
type summary struct {
	Store    string
	Count    int
	From, To time.Time
}

// summarize takes gaps in the order of their ids, in which those of one store stand together.
func summarize(gaps []catalog.Gap) (summaries []summary) {
	for _, gap := range gaps {
		store := cmp.Or(gap.Topic, "clickhouse")
		if len(summaries) == 0 || summaries[len(summaries)-1].Store != store {
			summaries = append(summaries, summary{Store: store, From: gap.From})
		}
		s := &summaries[len(summaries)-1]
		s.Count++
		if gap.From.Before(s.From) {
			s.From = gap.From
		}
		if gap.To.After(s.To) {
			s.To = gap.To
		}
	}
	return summaries
}

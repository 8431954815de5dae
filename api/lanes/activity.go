package lanes

import (
	"cmp"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

// reportedTenants bounds the tenant labels of the metrics.
const reportedTenants = 20

// rateTime is the time over which a rate is averaged.
const rateTime = 4 * time.Second

// Activity is what one API process sees of a tenant.
type Activity struct {
	ProjectID        string  `json:"projectId"`
	EventsPerSecond  float64 `json:"eventsPerSecond"`
	BytesPerSecond   float64 `json:"bytesPerSecond"`
	RefusedPerSecond float64 `json:"refusedPerSecond"`
	// BacklogBytes is the work that the tenant has waiting in both lanes.
	BacklogBytes int `json:"backlogBytes"`
	// Lane is "main", "overflow" or "held", and Reason says why if it is not just the default.
	Lane   string `json:"lane"`
	Reason string `json:"reason,omitempty"`
}

// Busiest returns at most limit tenants: those that are out of the main lane, then those that send the most.
func (r *Router) Busiest(limit int, now time.Time) []Activity {
	laneNames := map[string]string{
		r.Names.Pointers(): catalog.MainLane,
		r.Names.Overflow(): catalog.OverflowLane,
		r.Names.Held():     "held",
	}
	r.mu.Lock()
	all := make([]Activity, 0, len(r.tenants))
	for projectID, t := range r.tenants {
		isSecondary := slices.Contains(r.SecondaryOTLP, projectID) || slices.Contains(r.SecondaryBatch, projectID)
		topic, reason := r.laneOf(t, r.Orders.Tenant(projectID), isSecondary, now)
		all = append(all, Activity{
			ProjectID:        projectID,
			EventsPerSecond:  t.events.PerSecond(now, rateTime),
			BytesPerSecond:   t.bytes.PerSecond(now, rateTime),
			RefusedPerSecond: t.refused.PerSecond(now, rateTime),
			BacklogBytes:     t.backlog[mainLane] + t.backlog[overflowLane],
			Lane:             laneNames[topic],
			Reason:           reason,
		})
	}
	r.mu.Unlock()
	laneRanks := map[string]int{catalog.MainLane: 1}
	slices.SortFunc(all, func(a, b Activity) int {
		return cmp.Or(
			cmp.Compare(laneRanks[a.Lane], laneRanks[b.Lane]),
			cmp.Compare(b.BytesPerSecond, a.BytesPerSecond),
			cmp.Compare(a.ProjectID, b.ProjectID),
		)
	})
	return all[:min(limit, len(all))]
}

var (
	labels     = []string{"project", "lane"}
	eventsDesc = prometheus.NewDesc("tracefold_tenant_events_per_second",
		"Events that one of the busiest tenants sends to this process.", labels, nil)
	backlogDesc = prometheus.NewDesc("tracefold_tenant_backlog_bytes",
		"What that tenant has sent through this process and is not stored yet.", labels, nil)
)

// Describe implements prometheus.Collector.
func (*Router) Describe(descs chan<- *prometheus.Desc) {
	descs <- eventsDesc
	descs <- backlogDesc
}

// Collect implements prometheus.Collector.
func (r *Router) Collect(metrics chan<- prometheus.Metric) {
	for _, a := range r.Busiest(reportedTenants, time.Now()) {
		for desc, value := range map[*prometheus.Desc]float64{
			eventsDesc:  a.EventsPerSecond,
			backlogDesc: float64(a.BacklogBytes),
		} {
			metrics <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, a.ProjectID, a.Lane)
		}
	}
}

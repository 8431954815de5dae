package lanes

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

// reportedTenants bounds the tenant labels of the metrics.
const reportedTenants = 20

// rate is an amount a second, averaged over the last few.
type rate struct {
	value float64
	at    time.Time
}

const rateSeconds = 4

func (r *rate) get(now time.Time) float64 {
	return r.value * math.Exp(-max(now.Sub(r.at).Seconds(), 0)/rateSeconds)
}

func (r *rate) add(amount float64, now time.Time) { r.value, r.at = r.get(now)+amount/rateSeconds, now }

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
	names := map[string]string{r.Names.Pointers(): catalog.MainLane, r.Names.Overflow(): catalog.OverflowLane, r.Names.Held(): "held"}
	r.mu.Lock()
	all := make([]Activity, 0, len(r.tenants))
	for projectID, t := range r.tenants {
		topic, reason := r.laneOf(projectID, t, r.Orders.Tenant(projectID), slices.Contains(r.SecondaryOTLP, projectID), now)
		all = append(all, Activity{
			projectID, t.events.get(now), t.bytes.get(now), t.refused.get(now), t.backlog[mainLane] + t.backlog[overflowLane], names[topic], reason,
		})
	}
	r.mu.Unlock()
	inMain := func(a Activity) int { return map[string]int{catalog.MainLane: 1}[a.Lane] }
	slices.SortFunc(all, func(a, b Activity) int {
		return cmp.Or(inMain(a)-inMain(b), cmp.Compare(b.BytesPerSecond, a.BytesPerSecond), cmp.Compare(a.ProjectID, b.ProjectID))
	})
	return all[:min(limit, len(all))]
}

var (
	labels      = []string{"project", "lane"}
	eventsDesc  = prometheus.NewDesc("tracefold_tenant_events_per_second", "Events that one of the busiest tenants sends to this process.", labels, nil)
	backlogDesc = prometheus.NewDesc("tracefold_tenant_backlog_bytes", "What that tenant has sent through this process and is not stored yet.", labels, nil)
)

// Describe implements prometheus.Collector.
func (*Router) Describe(descs chan<- *prometheus.Desc) {
	descs <- eventsDesc
	descs <- backlogDesc
}

// Collect implements prometheus.Collector.
func (r *Router) Collect(metrics chan<- prometheus.Metric) {
	for _, a := range r.Busiest(reportedTenants, time.Now()) {
		metrics <- prometheus.MustNewConstMetric(eventsDesc, prometheus.GaugeValue, a.EventsPerSecond, a.ProjectID, a.Lane)
		metrics <- prometheus.MustNewConstMetric(backlogDesc, prometheus.GaugeValue, float64(a.BacklogBytes), a.ProjectID, a.Lane)
	}
}

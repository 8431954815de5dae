package tenants

import (
	"cmp"

	"github.com/tracefold/tracefold/api/lanes"
	"github.com/tracefold/tracefold/internal/ops/status"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/cost"
)

// Active is a tenant with what the API sees of it. The figures are zero unless it is among the busiest.
type Active struct {
	Tenant
	// Lane is "main", "overflow" or "held", and Reason says why if it is not just the default.
	Lane             string     `json:"lane"`
	Reason           string     `json:"reason,omitempty"`
	EventsPerSecond  float64    `json:"eventsPerSecond"`
	BytesPerSecond   float64    `json:"bytesPerSecond"`
	RefusedPerSecond float64    `json:"refusedPerSecond"`
	BacklogBytes     int        `json:"backlogBytes"`
	Cost             cost.Rates `json:"cost"`
}

// WithActivity adds the reports of the busiest tenants. A setting outranks a report, which may be a few seconds old.
func WithActivity(all []Tenant, busiest []status.Tenant) []Active {
	reports := map[string]status.Tenant{}
	for _, report := range busiest {
		reports[report.ProjectID] = report
	}
	active := make([]Active, len(all))
	for i, t := range all {
		r := reports[t.ProjectID]
		a := Active{
			Tenant: t, Lane: cmp.Or(r.Lane, catalog.MainLane), Reason: r.Reason, BacklogBytes: r.BacklogBytes,
			EventsPerSecond: r.EventsPerSecond, BytesPerSecond: r.BytesPerSecond, RefusedPerSecond: r.RefusedPerSecond,
			Cost: r.Cost,
		}
		switch {
		case t.Paused:
			a.Lane, a.Reason = "held", lanes.ReasonPaused
		case t.Throttle > 0:
			a.Lane, a.Reason = "held", lanes.ReasonThrottled
		case t.Pinned != "":
			a.Lane, a.Reason = t.Pinned, lanes.ReasonPinned
		case r.Lane == "held":
			a.Lane, a.Reason = catalog.MainLane, ""
		}
		active[i] = a
	}
	return active
}

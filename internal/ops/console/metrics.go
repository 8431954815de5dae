package console

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/tracefold/tracefold/internal/jobs/unpriced"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

// Collectors measure what waits for an operator, so that an alert can call one to the console.
func (c *Console) Collectors() []prometheus.Collector {
	paused := prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "tracefold_tenants_paused",
		Help: "Tenants of the whole installation that are paused, whether or not they send.",
	}, func() float64 {
		return float64(len(c.catalog.Tenants.Where(func(t catalog.Tenant) bool { return t.Paused })))
	})
	unpricedCalls := unpriced.Collector{Latest: c.tracker.Unpriced, Catalog: c.catalog}
	return []prometheus.Collector{c.counter, paused, unpricedCalls}
}

package status

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/cost"
)

// Tenant is what all API processes and processors together see of a project.
type Tenant struct {
	avro.TenantReport
	Name     string         `json:"name"`
	Cost     cost.Rates     `json:"cost"`
	Settings catalog.Tenant `json:"orders"`
}

// encodeCosts returns the value of costsHeader.
func encodeCosts(ledgers []*cost.Ledger) ([]byte, error) {
	var statements []cost.Statement
	for _, ledger := range ledgers {
		statements = append(statements, ledger.Costliest(reportedTenants, time.Now())...)
	}
	return json.Marshal(statements)
}

func costsOf(record *kgo.Record) (statements []cost.Statement) {
	_ = json.Unmarshal(headerOf(record, costsHeader), &statements) // An earlier version sends none.
	return statements
}

// tenantsOf shows a tenant out of the main lane if any process has moved it, since each decides by itself.
func tenantsOf(live []received) []Tenant {
	sums := map[string]*Tenant{}
	sumOf := func(projectID string) *Tenant {
		if sums[projectID] == nil {
			sums[projectID] = &Tenant{TenantReport: avro.TenantReport{ProjectID: projectID, Lane: catalog.MainLane}}
		}
		return sums[projectID]
	}
	for _, worker := range live {
		if worker.API != nil {
			for _, seen := range worker.API.Tenants {
				sumOf(seen.ProjectID).addTraffic(seen)
			}
		}
	}
	for _, worker := range live {
		for _, statement := range worker.costs {
			sumOf(statement.ProjectID).addCost(statement)
		}
	}
	tenants := []Tenant{}
	for _, sum := range sums {
		tenants = append(tenants, *sum)
	}
	inMain := func(tenant Tenant) int { return map[string]int{catalog.MainLane: 1}[tenant.Lane] }
	slices.SortFunc(tenants, func(a, b Tenant) int {
		return cmp.Or(
			inMain(a)-inMain(b),
			cmp.Compare(b.BytesPerSecond, a.BytesPerSecond),
			cmp.Compare(a.ProjectID, b.ProjectID),
		)
	})
	return tenants[:min(len(tenants), reportedTenants)]
}

func (t *Tenant) addTraffic(seen avro.TenantReport) {
	if t.Lane == catalog.MainLane {
		t.Lane, t.Reason = seen.Lane, seen.Reason
	}
	t.EventsPerSecond += seen.EventsPerSecond
	t.BytesPerSecond += seen.BytesPerSecond
	t.RefusedPerSecond += seen.RefusedPerSecond
	t.BacklogBytes += seen.BacklogBytes
}

// addCost leaves any reason that the API has given, such as a pin to the main lane.
func (t *Tenant) addCost(statement cost.Statement) {
	t.Cost = t.Cost.Plus(statement.Rates)
	if statement.Reason != "" && t.Reason == "" {
		t.Lane, t.Reason = catalog.OverflowLane, string(statement.Reason)
	}
}

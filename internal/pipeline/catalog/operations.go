package catalog

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/tracefold/tracefold/internal/pipeline/stage"
)

// Connector is what an operator has ordered for a stage.
type Connector struct {
	// State is empty for one that runs.
	State  stage.State  `json:"state,omitempty"`
	Tuning stage.Tuning `json:"tuning,omitzero"`
	// Restarts counts those of all tasks, and TaskRestarts those of single ones, by worker.
	Restarts     int            `json:"restarts,omitempty"`
	TaskRestarts map[string]int `json:"taskRestarts,omitempty"`
}

// Control returns the orders for the stage's task on one worker.
func (c Connector) Control(worker string) stage.Control {
	return stage.Control{State: cmp.Or(c.State, stage.Running), Tuning: c.Tuning, Restarts: c.Restarts + c.TaskRestarts[worker]}
}

// The lanes that a tenant can be pinned to.
const (
	MainLane     = "main"
	OverflowLane = "overflow"
)

// Tenant is what an operator has ordered for a project.
type Tenant struct {
	// Lane is empty unless the tenant is pinned to one.
	Lane string `json:"lane,omitempty"`
	// Paused keeps the tenant's events, and stores none of them until it is resumed.
	Paused bool `json:"paused,omitempty"`
	// Quota is the events a second that all API processes together take. Zero is no limit.
	Quota float64 `json:"quota,omitempty"`
}

// Tenant returns the orders for a project, which are zero if there are none.
func (c *Catalog) Tenant(projectID string) Tenant {
	tenant, _ := c.Tenants.Get(projectID)
	return tenant
}

// PartitionCount is the number of partitions over which keys are spread. It never shrinks, and is 0 before `migrate`.
func (c *Catalog) PartitionCount() int32 { return slices.Max(append(c.layouts.All(), 0)) }

// GrowPartitionCount spreads keys over that many partitions, which must exist, unless they are spread over more already.
func (c *Catalog) GrowPartitionCount(ctx context.Context, partitions int32) error {
	if partitions <= c.PartitionCount() {
		return nil
	}
	return c.layouts.Put(ctx, strconv.Itoa(int(partitions)), partitions)
}

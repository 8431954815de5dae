package catalog

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
)

// Connector is an operator's settings for a stage.
type Connector struct {
	// State is empty for a stage that runs.
	State  stage.State  `json:"state,omitempty"`
	Tuning stage.Tuning `json:"tuning,omitzero"`
	// Restarts counts the restarts of all tasks, and TaskRestarts those of single tasks, by worker.
	Restarts     int            `json:"restarts,omitempty"`
	TaskRestarts map[string]int `json:"taskRestarts,omitempty"`
}

// Control returns the settings for the stage's task on one worker.
func (c Connector) Control(worker string) stage.Control {
	return stage.Control{
		State:    cmp.Or(c.State, stage.Running),
		Tuning:   c.Tuning,
		Restarts: c.Restarts + c.TaskRestarts[worker],
	}
}

// The lanes that a tenant can be pinned to.
const (
	MainLane     = "main"
	OverflowLane = "overflow"
)

// Tenant is an operator's settings for a project.
type Tenant struct {
	// Lane is empty unless the tenant is pinned to one.
	Lane string `json:"lane,omitempty"`
	// Paused keeps the tenant's events, and stores none of them until it is resumed.
	Paused bool `json:"paused,omitempty"`
	// Throttle is the events a second that are stored. The rest are accepted and held. Zero is no limit.
	Throttle float64 `json:"throttle,omitempty"`
	// Quota is the events a second that all API processes together take. Zero is no limit.
	Quota float64 `json:"quota,omitempty"`
	// RootWait is the longest that spans wait for their root. Zero leaves that to the processor's setting.
	RootWait time.Duration `json:"rootWait,omitempty"`
}

// Throttles reports whether a pointer counts against the tenant's throttle. An operator's replay does not.
func (t Tenant) Throttles(pointer *avro.Pointer) bool { return t.Throttle > 0 && !pointer.Force }

const (
	// NoRootWait is the RootWait of a tenant whose spans never wait.
	NoRootWait time.Duration = -1
	// MaxRootWait bounds the pointers that a processor repeats after a crash.
	MaxRootWait = 5 * time.Minute
)

// Tenant returns the settings of a project, which are zero if there are none.
func (c *Catalog) Tenant(projectID string) Tenant {
	tenant, _ := c.Tenants.Get(projectID)
	return tenant
}

// ChangeTenant edits the settings of a project, and returns them. It undoes no other process's change.
func (c *Catalog) ChangeTenant(ctx context.Context, projectID string, edit func(*Tenant)) (Tenant, error) {
	return c.Tenants.change(ctx, projectID, func(tenant *Tenant) error {
		edit(tenant)
		return cmp.Or(c.checkLive(projectID), checkRate("throttle", tenant.Throttle), checkRate("quota", tenant.Quota))
	})
}

func checkRate(setting string, perSecond float64) error {
	if !(perSecond >= 0) || math.IsInf(perSecond, 0) {
		return refuse(ErrInvalid, "a %s must be a number of events a second, or 0 for no limit", setting)
	}
	return nil
}

// PartitionCount is the number of partitions over which keys are spread. It never shrinks, and is 0 before `migrate`.
func (c *Catalog) PartitionCount() int32 { return slices.Max(append(c.partitionCounts.All(), 0)) }

// GrowPartitionCount spreads keys over so many partitions, which must exist. It never lowers the count.
func (c *Catalog) GrowPartitionCount(ctx context.Context, partitions int32) error {
	if partitions <= c.PartitionCount() {
		return nil
	}
	return c.partitionCounts.Put(ctx, strconv.Itoa(int(partitions)), partitions)
}

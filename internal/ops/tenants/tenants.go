// Package tenants gives an operator's orders for a project: its lane, a pause and a quota.
// They are kept in the catalog, where the API and the processors read them.
package tenants

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strings"

	"github.com/tracefold/tracefold/internal/pipeline/telemetry"

	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

// ErrInvalid marks an order that names no project, or has a value that makes no sense.
var ErrInvalid = errors.New("invalid order")

type invalid struct{ error }

func (invalid) Is(target error) bool { return target == ErrInvalid }

// Tenant is a project with its orders.
type Tenant struct {
	ProjectID    string `json:"projectId"`
	Name         string `json:"name"`
	Organization string `json:"organization"`
	// Pinned is the lane that the tenant is pinned to, or empty.
	Pinned string `json:"pinned"`
	Paused bool   `json:"paused"`
	// Quota is in events a second. Zero is no limit.
	Quota float64 `json:"quota"`
}

func describe(project catalog.Project, orders catalog.Tenant) Tenant {
	return Tenant{project.ID, project.Name, project.Organization.Name, orders.Lane, orders.Paused, orders.Quota}
}

// Orders gives orders, and logs each as an operator's action.
type Orders struct {
	Catalog *catalog.Catalog
	Log     *slog.Logger
}

// List returns every project, in the order of their ids.
func (o Orders) List() []Tenant {
	all := []Tenant{}
	for _, project := range o.Catalog.Projects.All() {
		all = append(all, describe(project, o.Catalog.Tenant(project.ID)))
	}
	return all
}

// Pin keeps a project, named by id or name, in catalog.MainLane or catalog.OverflowLane whatever it sends.
func (o Orders) Pin(ctx context.Context, project, lane string) (Tenant, error) {
	if lane = strings.ToLower(strings.TrimSpace(lane)); lane != catalog.MainLane && lane != catalog.OverflowLane {
		return Tenant{}, invalid{fmt.Errorf("the lane must be %s or %s, not %q", catalog.MainLane, catalog.OverflowLane, lane)}
	}
	return o.change(ctx, "pin tenant", project, func(orders *catalog.Tenant) { orders.Lane = lane })
}

// Unpin lets the API choose the project's lane again.
func (o Orders) Unpin(ctx context.Context, project string) (Tenant, error) {
	return o.change(ctx, "unpin tenant", project, func(orders *catalog.Tenant) { orders.Lane = "" })
}

// Pause goes on accepting a project's events, and stores none of them until Resume.
func (o Orders) Pause(ctx context.Context, project string) (Tenant, error) {
	return o.change(ctx, "pause tenant", project, func(orders *catalog.Tenant) { orders.Paused = true })
}

// Resume ends a pause. What was held is stored through the overflow lane.
func (o Orders) Resume(ctx context.Context, project string) (Tenant, error) {
	return o.change(ctx, "resume tenant", project, func(orders *catalog.Tenant) { orders.Paused = false })
}

// SetQuota limits the events a second that the API takes from a project. Zero lifts the limit.
func (o Orders) SetQuota(ctx context.Context, project string, perSecond float64) (Tenant, error) {
	if !(perSecond >= 0) || math.IsInf(perSecond, 0) {
		return Tenant{}, invalid{errors.New("a quota must be a number of events a second, or 0 for no limit")}
	}
	return o.change(ctx, "set quota", project, func(orders *catalog.Tenant) { orders.Quota = perSecond })
}

func (o Orders) change(ctx context.Context, action, idOrName string, edit func(*catalog.Tenant)) (Tenant, error) {
	// The orders are written whole, so a copy that lags would undo the last of them.
	if err := o.Catalog.Sync(ctx); err != nil {
		return Tenant{}, err
	}
	project, err := o.Catalog.FindProject(idOrName)
	if err != nil {
		return Tenant{}, invalid{err}
	}
	before := o.Catalog.Tenant(project.ID)
	orders := before
	if edit(&orders); orders != before {
		if err := o.Catalog.Tenants.Put(ctx, project.ID, orders); err != nil {
			return Tenant{}, err
		}
	}
	telemetry.Audit(ctx, o.Log, action, "project", project.ID, "pinned", orders.Lane, "paused", orders.Paused, "quota", orders.Quota)
	return describe(project, orders), nil
}

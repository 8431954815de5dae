// Package tenants gives an operator's orders for a project: its lane, a pause and a quota.
// They are kept in the catalog, where the API and the processors read them.
package tenants

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/tracefold/tracefold/internal/catalog"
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

// List returns every project, in the order of their ids.
func List(current *catalog.Catalog) []Tenant {
	all := []Tenant{}
	for _, project := range current.Projects.All() {
		all = append(all, describe(project, current.Tenant(project.ID)))
	}
	return all
}

// Pin keeps a project, named by id or name, in catalog.MainLane or catalog.OverflowLane whatever it sends.
func Pin(ctx context.Context, current *catalog.Catalog, project, lane string) (Tenant, error) {
	if lane = strings.ToLower(strings.TrimSpace(lane)); lane != catalog.MainLane && lane != catalog.OverflowLane {
		return Tenant{}, invalid{fmt.Errorf("the lane must be %s or %s, not %q", catalog.MainLane, catalog.OverflowLane, lane)}
	}
	return change(ctx, current, project, func(orders *catalog.Tenant) { orders.Lane = lane })
}

// Unpin lets the API choose the project's lane again.
func Unpin(ctx context.Context, current *catalog.Catalog, project string) (Tenant, error) {
	return change(ctx, current, project, func(orders *catalog.Tenant) { orders.Lane = "" })
}

// Pause goes on accepting a project's events, and stores none of them until Resume.
func Pause(ctx context.Context, current *catalog.Catalog, project string) (Tenant, error) {
	return change(ctx, current, project, func(orders *catalog.Tenant) { orders.Paused = true })
}

// Resume ends a pause. What was held is stored through the overflow lane.
func Resume(ctx context.Context, current *catalog.Catalog, project string) (Tenant, error) {
	return change(ctx, current, project, func(orders *catalog.Tenant) { orders.Paused = false })
}

// SetQuota limits the events a second that the API takes from a project. Zero lifts the limit.
func SetQuota(ctx context.Context, current *catalog.Catalog, project string, perSecond float64) (Tenant, error) {
	if !(perSecond >= 0) || math.IsInf(perSecond, 0) {
		return Tenant{}, invalid{errors.New("a quota must be a number of events a second, or 0 for no limit")}
	}
	return change(ctx, current, project, func(orders *catalog.Tenant) { orders.Quota = perSecond })
}

func change(ctx context.Context, current *catalog.Catalog, idOrName string, edit func(*catalog.Tenant)) (Tenant, error) {
	// The orders are written whole, so a copy that lags would undo the last of them.
	if err := current.Sync(ctx); err != nil {
		return Tenant{}, err
	}
	project, err := current.FindProject(idOrName)
	if err != nil {
		return Tenant{}, invalid{err}
	}
	before := current.Tenant(project.ID)
	orders := before
	if edit(&orders); orders != before {
		err = current.Tenants.Put(ctx, project.ID, orders)
	}
	return describe(project, orders), err
}

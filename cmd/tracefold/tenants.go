package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tracefold/tracefold/internal/node"
	"github.com/tracefold/tracefold/internal/ops/status"
	"github.com/tracefold/tracefold/internal/ops/tenants"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

type tenantsCommand struct {
	List   tenantsList   `cmd:"" default:"withargs" help:"List the projects with their lanes, rates and orders."`
	Pin    tenantsPin    `cmd:"" help:"Keep a project in one lane."`
	Unpin  tenantsUnpin  `cmd:"" help:"Let the API choose a project's lane again."`
	Pause  tenantsPause  `cmd:"" help:"Keep accepting a project's events, and store none until it is resumed."`
	Resume tenantsResume `cmd:"" help:"Store a paused project's events again, and all that was held."`
	Quota  tenantsQuota  `cmd:"" help:"Answer 429 once a project sends more than so many events a second."`
	outputFlags
	targetFlags
}

type tenantsList struct{}

func (*tenantsList) Run(ctx context.Context, target *node.Target, parent *tenantsCommand) error {
	return target.WithTracker(ctx, func(tracker *status.Tracker) error {
		overview, err := tracker.Overview(ctx)
		if err != nil {
			return err
		}
		all := tenants.WithActivity(tenants.Orders{Catalog: tracker.Catalog}.List(), overview.Tenants)
		slices.SortStableFunc(all, func(a, b tenants.Active) int {
			return cmp.Or(cmp.Compare(b.BytesPerSecond, a.BytesPerSecond), cmp.Compare(a.Name, b.Name))
		})
		return parent.print(all, func() {
			printTable("PROJECT\tNAME\tLANE\tWHY\tEVENTS/S\tKIB/S\tREFUSED/S\tBACKLOG KIB\tORDERS", all, func(t tenants.Active) []any {
				return []any{
					t.ProjectID, t.Name, t.Lane, cmp.Or(t.Reason, "-"), fmt.Sprintf("%.1f", t.EventsPerSecond), fmt.Sprintf("%.1f", t.BytesPerSecond/1024),
					fmt.Sprintf("%.1f", t.RefusedPerSecond), t.BacklogBytes >> 10, ordersInWords(t.Tenant),
				}
			})
		})
	})
}

func ordersInWords(t tenants.Tenant) string {
	var words []string
	if t.Paused {
		words = append(words, "paused")
	}
	if t.Pinned != "" {
		words = append(words, "pinned to "+t.Pinned)
	}
	if t.Quota > 0 {
		words = append(words, fmt.Sprintf("at most %v events a second", t.Quota))
	}
	return cmp.Or(strings.Join(words, ", "), "none")
}

func (c *tenantsCommand) order(ctx context.Context, target *node.Target, give func(tenants.Orders) (tenants.Tenant, error)) error {
	return target.WithCatalog(ctx, func(current *catalog.Catalog) error {
		tenant, err := give(tenants.Orders{Catalog: current, Log: target.Log})
		if err != nil {
			return err
		}
		return c.print(tenant, func() { fmt.Printf("Orders for %s: %s.\n", tenant.Name, ordersInWords(tenant)) })
	})
}

type tenantArgument struct {
	Project string `arg:"" help:"Id or name of the project."`
}

type tenantsPin struct {
	tenantArgument
	Lane string `arg:"" help:"main or overflow."`
}

func (c *tenantsPin) Run(ctx context.Context, target *node.Target, parent *tenantsCommand) error {
	return parent.order(ctx, target, func(o tenants.Orders) (tenants.Tenant, error) { return o.Pin(ctx, c.Project, c.Lane) })
}

type tenantsUnpin struct{ tenantArgument }

func (c *tenantsUnpin) Run(ctx context.Context, target *node.Target, parent *tenantsCommand) error {
	return parent.order(ctx, target, func(o tenants.Orders) (tenants.Tenant, error) { return o.Unpin(ctx, c.Project) })
}

type tenantsPause struct{ tenantArgument }

func (c *tenantsPause) Run(ctx context.Context, target *node.Target, parent *tenantsCommand) error {
	return parent.order(ctx, target, func(o tenants.Orders) (tenants.Tenant, error) { return o.Pause(ctx, c.Project) })
}

type tenantsResume struct{ tenantArgument }

func (c *tenantsResume) Run(ctx context.Context, target *node.Target, parent *tenantsCommand) error {
	return parent.order(ctx, target, func(o tenants.Orders) (tenants.Tenant, error) { return o.Resume(ctx, c.Project) })
}

type tenantsQuota struct {
	tenantArgument
	Limit string `arg:"" help:"Events a second, or none."`
}

func (c *tenantsQuota) Run(ctx context.Context, target *node.Target, parent *tenantsCommand) error {
	limit, err := strconv.ParseFloat(c.Limit, 64)
	// Zero could be meant as no limit or as no events.
	if !strings.EqualFold(c.Limit, "none") && (err != nil || limit <= 0) {
		return errors.New("the limit must be a number of events a second above zero, such as 1000 or 0.5, or none")
	}
	return parent.order(ctx, target, func(o tenants.Orders) (tenants.Tenant, error) { return o.SetQuota(ctx, c.Project, limit) })
}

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
)

type tenantsCommand struct {
	List     tenantsList     `cmd:"" default:"withargs" help:"List the projects with their lanes, rates and settings."`
	Throttle tenantsThrottle `cmd:"" help:"Accept all of a project's events, and store only so many a second."`
	Pin      tenantsPin      `cmd:"" help:"Keep a project in one lane."`
	Unpin    tenantsUnpin    `cmd:"" help:"Let the API choose a project's lane again."`
	Pause    tenantsPause    `cmd:"" help:"Keep accepting a project's events, and store none until it is resumed."`
	Resume   tenantsResume   `cmd:"" help:"Store a paused project's events again, and all that was held."`
	Quota    tenantsQuota    `cmd:"" help:"Answer 429 once a project sends more than so many events a second. SDKs then drop events."`
	RootWait tenantsRootWait `cmd:"" help:"Set how long a project's spans may wait for their trace's root."`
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
		all := tenants.WithActivity(tenants.Service{Catalog: tracker.Catalog}.List(), overview.Tenants)
		slices.SortStableFunc(all, func(a, b tenants.Active) int {
			return cmp.Or(cmp.Compare(b.BytesPerSecond, a.BytesPerSecond), cmp.Compare(a.Name, b.Name))
		})
		return parent.print(all, func() {
			const header = "PROJECT\tNAME\tLANE\tWHY\tEVENTS/S\tKIB/S\tREFUSED/S\tBACKLOG KIB\tCORES\tPARTS/S\tSETTINGS"
			printTable(header, all, func(t tenants.Active) []any {
				return []any{
					t.ProjectID, t.Name, t.Lane, cmp.Or(t.Reason, "-"),
					tenths(t.EventsPerSecond), tenths(t.BytesPerSecond / 1024), tenths(t.RefusedPerSecond),
					t.BacklogBytes / 1024, hundredths(t.Cost.Cores), tenths(t.Cost.PartsPerSecond),
					settingsInWords(t.Tenant),
				}
			})
		})
	})
}

func settingsInWords(t tenants.Tenant) string {
	var words []string
	if t.Paused {
		words = append(words, "paused")
	}
	if t.Pinned != "" {
		words = append(words, "pinned to "+t.Pinned)
	}
	if t.Throttle > 0 {
		words = append(words, fmt.Sprintf("stores %v events a second", t.Throttle))
	}
	if t.Quota > 0 {
		words = append(words, fmt.Sprintf("at most %v events a second", t.Quota))
	}
	switch seconds := t.RootWaitSeconds; {
	case seconds == nil:
	case *seconds == 0:
		words = append(words, "spans never wait for their root")
	default:
		words = append(words, fmt.Sprintf("spans wait at most %v s for their root", *seconds))
	}
	return cmp.Or(strings.Join(words, ", "), "none")
}

// show prints the result of a change.
func (c *tenantsCommand) show(tenant tenants.Tenant, err error) error {
	if err != nil {
		return err
	}
	return c.print(tenant, func() { fmt.Printf("Settings of %s: %s.\n", tenant.Name, settingsInWords(tenant)) })
}

type tenantArgument struct {
	Project string `arg:"" help:"Id or name of the project."`
}

type tenantsPin struct {
	tenantArgument
	Lane string `arg:"" help:"main or overflow."`
}

func (c *tenantsPin) Run(ctx context.Context, target *node.Target, parent *tenantsCommand) error {
	return target.WithTenants(ctx, func(s tenants.Service) error { return parent.show(s.Pin(ctx, c.Project, c.Lane)) })
}

type tenantsUnpin struct{ tenantArgument }

func (c *tenantsUnpin) Run(ctx context.Context, target *node.Target, parent *tenantsCommand) error {
	return target.WithTenants(ctx, func(s tenants.Service) error { return parent.show(s.Unpin(ctx, c.Project)) })
}

type tenantsPause struct{ tenantArgument }

func (c *tenantsPause) Run(ctx context.Context, target *node.Target, parent *tenantsCommand) error {
	return target.WithTenants(ctx, func(s tenants.Service) error { return parent.show(s.Pause(ctx, c.Project)) })
}

type tenantsResume struct{ tenantArgument }

func (c *tenantsResume) Run(ctx context.Context, target *node.Target, parent *tenantsCommand) error {
	return target.WithTenants(ctx, func(s tenants.Service) error { return parent.show(s.Resume(ctx, c.Project)) })
}

type rateArguments struct {
	tenantArgument
	Limit string `arg:"" help:"Events a second, or none."`
}

// perSecond returns 0 for no limit.
func (a rateArguments) perSecond() (float64, error) {
	if strings.EqualFold(a.Limit, "none") {
		return 0, nil
	}
	limit, err := strconv.ParseFloat(a.Limit, 64)
	// Zero could be meant as no limit or as no events.
	if err != nil || limit <= 0 {
		return 0, errors.New("the limit must be a number of events a second above zero, such as 1000 or 0.5, or none")
	}
	return limit, nil
}

type tenantsThrottle struct{ rateArguments }

func (c *tenantsThrottle) Run(ctx context.Context, target *node.Target, parent *tenantsCommand) error {
	limit, err := c.perSecond()
	if err != nil {
		return err
	}
	return target.WithTenants(ctx, func(s tenants.Service) error {
		return parent.show(s.SetThrottle(ctx, c.Project, limit))
	})
}

type tenantsQuota struct{ rateArguments }

func (c *tenantsQuota) Run(ctx context.Context, target *node.Target, parent *tenantsCommand) error {
	limit, err := c.perSecond()
	if err != nil {
		return err
	}
	return target.WithTenants(ctx, func(s tenants.Service) error {
		return parent.show(s.SetQuota(ctx, c.Project, limit))
	})
}

type tenantsRootWait struct {
	tenantArgument
	Wait string `arg:"" help:"A time such as 10s, none, or default for the processors' --root-wait."`
}

func (c *tenantsRootWait) Run(ctx context.Context, target *node.Target, parent *tenantsCommand) error {
	return target.WithTenants(ctx, func(s tenants.Service) error {
		return parent.show(s.SetRootWait(ctx, c.Project, c.Wait))
	})
}

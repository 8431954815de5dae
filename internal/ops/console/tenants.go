package console

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/ops/tenants"
)

// listed bounds the rows of a table on the page.
const listed = 100

// listTenants puts the tenants with settings first, so that none is forgotten in a pause.
func (c *Console) listTenants(_ context.Context, r *http.Request) (any, error) {
	search := strings.ToLower(r.URL.Query().Get("search"))
	found := slices.DeleteFunc(c.tenants.List(), func(t tenants.Tenant) bool {
		matches := func(text string) bool { return strings.Contains(strings.ToLower(text), search) }
		return !matches(t.Name) && !matches(t.ProjectID)
	})
	rank := func(t tenants.Tenant) int {
		if t.Paused || t.Pinned != "" || t.Throttle > 0 || t.Quota > 0 {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(found, func(a, b tenants.Tenant) int {
		return cmp.Or(rank(a)-rank(b), strings.Compare(a.Name, b.Name))
	})
	return map[string]any{"tenants": found[:min(len(found), listed)], "total": len(found)}, nil
}

func (c *Console) pauseTenant(ctx context.Context, r *http.Request) (any, error) {
	return c.tenants.Pause(ctx, r.PathValue("project"))
}

func (c *Console) resumeTenant(ctx context.Context, r *http.Request) (any, error) {
	return c.tenants.Resume(ctx, r.PathValue("project"))
}

func (c *Console) pinTenant(ctx context.Context, r *http.Request, body struct{ Lane string }) (any, error) {
	return c.tenants.Pin(ctx, r.PathValue("project"), body.Lane)
}

func (c *Console) unpinTenant(ctx context.Context, r *http.Request) (any, error) {
	return c.tenants.Unpin(ctx, r.PathValue("project"))
}

func (c *Console) throttleTenant(ctx context.Context, r *http.Request, body struct{ Throttle float64 }) (any, error) {
	return c.tenants.SetThrottle(ctx, r.PathValue("project"), body.Throttle)
}

func (c *Console) limitTenant(ctx context.Context, r *http.Request, body struct{ Quota float64 }) (any, error) {
	return c.tenants.SetQuota(ctx, r.PathValue("project"), body.Quota)
}

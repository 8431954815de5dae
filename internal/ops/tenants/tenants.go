// Package tenants changes an operator's settings for a project: its lane, a pause, a throttle, a quota and a wait for
// roots. They are kept in the catalog, where the API and the processors read them.
package tenants

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
)

// ErrInvalid marks a change that names no project, or has a value that makes no sense.
var ErrInvalid = catalog.ErrInvalid

type invalid struct{ error }

func (invalid) Is(target error) bool { return target == ErrInvalid }

// Tenant is a project with its settings.
type Tenant struct {
	ProjectID    string `json:"projectId"`
	Name         string `json:"name"`
	Organization string `json:"organization"`
	// Pinned is the lane that the tenant is pinned to, or empty.
	Pinned string `json:"pinned"`
	Paused bool   `json:"paused"`
	// Throttle and Quota are in events a second. Zero is no limit.
	Throttle float64 `json:"throttle"`
	Quota    float64 `json:"quota"`
	// RootWaitSeconds is nil unless the tenant has a setting of its own.
	RootWaitSeconds *float64 `json:"rootWaitSeconds"`
}

func describe(project catalog.Project, settings catalog.Tenant) Tenant {
	tenant := Tenant{
		ProjectID:    project.ID,
		Name:         project.Name,
		Organization: project.Organization.Name,
		Pinned:       settings.Lane,
		Paused:       settings.Paused,
		Throttle:     settings.Throttle,
		Quota:        settings.Quota,
	}
	if settings.RootWait != 0 {
		tenant.RootWaitSeconds = new(max(settings.RootWait, 0).Seconds())
	}
	return tenant
}

// Service changes settings, and logs each change as an operator's action.
type Service struct {
	Catalog *catalog.Catalog
	Log     *slog.Logger
}

// List returns every project, in the order of their ids.
func (s Service) List() []Tenant {
	all := []Tenant{}
	for _, project := range s.Catalog.Projects.All() {
		all = append(all, describe(project, s.Catalog.Tenant(project.ID)))
	}
	return all
}

// Pin keeps a project, named by id or name, in catalog.MainLane or catalog.OverflowLane whatever it sends.
func (s Service) Pin(ctx context.Context, project, lane string) (Tenant, error) {
	lane = strings.ToLower(strings.TrimSpace(lane))
	if lane != catalog.MainLane && lane != catalog.OverflowLane {
		err := fmt.Errorf("the lane must be %s or %s, not %q", catalog.MainLane, catalog.OverflowLane, lane)
		return Tenant{}, invalid{err}
	}
	return s.change(ctx, "pin tenant", project, func(settings *catalog.Tenant) { settings.Lane = lane })
}

// Unpin lets the API choose the project's lane again.
func (s Service) Unpin(ctx context.Context, project string) (Tenant, error) {
	return s.change(ctx, "unpin tenant", project, func(settings *catalog.Tenant) { settings.Lane = "" })
}

// Pause goes on accepting a project's events, and stores none of them until Resume.
func (s Service) Pause(ctx context.Context, project string) (Tenant, error) {
	return s.change(ctx, "pause tenant", project, func(settings *catalog.Tenant) { settings.Paused = true })
}

// Resume ends a pause. What was held is stored through the overflow lane.
func (s Service) Resume(ctx context.Context, project string) (Tenant, error) {
	return s.change(ctx, "resume tenant", project, func(settings *catalog.Tenant) { settings.Paused = false })
}

// SetThrottle limits the events a second that are stored for a project. The rest are accepted, and wait in Kafka.
// Zero lifts the limit.
func (s Service) SetThrottle(ctx context.Context, project string, perSecond float64) (Tenant, error) {
	return s.change(ctx, "set throttle", project, func(settings *catalog.Tenant) { settings.Throttle = perSecond })
}

// SetQuota limits the events a second that the API takes from a project. Zero lifts the limit.
func (s Service) SetQuota(ctx context.Context, project string, perSecond float64) (Tenant, error) {
	return s.change(ctx, "set quota", project, func(settings *catalog.Tenant) { settings.Quota = perSecond })
}

// SetRootWait sets how long a project's spans may wait for their root: a duration such as "10s", "none" or "default".
func (s Service) SetRootWait(ctx context.Context, project, text string) (Tenant, error) {
	wait, err := parseRootWait(text)
	if err != nil {
		return Tenant{}, err
	}
	return s.change(ctx, "set root wait", project, func(settings *catalog.Tenant) { settings.RootWait = wait })
}

func rootWaitInWords(wait time.Duration) string {
	switch wait {
	case 0:
		return "default"
	case catalog.NoRootWait:
		return "none"
	default:
		return wait.String()
	}
}

func parseRootWait(text string) (time.Duration, error) {
	text = strings.ToLower(strings.ReplaceAll(text, " ", ""))
	wait, err := time.ParseDuration(text)
	switch {
	case text == "default":
		return 0, nil
	case text == "none" || (err == nil && wait == 0):
		return catalog.NoRootWait, nil
	case err != nil || wait < 0 || wait > catalog.MaxRootWait:
		return 0, invalid{fmt.Errorf("the wait must be a time with its unit, such as 10s, of at most %v; "+
			"or none; or default", catalog.MaxRootWait)}
	default:
		return wait, nil
	}
}

func (s Service) change(ctx context.Context, action, idOrName string, edit func(*catalog.Tenant)) (Tenant, error) {
	// The project may be new.
	if err := s.Catalog.Sync(ctx); err != nil {
		return Tenant{}, err
	}
	project, err := s.Catalog.FindProject(idOrName)
	if err != nil {
		return Tenant{}, invalid{err}
	}
	settings, err := s.Catalog.ChangeTenant(ctx, project.ID, edit)
	if err != nil {
		return Tenant{}, err
	}
	telemetry.Audit(ctx, s.Log, action,
		"project", project.ID, "pinned", settings.Lane, "paused", settings.Paused, "throttle", settings.Throttle,
		"quota", settings.Quota, "rootWait", rootWaitInWords(settings.RootWait))
	return describe(project, settings), nil
}

package console

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/jobs/unpriced"
	"github.com/tracefold/tracefold/internal/ops/replay"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
)

// listJobs adds, to those of this process, the replays that commands and other processes have saved in the catalog.
func (c *Console) listJobs(context.Context, *http.Request) (any, error) {
	all := c.jobs.list()
	own := len(all)
	for _, saved := range c.catalog.Replays.All() {
		at := slices.IndexFunc(all[:own], func(j job) bool { return j.ID == saved.ID })
		switch {
		case at < 0:
			all = append(all, c.jobOf(saved))
		case all[at].State != running && all[at].State != done && !saved.FinishedAt.IsZero():
			all[at] = c.jobOf(saved)
		}
	}
	slices.SortStableFunc(all, func(a, b job) int { return b.StartedAt.Compare(a.StartedAt) })
	return all[:min(len(all), listed)], nil
}

func (c *Console) jobOf(saved catalog.Replay) job {
	project, _ := c.catalog.Projects.Get(saved.ProjectID)
	j := job{
		ID: saved.ID, Kind: "replay", Project: project.Name, From: saved.From, To: saved.To, StartedAt: saved.StartedAt,
		State:    done,
		Progress: replay.Progress{Scanned: saved.Records, Total: saved.Records, Sent: saved.Events},
	}
	for _, ranges := range saved.Left {
		for _, left := range ranges {
			j.Progress.Scanned -= left.To - left.From
		}
	}
	if saved.FinishedAt.IsZero() {
		j.State = unfinished
		savedAt := saved.UpdatedAt.UTC().Format(time.DateTime)
		j.Message = "It was interrupted, or runs in another process. Its progress is from " + savedAt + " UTC."
	}
	return j
}

func (c *Console) planned(plan replay.Plan) job {
	j := c.jobOf(plan.Replay)
	j.Message = plan.Warning()
	return j
}

func (c *Console) planReplay(ctx context.Context, _ *http.Request, request replay.Request) (any, error) {
	plan, err := c.replays.Plan(ctx, request)
	return map[string]any{"job": c.planned(plan), "resumed": plan.Resumed}, err
}

func (c *Console) startReplay(ctx context.Context, _ *http.Request, request replay.Request) (any, error) {
	plan, err := c.replays.Plan(ctx, request)
	if err != nil {
		return nil, err
	}
	return c.runReplay(ctx, plan)
}

func (c *Console) resumeReplay(ctx context.Context, r *http.Request) (any, error) {
	plan, err := c.replays.Resume(ctx, r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	return c.runReplay(ctx, plan)
}

func (c *Console) runReplay(ctx context.Context, plan replay.Plan) (any, error) {
	j := c.planned(plan)
	return j, c.jobs.start(ctx, j, func(ctx context.Context, report func(replay.Progress)) (string, error) {
		_, err := c.replays.Run(ctx, plan, report)
		return plan.Warning(), err
	})
}

// startRepricing checks the request first, so that a mistake shows in the form and not as a failed job.
func (c *Console) startRepricing(
	ctx context.Context, _ *http.Request, request replay.RepriceRequest,
) (_ any, err error) {
	j := job{ID: catalog.NewID(), Kind: "reprice", Model: request.Model, StartedAt: time.Now().UTC()}
	request.Model = unpriced.Unescape(request.Model)
	j.From, j.To, err = request.Check(j.StartedAt)
	if err == nil && request.Project != "" {
		var project catalog.Project
		project, err = c.catalog.FindProject(request.Project)
		j.Project = project.Name
	}
	if err != nil {
		return nil, refuse(http.StatusBadRequest, "%v.", err)
	}
	return j, c.jobs.start(ctx, j, func(ctx context.Context, report func(replay.Progress)) (string, error) {
		result, err := c.replays.Reprice(ctx, request, report)
		switch {
		case result.Spans+result.Observations == 0:
			return "No such call started in that period.", err
		case len(result.Paused) > 0:
			paused := strings.Join(result.Paused, ", ")
			return "These projects are paused, and are repriced once they are resumed: " + paused + ".", err
		default:
			return "", err
		}
	})
}

func (c *Console) cancelJob(ctx context.Context, r *http.Request) (any, error) {
	if !c.jobs.stop(r.PathValue("id")) {
		return nil, refuse(http.StatusNotFound, "That job does not run in this process. It may have ended.")
	}
	telemetry.Audit(ctx, c.log, "stop job", "job", r.PathValue("id"))
	return struct{}{}, nil
}

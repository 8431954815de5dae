package langfuse

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tracefold/tracefold/internal/clickhouse"
	"github.com/tracefold/tracefold/internal/deletion"
	"github.com/tracefold/tracefold/internal/entity"
	"github.com/tracefold/tracefold/internal/pace"
	"github.com/tracefold/tracefold/internal/stage"
)

const (
	deletionInterval = 2 * time.Second
	deletionPage     = 1000
	// commitLag is how long after its created_at a row may become visible.
	commitLag = time.Minute
	// missedAfter is the age at which a deletion is taken to have happened while no processor ran.
	missedAfter = 10 * time.Minute
)

// Follower passes on what is deleted in Langfuse, so that nothing of ours brings it back or keeps its bytes.
type Follower struct {
	*deletion.Service
	Pool    *pgxpool.Pool
	Monitor *stage.Monitor
	// Retention is that of raw events. What was deleted before it cannot come back.
	Retention time.Duration

	// since is where the next look at pending_deletions begins.
	since time.Time
}

// Run follows until ctx ends, whenever leads says that it is this process's turn.
func (f *Follower) Run(ctx context.Context, leads func() bool) {
	f.since = time.Now().Add(-f.Retention - 24*time.Hour)
	for range pace.Every(ctx, deletionInterval) {
		if !leads() {
			continue
		}
		if err := errors.Join(f.followProjects(ctx), f.followTraces(ctx)); err != nil && ctx.Err() == nil {
			f.Monitor.Failed("follow Langfuse's deletions", err)
		}
	}
}

func (f *Follower) followProjects(ctx context.Context) error {
	projects, err := collect[struct{ ID string }](ctx, f.Pool, "SELECT id FROM projects WHERE deleted_at IS NOT NULL")
	for _, project := range projects {
		if err == nil && f.Expired(project.ID) != deletion.Forever {
			if err = f.Catalog.SyncSource(ctx); err == nil {
				_, err = f.DeleteProject(ctx, project.ID)
			}
		}
	}
	return err
}

type pendingDeletion struct {
	ID, ProjectID, TraceID string
	Done                   bool
	CreatedAt              time.Time
}

func (f *Follower) followTraces(ctx context.Context) error {
	newest := f.since.Add(commitLag)
	for after := ""; ; {
		page, err := collect[pendingDeletion](ctx, f.Pool, `SELECT id, project_id, object_id, is_deleted, created_at FROM pending_deletions
			WHERE object = 'trace' AND object_id <> '' AND octet_length(object_id) <= $4 AND created_at >= $1 AND id > $2 ORDER BY id LIMIT $3`,
			f.since.UTC(), after, deletionPage, deletion.MaxIDBytes)
		if err != nil {
			return err
		}
		if len(page) == 0 {
			f.since = newest.Add(-commitLag)
			return nil
		}
		if err := f.order(ctx, page); err != nil {
			return err
		}
		if last := slices.MaxFunc(page, func(a, b pendingDeletion) int { return a.CreatedAt.Compare(b.CreatedAt) }); last.CreatedAt.After(newest) {
			newest = last.CreatedAt
		}
		after = page[len(page)-1].ID
	}
}

// order leaves out the traces that are marked already, and those that were sent to Langfuse anew after it had deleted them.
func (f *Follower) order(ctx context.Context, page []pendingDeletion) error {
	traces, missed := make([]deletion.Trace, len(page)), []entity.Place{}
	for i, d := range page {
		if traces[i] = (deletion.Trace{ProjectID: d.ProjectID, ID: d.TraceID}); d.Done && time.Since(d.CreatedAt) > missedAfter {
			missed = append(missed, entity.Place{ProjectID: d.ProjectID, ID: d.TraceID})
		}
	}
	skipped, err := f.Deleted(ctx, traces)
	if err != nil {
		return err
	}
	if len(missed) > 0 {
		again, err := clickhouse.Select[entity.Place](ctx, f.ClickHouse, `
			SELECT DISTINCT project_id, id FROM traces WHERE (project_id, id) IN (SELECT project_id, id FROM missed)
			UNION ALL SELECT DISTINCT project_id, trace_id FROM events_core WHERE (project_id, trace_id) IN (SELECT project_id, id FROM missed)`,
			clickhouse.NewTable("missed", missed))
		if err != nil {
			return err
		}
		alive := map[deletion.Trace]bool{}
		for _, t := range again {
			alive[deletion.Trace{ProjectID: t.ProjectID, ID: t.ID}] = true
		}
		// A later deletion of the same trace still counts.
		page = slices.DeleteFunc(slices.Clone(page), func(d pendingDeletion) bool {
			return d.Done && time.Since(d.CreatedAt) > missedAfter && alive[deletion.Trace{ProjectID: d.ProjectID, ID: d.TraceID}]
		})
	}
	ids := map[string][]string{}
	for _, d := range page {
		if !skipped[deletion.Trace{ProjectID: d.ProjectID, ID: d.TraceID}] {
			ids[d.ProjectID] = append(ids[d.ProjectID], d.TraceID)
		}
	}
	for projectID, own := range ids {
		if _, err := f.DeleteTraces(ctx, projectID, own...); err != nil {
			return err
		}
	}
	return nil
}

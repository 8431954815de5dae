package postgres

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// scoreDeletions selects the entries of audit_logs that delete a score.
const scoreDeletions = "resource_type = 'score' AND action = 'delete'"

const (
	// missedAfter is the age at which a deletion is taken to have happened while no follower ran.
	missedAfter = 10 * time.Minute
	// idsPerRequest bounds one deletion request.
	idsPerRequest = 1000
)

func (f *Follower) followProjects(ctx context.Context) error {
	projects, err := collect[struct{ ID string }](ctx, f.Pool, "SELECT id FROM projects WHERE deleted_at IS NOT NULL")
	if err != nil {
		return err
	}
	for _, project := range projects {
		if f.Expired(project.ID) == deletion.Forever {
			continue
		}
		if err := f.Catalog.SyncSource(ctx); err != nil {
			return err
		}
		if _, err := f.DeleteProject(ctx, project.ID); err != nil {
			return err
		}
	}
	return nil
}

// followTraces passes on the traces that were deleted by id.
func (f *Follower) followTraces(ctx context.Context) error {
	return f.pending.read(ctx, f.Pool, func(page []pendingDeletion) error {
		byTime := map[deletion.Trace]time.Time{}
		for _, d := range page {
			trace := deletion.Trace{ProjectID: d.ProjectID, ID: d.TraceID}
			at := d.CreatedAt
			if !d.Done {
				// Langfuse has left the rows, so they do not show that the trace was sent anew.
				at = time.Now()
			}
			if at.After(byTime[trace]) {
				byTime[trace] = at
			}
		}
		return f.deleteTraces(ctx, byTime, 0)
	})
}

// deleteTraces is given the time at which Langfuse deleted each trace. It leaves out the traces that are marked
// already, and those that were sent anew while no follower ran.
func (f *Follower) deleteTraces(ctx context.Context,
	deletedAt map[deletion.Trace]time.Time, leaveRowsFor time.Duration) error {
	traces := slices.Collect(maps.Keys(deletedAt))
	marked, err := f.Deleted(ctx, traces)
	if err != nil {
		return err
	}
	traces = slices.DeleteFunc(traces, func(t deletion.Trace) bool { return marked[t] })
	missed := slices.DeleteFunc(slices.Clone(traces), func(t deletion.Trace) bool {
		return time.Since(deletedAt[t]) <= missedAfter
	})
	sentAnew, err := f.sentSince(ctx, missed, deletedAt)
	if err != nil {
		return err
	}
	byProject := map[string][]string{}
	for _, trace := range traces {
		if !sentAnew[trace] {
			byProject[trace.ProjectID] = append(byProject[trace.ProjectID], trace.ID)
		}
	}
	for projectID, all := range byProject {
		for ids := range slices.Chunk(all, idsPerRequest) {
			observed := deletion.Observed{Traces: ids, LeaveRowsFor: leaveRowsFor}
			if err := f.Observe(ctx, projectID, observed); err != nil {
				return err
			}
		}
	}
	return nil
}

// sentSince returns the traces that have a row which was created after their deletion.
func (f *Follower) sentSince(ctx context.Context, traces []deletion.Trace,
	deletedAt map[deletion.Trace]time.Time) (map[deletion.Trace]bool, error) {
	if len(traces) == 0 {
		return nil, nil
	}
	type newestRow struct {
		ProjectID string   `col:"project_id"`
		ID        string   `col:"id"`
		CreatedAt row.Time `col:"newest"`
	}
	rows, err := clickhouse.Select[newestRow](ctx, f.ClickHouse, `
		SELECT project_id, id, toDateTime64(max(created_at), 6, 'UTC') AS newest FROM traces
		WHERE (project_id, id) IN (SELECT project_id, id FROM missed) GROUP BY project_id, id
		UNION ALL
		SELECT project_id, trace_id, toDateTime64(max(created_at), 6, 'UTC') FROM events_core
		WHERE (project_id, trace_id) IN (SELECT project_id, id FROM missed) GROUP BY project_id, trace_id`,
		traceTable("missed", traces))
	sent := map[deletion.Trace]bool{}
	for _, r := range rows {
		trace := deletion.Trace{ProjectID: r.ProjectID, ID: r.ID}
		sent[trace] = sent[trace] || r.CreatedAt.Std().After(deletedAt[trace])
	}
	return sent, err
}

// traceTable has the columns project_id and id.
func traceTable(name string, traces []deletion.Trace) clickhouse.Table {
	keys := make([]row.TraceKey, len(traces))
	for i, trace := range traces {
		keys[i] = row.TraceKey{ProjectID: trace.ProjectID, ID: trace.ID}
	}
	return clickhouse.NewTable(name, keys)
}

// followScores passes on the scores that were deleted by id. Those of the same moment share a request.
func (f *Follower) followScores(ctx context.Context, entries []auditEntry) error {
	for len(entries) > 0 {
		first := entries[0]
		count := 1
		for count < len(entries) && entries[count].ProjectID == first.ProjectID && entries[count].At.Equal(first.At) {
			count++
		}
		ids := make([]string, count)
		for i, entry := range entries[:count] {
			ids[i] = entry.ResourceID
		}
		if err := f.deleteScores(ctx, first.ProjectID, ids, first.At); err != nil {
			return err
		}
		entries = entries[count:]
	}
	return nil
}

// deleteScores deletes what the scores were at a time, unless they are marked through then.
func (f *Follower) deleteScores(ctx context.Context, projectID string, all []string, at time.Time) error {
	all = slices.DeleteFunc(all, func(id string) bool { return !isID(id) })
	for ids := range slices.Chunk(all, idsPerRequest) {
		subjects := make([]deletion.Subject, len(ids))
		for i, id := range ids {
			subjects[i].Key = entity.Key{ProjectID: projectID, Kind: avro.KindScore, ID: id}
		}
		results, err := f.Check(ctx, subjects)
		if err != nil {
			return err
		}
		var unmarked []string
		for i, id := range ids {
			if !results[i].Drops(entity.Delivery{Arrival: row.TimeOf(at)}) {
				unmarked = append(unmarked, id)
			}
		}
		if err := f.Observe(ctx, projectID, deletion.Observed{Scores: unmarked, At: at}); err != nil {
			return err
		}
	}
	return nil
}

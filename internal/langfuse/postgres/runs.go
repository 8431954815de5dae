package postgres

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// runDeletions selects the entries of audit_logs that delete runs: by id, by dataset, or by selected datasets.
const runDeletions = `action = 'delete' AND (resource_type IN ('dataset', 'datasetRun')
	OR (resource_type = 'batchAction' AND resource_id LIKE '%-dataset-delete'))`

// RunKey identifies a dataset run.
type RunKey struct{ ProjectID, ID string }

// MissingRuns returns those of the runs that Langfuse does not have.
func MissingRuns(ctx context.Context, pool *pgxpool.Pool, runs []RunKey) (map[RunKey]bool, error) {
	if len(runs) == 0 {
		return nil, nil
	}
	var projectIDs, ids []string
	for _, run := range runs {
		projectIDs = append(projectIDs, run.ProjectID)
		ids = append(ids, run.ID)
	}
	found, err := collect[RunKey](ctx, pool, `
		SELECT project_id, id FROM unnest($1::text[], $2::text[]) AS wanted (project_id, id)
		WHERE NOT EXISTS (SELECT FROM dataset_runs AS r WHERE r.id = wanted.id AND r.project_id = wanted.project_id)`,
		projectIDs, ids)
	missing := make(map[RunKey]bool, len(found))
	for _, run := range found {
		missing[run] = true
	}
	return missing, err
}

// runDeletion is a deletion of dataset runs whose items are still to be looked for.
type runDeletion struct {
	auditEntry
	lookAt time.Time
}

// covers reports whether the deletion can have taken a run item.
func (d runDeletion) covers(link *entity.Link) bool {
	if d.ResourceType == "batchAction" {
		return link.Arrival <= row.TimeOf(d.At)
	}
	return d.ResourceID == link.RunID || d.ResourceID == link.DatasetID
}

// followRuns passes on the items of the runs that a recorded deletion covers and that have gone from Postgres.
func (f *Follower) followRuns(ctx context.Context) error {
	if err := f.runLog.read(ctx, f.Pool, func(entries []auditEntry) error {
		for _, entry := range entries {
			f.runDeletions = append(f.runDeletions, runDeletion{auditEntry: entry})
		}
		return nil
	}); err != nil {
		return err
	}
	now := time.Now()
	due := map[string][]runDeletion{}
	for _, d := range f.runDeletions {
		if !d.lookAt.After(now) {
			due[d.ProjectID] = append(due[d.ProjectID], d)
		}
	}
	for projectID, deletions := range due {
		if err := f.deleteRunItems(ctx, projectID, deletions); err != nil {
			return err
		}
	}
	// Each is looked at again, ever less often. Items may have been on their way to ClickHouse, and a selection of
	// datasets is recorded before Langfuse's worker deletes it.
	var open []runDeletion
	for _, d := range f.runDeletions {
		if !d.lookAt.After(now) {
			age := now.Sub(d.At)
			if age > workerTime {
				continue
			}
			d.lookAt = now.Add(3 * age)
		}
		open = append(open, d)
	}
	f.runDeletions = open
	return nil
}

func (f *Follower) deleteRunItems(ctx context.Context, projectID string, deletions []runDeletion) error {
	items := map[RunKey][]string{}
	var data string
	query := "SELECT any(data) FROM " + row.Summaries + " PREWHERE project_id = " + clickhouse.Quote(projectID) +
		" AND kind = '" + avro.KindRunItems + "' GROUP BY part"
	if err := clickhouse.Each(ctx, f.ClickHouse, query, []any{&data}, func() error {
		var link entity.Link
		covers := func(d runDeletion) bool { return d.covers(&link) }
		if entity.Links.Decode([]byte(data), &link) == nil && slices.ContainsFunc(deletions, covers) {
			run := RunKey{projectID, link.RunID}
			items[run] = append(items[run], link.ID)
		}
		return nil
	}); err != nil {
		return err
	}
	missing, err := MissingRuns(ctx, f.Pool, slices.Collect(maps.Keys(items)))
	if err != nil {
		return err
	}
	for run := range missing {
		for ids := range slices.Chunk(items[run], idsPerRequest) {
			if err := f.Observe(ctx, projectID, deletion.Observed{RunItems: ids}); err != nil {
				return err
			}
		}
	}
	return nil
}

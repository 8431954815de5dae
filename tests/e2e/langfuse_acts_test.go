//go:build !quick

package e2e

import (
	"fmt"
	"strconv"
	"time"
)

// Each function here does to Postgres and ClickHouse what Langfuse 4.16 was seen to do for one act of a person.

func (n neighbour) audit(resourceType, action, id, after string) {
	n.t.Helper()
	n.postgres.Exec(n.t, `INSERT INTO audit_logs (project_id, resource_type, action, resource_id, "after")
	VALUES ($1, $2, $3, $4, nullif($5, ''))`,
		n.project.ID, resourceType, action, id, after)
}

// rewrite inserts the rows that match again, with some columns replaced and the present time as their version.
func (n neighbour) rewrite(table, condition, replaced string) {
	n.t.Helper()
	n.exec(fmt.Sprintf(`INSERT INTO %s SELECT * REPLACE (%s, now64(3) AS event_ts)
		FROM (SELECT * FROM %[1]s FINAL WHERE project_id = $project AND %[3]s)`, table, replaced, condition))
}

// setFlag publishes, unpublishes or bookmarks. The log has no value for false, and the spans get no new version.
func (n neighbour) setFlag(action, trace string, value bool) {
	n.t.Helper()
	column := "public"
	spans := ""
	after := ""
	if action == "bookmark" {
		column = "bookmarked"
		spans = " AND parent_span_id = ''"
	}
	if value {
		after = "true"
	}
	n.audit("trace", action, trace, after)
	n.rewrite("traces", "id = '"+trace+"'", fmt.Sprint(value, " AS ", column))
	for _, table := range eventTables {
		n.exec(fmt.Sprintf("ALTER TABLE %s UPDATE %s = %t WHERE project_id = $project AND trace_id IN %s%s",
			table, column, value, bound(trace), spans))
	}
}

// bound spells ids as ClickHouse does a parameter of the type Array(String), which loses its parentheses.
func bound(ids ...string) string {
	array := ""
	for i, id := range ids {
		if i > 0 {
			array += ", "
		}
		array += "'" + id + "'"
	}
	return "_CAST([" + array + "], 'Array(String)')"
}

// Langfuse's statement, and one that stands for any removal of rows that Tracefold cannot read from ClickHouse's list.
const (
	listed   = "DELETE FROM %s WHERE project_id = $project AND %s"
	unlisted = "ALTER TABLE %s DELETE WHERE project_id = $project AND %s SETTINGS mutations_sync = 1"
)

// removeTraces removes the rows that Langfuse's worker does, with listed or unlisted statements.
func (n neighbour) removeTraces(statement string, ids ...string) {
	n.t.Helper()
	for table, condition := range map[string]string{
		"traces":       "id IN %s AND timestamp >= '2000-01-01'",
		"observations": "trace_id IN %s AND start_time >= '2000-01-01'",
		"scores":       "trace_id IN %s",
		"events_full":  "trace_id IN %s AND start_time >= '2000-01-01'",
		"events_core":  "trace_id IN %s AND start_time >= '2000-01-01'",
	} {
		n.exec(fmt.Sprintf(statement, table, fmt.Sprintf(condition, bound(ids...))))
	}
}

// requestDeletion is what the web process does when a trace is deleted by id. finishDeletions is the worker's part.
func (n neighbour) requestDeletion(trace string) {
	n.t.Helper()
	cuid := "c" + strconv.FormatInt(time.Now().UnixMilli(), 36) + trace
	n.audit("trace", "delete", trace, "")
	n.postgres.Exec(n.t,
		"INSERT INTO pending_deletions (id, project_id, object, object_id) VALUES ($1, $2, 'trace', $3)",
		cuid, n.project.ID, trace)
}

func (n neighbour) finishDeletions() {
	n.t.Helper()
	n.removeTraces(listed, n.postgres.Rows(n.t,
		"SELECT object_id FROM pending_deletions WHERE project_id = $1 AND NOT is_deleted", n.project.ID)...)
	n.write("UPDATE pending_deletions SET is_deleted = true WHERE project_id = $project")
}

// deleteSelectedTraces is "select all, delete", where the filter matches the given traces.
func (n neighbour) deleteSelectedTraces(statement string, ids ...string) {
	n.t.Helper()
	action := n.project.ID + "-traces-trace-delete"
	n.postgres.Exec(n.t, `INSERT INTO batch_actions (id, project_id, status, config)
		VALUES ($1, $2, 'QUEUED', jsonb_build_object('cutoffCreatedAt', now() - interval '1 ms'))`,
		action, n.project.ID)
	n.audit("batchAction", "delete", action, "")
	n.removeTraces(statement, ids...)
	n.postgres.Exec(n.t,
		"UPDATE batch_actions SET status = 'COMPLETED', processed_count = $2, finished_at = now() WHERE id = $1",
		action, len(ids))
}

// deleteScore deletes a score by its id or, if selected, by "select all, delete".
func (n neighbour) deleteScore(id string, selected bool) {
	n.t.Helper()
	if selected {
		n.audit("batchAction", "delete", n.project.ID+"-scores-score-delete", "")
	} else {
		n.audit("score", "delete", id, "")
	}
	n.exec("DELETE FROM scores WHERE project_id = $project AND id IN " + bound(id))
}

func (n neighbour) deleteRun(id string) {
	n.t.Helper()
	n.postgres.Exec(n.t, "DELETE FROM dataset_runs WHERE id = $1", id)
	n.audit("datasetRun", "delete", id, "")
	n.exec("DELETE FROM dataset_run_items_rmt WHERE project_id = $project AND dataset_run_id IN " + bound(id))
}

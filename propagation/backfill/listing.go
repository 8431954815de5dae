package backfill

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// listedChunks is how many chunks' worth of keys one statement lists, since a key costs far less than a span.
// A project's day is never split.
const listedChunks = 40

// listing says how to read the keys of one table.
type listing struct {
	table string
	kind  kind
	// day follows from the table's primary key.
	day string
	// columns gives those of key.
	columns map[string]string
}

func micro(column string) string { return "toUnixTimestamp64Micro(" + column + ")" }

var historyListings = []listing{
	{row.Traces, kindTrace, "toDate(timestamp)", map[string]string{
		"trace_id": "id", "span_id": fmt.Sprintf("concat('%s', id)", entity.RootPrefix), "time": micro("timestamp"), "updated": micro("updated_at"),
		"has_trace_fields": fmt.Sprintf(`name != '' OR arraySum(tag -> 16 + length(tag), tags) BETWEEN 1 AND %[1]d
			OR arrayExists(field -> length(ifNull(field, '')) BETWEEN 1 AND %[1]d, [user_id, session_id, release])`, entity.MaxInheritedBytes),
	}},
	{row.Observations, kindObservation, "toDate(start_time)", map[string]string{
		"trace_id": "trace_id", "span_id": "id", "type": "type", "time": micro("start_time"),
		"parent": fmt.Sprintf("ifNull(parent_observation_id, concat('%s', trace_id))", entity.RootPrefix),
	}},
}

var itemListing = listing{row.RunItems, kindItem, "0", map[string]string{
	"trace_id": "trace_id", "span_id": fmt.Sprintf("coalesce(nullIf(observation_id, ''), concat('%s', trace_id))", entity.RootPrefix),
	"time": micro("created_at"), "dataset_id": "dataset_id", "run_id": "dataset_run_id", "item_id": "id",
}}

const eventDay = "toDate(toStartOfMinute(start_time))"

var eventListings = []listing{
	{row.EventsFull, kindFull, eventDay, map[string]string{
		"trace_id": "trace_id", "span_id": "span_id", "time": micro("start_time"), "block": "_block_number", "block_offset": "_block_offset",
		"updated": micro("updated_at"), "has_experiment": "experiment_id != ''",
		"has_trace_fields": "trace_name != '' OR user_id != '' OR session_id != '' OR release != '' OR notEmpty(tags)",
		// Langfuse's own backfill leaves event_bytes 0.
		"writer": fmt.Sprintf(`multiIf(source = 'otel', %d, endsWith(source, '-%s') AND event_bytes > 0, %d,
			endsWith(source, '-%[2]s') OR endsWith(source, '-dual-write'), %[4]d, %d)`, writerOTLP, way, writerBackfill, writerCopy, writerOther),
		"ingestion_api_key": "ingestion_api_key", "ingestion_sdk_name": "ingestion_sdk_name", "ingestion_sdk_version": "ingestion_sdk_version",
	}},
	{row.EventsCore, kindCore, eventDay, map[string]string{
		"trace_id": "trace_id", "span_id": "span_id", "time": micro("start_time"), "block": "_block_number", "block_offset": "_block_offset",
	}},
}

// statement inserts into keys those of the days that the table days names.
func (l listing) statement(keys string) string {
	names, values := []string{"kind", "project_id", "version", "deleted"}, []string{fmt.Sprint(l.kind), "project_id", micro("event_ts"), "is_deleted != 0"}
	for _, name := range slices.Sorted(maps.Keys(l.columns)) {
		names, values = append(names, name), append(values, l.columns[name])
	}
	from := func(final, condition string) string {
		within := fmt.Sprintf("(project_id, %s) IN (SELECT project_id, toDate(day) FROM days)", l.day)
		if l.kind == kindItem {
			within = "project_id IN (SELECT project_id FROM days)"
		}
		return fmt.Sprintf("SELECT %s FROM %s %s WHERE %s AND %s", strings.Join(values, ", "), l.table, final, within, condition)
	}
	var query string
	switch l.kind {
	case kindFull, kindCore:
		query = from("", "true")
	case kindItem:
		query = from("FINAL", "dataset_run_id != ''")
	default:
		// FINAL hides a tombstone, which may outrank a row at another sort key.
		query = from("FINAL", "is_deleted = 0") + " UNION ALL " + from("", "is_deleted != 0")
	}
	return fmt.Sprintf("INSERT INTO %s (%s) SELECT * FROM (%s)", keys, strings.Join(names, ", "), query)
}

// projectDay is a run of rows in a table's primary key.
type projectDay struct {
	ProjectID string `col:"project_id"`
	Day       uint16 `col:"day"`
	Rows      int64  `col:"n"`
}

// slice is what one statement lists.
type slice struct {
	listing
	days []projectDay
	rows int
}

// listKeys fills the scratch table, and returns about how many keys it holds. History goes first:
// an events row that is read later can be newer than its source, which is harmless, but not older.
func (r *run) listKeys(ctx context.Context) (total int, err error) {
	var all []slice
	withHistory := map[string]bool{}
	for _, l := range slices.Concat(historyListings, []listing{itemListing}, eventListings) {
		days, err := selectCurrent[projectDay](ctx, r, l.table,
			fmt.Sprintf("SELECT project_id, toUInt16(%s) AS day, toInt64(count()) AS n FROM %s GROUP BY project_id, day ORDER BY day, project_id", l.day, l.table))
		if err != nil {
			return 0, err
		}
		for _, day := range days {
			if l.kind <= kindObservation && (len(r.Projects) == 0 || slices.Contains(r.Projects, day.ProjectID)) {
				withHistory[day.ProjectID] = true
			}
			if !withHistory[day.ProjectID] {
				continue
			}
			if len(all) == 0 || all[len(all)-1].table != l.table || all[len(all)-1].rows >= listedChunks*DefaultChunk {
				all = append(all, slice{listing: l})
			}
			last := &all[len(all)-1]
			last.days, last.rows, total = append(last.days, day), last.rows+int(day.Rows), total+int(day.Rows)
		}
	}
	for _, project := range r.Projects {
		if !withHistory[project] {
			return 0, fmt.Errorf("the tables traces and observations have no project with the id %q", project)
		}
	}
	done := 0
	for _, s := range all {
		r.Progress(Progress{PhaseListing, done, total})
		statement := s.statement(r.scratch.keys) + " SETTINGS do_not_merge_across_partitions_select_final = 1, min_insert_block_size_rows = 250000, " + r.settings()
		err := r.retry(ctx, "list the keys of "+s.table, func() error {
			return r.ClickHouse.Current(ctx, []string{s.table}, func(q clickhouse.Querier) error {
				return q.Exec(ctx, statement, clickhouse.NewTable("days", s.days))
			})
		})
		if err != nil {
			return 0, err
		}
		done += s.rows
	}
	return total, nil
}

// settings go into every INSERT … SELECT.
func (r *run) settings() string {
	return fmt.Sprintf("max_threads = %d, max_insert_threads = %[1]d, log_comment = %s", r.Threads, clickhouse.Quote(statementMark))
}

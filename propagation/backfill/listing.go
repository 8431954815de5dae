package backfill

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/base/chunk"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/rules/entity"
	"github.com/tracefold/tracefold/internal/rules/eventrow"
	"github.com/tracefold/tracefold/propagation"
)

// rowsPerListing is about how many rows one statement lists. It is far more than a chunk, since a key costs far less
// than a span. A project's day is never split.
const rowsPerListing = 40 * DefaultChunk

// tableID says which table a listed row is from.
type tableID uint8

const (
	inTraces tableID = iota
	inObservations
	inRunItems
	inEventsFull
	inEventsCore
)

// author is what has written a row of events_full.
type author uint8

const (
	byOther author = iota
	// byOTLP is for a row that was written straight from a span.
	byOTLP
	// byPropagation also covers Langfuse's own propagation and backfill.
	byPropagation
	byBackfill
)

// listedRow is all that a survey reads of a row. A trace has the span id of its root. A run item has the id of the
// span that it names.
type listedRow struct {
	Table     tableID `col:"kind"`
	ProjectID string  `col:"project_id"`
	TraceID   string  `col:"trace_id"`
	SpanID    string  `col:"span_id"`
	Type      string  `col:"type"`
	Parent    string  `col:"parent"`
	Time      micros  `col:"time"`
	Version   micros  `col:"version"`
	Updated   micros  `col:"updated"`
	Deleted   bool    `col:"deleted"`

	Author         author `col:"author"`
	HasTraceFields bool   `col:"has_trace_fields"`
	HasExperiment  bool   `col:"has_experiment"`
	Block          uint64 `col:"block"`
	Offset         uint64 `col:"block_offset"`
	itemKey
	row.Attribution
}

// itemKey finds a dataset run item within its project.
type itemKey struct {
	DatasetID string `col:"dataset_id"`
	RunID     string `col:"run_id"`
	ItemID    string `col:"item_id"`
}

// listing says how to list the rows of one table.
type listing struct {
	table string
	id    tableID
	// day is the SQL for a row's day, in a form that the table's primary key can answer.
	day string
	// columns holds the SQL for each column of listedRow that is particular to the table.
	columns map[string]string
}

func inMicros(column string) string { return "toUnixTimestamp64Micro(" + column + ")" }

func rootOf(traceID string) string { return "concat('" + entity.RootPrefix + "', " + traceID + ")" }

const (
	eventDay       = "toDate(toStartOfMinute(start_time))"
	hasTraceFields = "trace_name != '' OR user_id != '' OR session_id != '' OR release != '' OR notEmpty(tags)"
)

// authorSQL tells our backfill from Langfuse's by event_bytes, which Langfuse's leaves 0.
var authorSQL = fmt.Sprintf(`multiIf(
		source = 'otel', %[3]d,
		endsWith(source, '-%[1]s') AND event_bytes > 0, %[4]d,
		endsWith(source, '-%[1]s') OR endsWith(source, '-%[2]s'), %[5]d,
		%[6]d)`,
	sourceSuffix, eventrow.PropagatedSuffix, byOTLP, byBackfill, byPropagation, byOther)

// listings has the history tables first. A row of the events tables that is listed later may then be newer than its
// source, which is harmless, but it cannot be older.
var listings = []listing{
	{table: row.Traces, id: inTraces, day: "toDate(timestamp)", columns: map[string]string{
		"trace_id":         "id",
		"span_id":          rootOf("id"),
		"time":             inMicros("timestamp"),
		"updated":          inMicros("updated_at"),
		"has_trace_fields": propagation.GivesTraceFields(),
	}},
	{table: row.Observations, id: inObservations, day: "toDate(start_time)", columns: map[string]string{
		"trace_id": "trace_id",
		"span_id":  "id",
		"type":     "type",
		"time":     inMicros("start_time"),
		"parent":   "ifNull(parent_observation_id, " + rootOf("trace_id") + ")",
	}},
	{table: row.RunItems, id: inRunItems, day: "0", columns: map[string]string{
		"trace_id":   "trace_id",
		"span_id":    "coalesce(nullIf(observation_id, ''), " + rootOf("trace_id") + ")",
		"time":       inMicros("created_at"),
		"dataset_id": "dataset_id",
		"run_id":     "dataset_run_id",
		"item_id":    "id",
	}},
	{table: row.EventsFull, id: inEventsFull, day: eventDay, columns: map[string]string{
		"trace_id":              "trace_id",
		"span_id":               "span_id",
		"time":                  inMicros("start_time"),
		"block":                 "_block_number",
		"block_offset":          "_block_offset",
		"updated":               inMicros("updated_at"),
		"has_experiment":        "experiment_id != ''",
		"has_trace_fields":      hasTraceFields,
		"author":                authorSQL,
		"ingestion_api_key":     "ingestion_api_key",
		"ingestion_sdk_name":    "ingestion_sdk_name",
		"ingestion_sdk_version": "ingestion_sdk_version",
	}},
	{table: row.EventsCore, id: inEventsCore, day: eventDay, columns: map[string]string{
		"trace_id":     "trace_id",
		"span_id":      "span_id",
		"time":         inMicros("start_time"),
		"block":        "_block_number",
		"block_offset": "_block_offset",
	}},
}

// statement lists into the table target the rows of the days that the external table days names.
func (l listing) statement(target string) string {
	names := []string{"kind", "project_id", "version", "deleted"}
	values := []string{fmt.Sprint(l.id), "project_id", inMicros("event_ts"), "is_deleted != 0"}
	for _, name := range slices.Sorted(maps.Keys(l.columns)) {
		names = append(names, name)
		values = append(values, l.columns[name])
	}
	selectRows := "SELECT " + strings.Join(values, ", ") + " FROM " + l.table
	onDays := " WHERE (project_id, " + l.day + ") IN (SELECT project_id, toDate(day) FROM days)"
	var query string
	switch l.id {
	case inEventsFull, inEventsCore:
		query = selectRows + onDays
	case inRunItems:
		query = selectRows + " FINAL WHERE project_id IN (SELECT project_id FROM days) AND dataset_run_id != ''"
	default:
		// FINAL hides a tombstone, which may outrank a row at another sort key.
		live := selectRows + " FINAL" + onDays + " AND is_deleted = 0"
		tombstones := selectRows + onDays + " AND is_deleted != 0"
		query = live + " UNION ALL " + tombstones
	}
	return fmt.Sprintf("INSERT INTO %s (%s) SELECT * FROM (%s)", target, strings.Join(names, ", "), query)
}

// projectDay is a range of rows in a table's primary key.
type projectDay struct {
	ProjectID string `col:"project_id"`
	Day       uint16 `col:"day"`
	Rows      int64  `col:"n"`
}

func (d projectDay) rows() int { return int(d.Rows) }

// listRows fills the scratch table of listed rows, and returns about how many it holds.
func (r *run) listRows(ctx context.Context) (total int, err error) {
	daysByTable, total, err := r.findDays(ctx)
	if err != nil {
		return 0, err
	}
	done := 0
	for _, l := range listings {
		statement := l.statement(r.scratch.rows) + " SETTINGS min_insert_block_size_rows = 250000, " + r.settings()
		for days := range chunk.ByWeight(daysByTable[l.id], rowsPerListing, projectDay.rows) {
			r.Progress(Progress{Phase: PhaseListing, Done: done, Total: total})
			err := r.retry(ctx, "list the keys of "+l.table, func() error {
				return r.ClickHouse.Current(ctx, []string{l.table}, func(q clickhouse.Querier) error {
					return q.Exec(ctx, statement, clickhouse.NewTable("days", days))
				})
			})
			if err != nil {
				return 0, err
			}
			for _, day := range days {
				done += day.rows()
			}
		}
	}
	return total, nil
}

// findDays returns the days on which each table has rows of the run's projects, and the number of those rows. It
// leaves out the projects that have no history.
func (r *run) findDays(ctx context.Context) (daysByTable map[tableID][]projectDay, total int, err error) {
	daysByTable = map[tableID][]projectDay{}
	hasHistory := map[string]bool{}
	for _, l := range listings {
		query := "SELECT project_id, toUInt16(" + l.day + ") AS day, toInt64(count()) AS n FROM " + l.table +
			" GROUP BY project_id, day ORDER BY day, project_id"
		days, err := selectCurrent[projectDay](ctx, r, l.table, query)
		if err != nil {
			return nil, 0, err
		}
		isHistory := l.id == inTraces || l.id == inObservations
		for _, day := range days {
			if isHistory && (len(r.Projects) == 0 || slices.Contains(r.Projects, day.ProjectID)) {
				hasHistory[day.ProjectID] = true
			}
			if hasHistory[day.ProjectID] {
				daysByTable[l.id] = append(daysByTable[l.id], day)
				total += day.rows()
			}
		}
	}
	for _, project := range r.Projects {
		if !hasHistory[project] {
			return nil, 0, fmt.Errorf("the tables traces and observations have no project with the id %q", project)
		}
	}
	return daysByTable, total, nil
}

// settings go into every INSERT … SELECT.
func (r *run) settings() string {
	return fmt.Sprintf("max_threads = %d, max_insert_threads = %[1]d, log_comment = %s, %s",
		r.Threads, clickhouse.Quote(statementMark), "do_not_merge_across_partitions_select_final = 1")
}

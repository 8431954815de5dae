package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
)

const (
	traces            = "traces"
	observationsTable = "observations"
	scoresTable       = "scores"
	eventsFull        = "events_full"
	eventsCore        = "events_core"
	staging           = "tracefold_staging"
	summaries         = "tracefold_summaries"

	// coreLength is where events_core cuts input and output.
	coreLength = 200
)

// column is a field of the expected rows, and the SQL that prints it.
type column struct{ name, sql string }

// table says how a table is read. The columns that are left out are the times of writing, the size of a row and
// the key of its raw object, which depend on when the events arrived, and those of features that the load does not use.
type table struct {
	name string
	// final says that its readers read it with FINAL.
	final bool
	// identity holds the columns that name a row's entity.
	identity []string
	// traceColumn holds the id of a row's trace.
	traceColumn string
	columns     []column
}

// printed prints each of names through an expression, in which %[1]s stands for the column.
func printed(expression, names string) (columns []column) {
	for name := range strings.FieldsSeq(names) {
		columns = append(columns, column{name, fmt.Sprintf(expression, name)})
	}
	return columns
}

const (
	asText   = "ifNull(toString(%[1]s), '')"
	asNumber = "ifNull(toString(nullIf(%[1]s, 0)), '')"
	asTime   = "ifNull(toString(toUnixTimestamp64Micro(%[1]s)), '')"
	asList   = "arrayStringConcat(%[1]s, ' ')"
	asFlag   = "if(%[1]s, 'true', '')"
	asPairs  = `arrayStringConcat(
		arraySort(arrayMap((k, v) -> concat(k, '=', toString(v)), mapKeys(%[1]s), mapValues(%[1]s))), ' ')`
)

// stepColumns are those that observations and the events tables share.
var stepColumns = slices.Concat(
	printed(asText, `project_id trace_id type name environment version level status_message input output
		provided_model_name usage_pricing_tier_id usage_pricing_tier_name prompt_id prompt_name prompt_version`),
	printed(asTime, "start_time end_time completion_start_time"),
	printed(asPairs, "provided_usage_details usage_details provided_cost_details cost_details tool_definitions"),
	printed(asList, "tool_calls tool_call_names"),
	printed(asNumber, "total_cost is_deleted"),
	printed("ifNull(nullIf(%[1]s, '{}'), '')", "model_parameters"),
)

var eventColumns = slices.Concat(
	stepColumns,
	printed(asText, `span_id parent_span_id trace_name user_id session_id release model_id source
		service_name service_version scope_name scope_version ingestion_api_key`),
	printed(asList, "tags"),
	printed(asFlag, "public bookmarked is_app_root"),
	printed(asNumber, "calculated_input_cost calculated_output_cost calculated_total_cost"),
	[]column{eventMetadata},
)

var eventMetadata = column{"metadata", fmt.Sprintf(asPairs, "mapFromArrays(metadata_names, metadata_values)")}

var tables = []table{
	{
		name: traces, final: true, identity: []string{"project_id", "id"}, traceColumn: "id",
		columns: slices.Concat(
			printed(asText, "project_id id name environment user_id session_id release version input output"),
			printed(asTime, "timestamp"),
			printed(asList, "tags"),
			printed(asPairs, "metadata"),
			printed(asFlag, "public bookmarked"),
		),
	},
	{
		name: observationsTable, final: true, identity: []string{"project_id", "trace_id", "id"},
		traceColumn: "trace_id",
		columns: slices.Concat(
			stepColumns,
			printed(asText, "id parent_observation_id"),
			printed(asPairs, "metadata"),
			[]column{{"model_id", fmt.Sprintf(asText, "internal_model_id")}},
		),
	},
	{
		name: scoresTable, final: true, identity: []string{"project_id", "id"}, traceColumn: "trace_id",
		columns: slices.Concat(
			printed(asText, `project_id id trace_id observation_id session_id name value string_value long_string_value
				data_type source comment environment config_id author_user_id ingestion_api_key`),
			printed(asTime, "timestamp"),
			printed(asPairs, "metadata"),
		),
	},
	{name: eventsFull, identity: spanIdentity, traceColumn: "trace_id", columns: eventColumns},
	{name: eventsCore, identity: spanIdentity, traceColumn: "trace_id", columns: eventColumns},
}

var spanIdentity = []string{"project_id", "trace_id", "span_id"}

func tableNamed(name string) table {
	return tables[slices.IndexFunc(tables, func(t table) bool { return t.name == name })]
}

// between spells that a row's trace id is at least from and, unless to is empty, below to.
func (t table) between(from, to string) string {
	id := "ifNull(" + t.traceColumn + ", '')"
	condition := fmt.Sprintf("%s >= '%s'", id, from)
	if to != "" {
		condition += fmt.Sprintf(" AND %s < '%s'", id, to)
	}
	return condition
}

// rowKey names a trace or a score.
type rowKey struct{ projectID, id string }

// among spells that a row's project and column are those of one of the keys. The load's ids need no escaping.
func among(column string, keys []rowKey) string {
	tuples := make([]string, len(keys))
	for i, key := range keys {
		tuples[i] = fmt.Sprintf("('%s', '%s')", key.projectID, key.id)
	}
	return fmt.Sprintf("(project_id, %s) IN (%s)", column, strings.Join(tuples, ", "))
}

// database runs a query and prints its result in a ClickHouse format.
type database interface {
	Stream(ctx context.Context, query, format string, w io.Writer) error
}

// read returns the rows that meet a condition, as the table's readers see them.
func (t table) read(ctx context.Context, db database, condition string) (rows []fields, err error) {
	expressions := make([]string, len(t.columns))
	for i, c := range t.columns {
		expressions[i] = c.sql
	}
	source := t.name
	if t.final {
		source += " FINAL"
	}
	query := fmt.Sprintf("SELECT %s FROM %s WHERE %s", strings.Join(expressions, ", "), source, condition)
	var output bytes.Buffer
	if err := db.Stream(ctx, query, "JSONCompactEachRow", &output); err != nil {
		return nil, err
	}
	for line := range bytes.Lines(output.Bytes()) {
		var values []string
		if err := json.Unmarshal(line, &values); err != nil {
			return nil, err
		}
		row := fields{}
		for i, value := range values {
			if value != "" {
				row[t.columns[i].name] = value
			}
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func (t table) byIdentity(rows []fields) map[string][]fields {
	grouped := make(map[string][]fields, len(rows))
	for _, row := range rows {
		id := t.identify(row)
		grouped[id] = append(grouped[id], row)
	}
	return grouped
}

func (t table) identify(row fields) string {
	parts := make([]string, len(t.identity))
	for i, name := range t.identity {
		parts[i] = row[name]
	}
	return strings.Join(parts, "/")
}

package main

import (
	"fmt"
	"slices"
	"strings"
)

const (
	traces            = "traces"
	observationsTable = "observations"
	scoresTable       = "scores"
	eventsFull        = "events_full"
	eventsCore        = "events_core"

	// coreLength is where events_core cuts input and output.
	coreLength = 200
)

// column is a field of the expected rows, and the SQL that prints it.
type column struct{ name, sql string }

// table says how a table is read. The columns that are left out are the times of writing, the size of a row and
// the key of its raw object, which depend on when the events arrived, and those of features that the load does not use.
type table struct {
	name string
	// final is how its readers read it.
	final bool
	// identity names a row's entity: the project, then a column that starts with the story's trace id, then any others.
	identity []string
	columns  []column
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
	asPairs  = "arrayStringConcat(arraySort(arrayMap((k, v) -> concat(k, '=', toString(v)), mapKeys(%[1]s), mapValues(%[1]s))), ' ')"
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
	printed(asNumber, "public bookmarked is_app_root calculated_input_cost calculated_output_cost calculated_total_cost"),
	[]column{{"metadata", fmt.Sprintf(asPairs, "mapFromArrays(metadata_names, metadata_values)")}},
)

var tables = []table{
	{traces, true, []string{"project_id", "id"}, slices.Concat(
		printed(asText, "project_id id name environment user_id session_id release version input output"),
		printed(asTime, "timestamp"), printed(asList, "tags"), printed(asPairs, "metadata"), printed(asNumber, "public bookmarked"),
	)},
	{observationsTable, true, []string{"project_id", "id"}, slices.Concat(
		stepColumns, printed(asText, "id parent_observation_id"), printed(asPairs, "metadata"),
		[]column{{"model_id", fmt.Sprintf(asText, "internal_model_id")}},
	)},
	{scoresTable, true, []string{"project_id", "id"}, slices.Concat(
		printed(asText, `project_id id trace_id observation_id session_id name value string_value long_string_value data_type
			source comment environment config_id author_user_id ingestion_api_key`),
		printed(asTime, "timestamp"), printed(asPairs, "metadata"),
	)},
	{eventsFull, false, []string{"project_id", "trace_id", "span_id"}, eventColumns},
	{eventsCore, false, []string{"project_id", "trace_id", "span_id"}, eventColumns},
}

// query selects the rows whose story id is at least from and, unless to is empty, below to.
func (t table) query(from, to string) string {
	expressions := make([]string, len(t.columns))
	for i, c := range t.columns {
		expressions[i] = c.sql
	}
	source, filter := t.name, fmt.Sprintf("%s >= '%s'", t.identity[1], from)
	if t.final {
		source += " FINAL"
	}
	if to != "" {
		filter += fmt.Sprintf(" AND %s < '%s'", t.identity[1], to)
	}
	return fmt.Sprintf("SELECT %s FROM %s WHERE %s", strings.Join(expressions, ", "), source, filter)
}

func (t table) identify(row fields) string {
	parts := make([]string, len(t.identity))
	for i, name := range t.identity {
		parts[i] = row[name]
	}
	return strings.Join(parts, "/")
}

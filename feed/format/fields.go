package format

import (
	"slices"

	"github.com/tracefold/tracefold/internal/base/row"
)

// These lists are a contract with consumers, which docs/use/feed.md describes. A key never changes, because its
// schema's id is among its bytes. A value may gain a field that is optional, and never loses or changes one.

var (
	spanKey = record[row.Event]{name: "SpanKey", fields: slices.Concat(
		stored[row.Event](id, "project_id", "trace_id"),
		renamed[row.Event](id, "id", "span_id"),
	)}
	scoreKey = record[row.Score]{name: "ScoreKey", fields: slices.Concat(
		stored[row.Score](id, "project_id"),
		computed(id, "trace_id", []string{"trace_id"}, scoreTrace),
		stored[row.Score](id, "id"),
	)}
)

var spanValue = record[row.Event]{name: "Span", fields: slices.Concat(
	spanKey.fields,
	versionField[row.Event](),
	renamed[row.Event](id, "parent_observation_id", "parent_span_id"),
	stored[row.Event](text, "type", "name", "level", "environment", "version", "release", "trace_name"),
	stored[row.Event](id, "user_id", "session_id"),
	stored[row.Event](texts, "tags"),
	stored[row.Event](boolean, "is_app_root", "bookmarked", "public"),
	stored[row.Event](moment, "start_time"),
	stored[row.Event](optional(moment), "end_time", "completion_start_time"),
	stored[row.Event](moment, "created_at", "updated_at"),

	stored[row.Event](text, "provided_model_name", "model_id"),
	stored[row.Event](mapOf(count), "usage_details", "provided_usage_details"),
	stored[row.Event](mapOf(money), "cost_details", "provided_cost_details"),
	computed(money, "total_cost", []string{"cost_details"}, totalCost),
	stored[row.Event](optional(text), "usage_pricing_tier_id", "usage_pricing_tier_name"),
	stored[row.Event](text, "prompt_id", "prompt_name"),
	stored[row.Event](optional(smallCount), "prompt_version"),

	stored[row.Event](text, "source", "service_name", "service_version", "scope_name", "scope_version"),
	stored[row.Event](text, "telemetry_sdk_language", "telemetry_sdk_name", "telemetry_sdk_version"),
	stored[row.Event](text, "ingestion_api_key", "ingestion_sdk_name", "ingestion_sdk_version"),

	// An error's message often quotes the input, and some frameworks put prompts among a model's parameters.
	inGroup(groupIO, stored[row.Event](text, "input", "output", "status_message", "model_parameters")),
	inGroup(groupMetadata,
		computed(mapOf(text), "metadata", []string{"metadata_names", "metadata_values"}, spanMetadata),
	),
	inGroup(groupTools,
		stored[row.Event](mapOf(text), "tool_definitions"),
		stored[row.Event](texts, "tool_calls", "tool_call_names"),
	),
	inGroup(groupExperiment,
		stored[row.Event](text, "experiment_id", "experiment_name", "experiment_description"),
		paired("experiment_metadata"),
		stored[row.Event](text, "experiment_dataset_id", "experiment_item_id"),
		stored[row.Event](optional(moment), "experiment_item_version"),
		stored[row.Event](text, "experiment_item_expected_output", "experiment_item_root_span_id"),
		paired("experiment_item_metadata"),
	),
	truncatedField[row.Event](),
)}

var scoreValue = record[row.Score]{name: "Score", fields: slices.Concat(
	scoreKey.fields,
	versionField[row.Score](),
	stored[row.Score](optional(id), "observation_id", "session_id", "dataset_run_id"),
	stored[row.Score](text, "name", "environment", "source", "data_type"),
	stored[row.Score](finite, "value"),
	computed(optional(text), "string_value", []string{"string_value", "data_type"}, scoreLabel),
	stored[row.Score](optional(id), "config_id", "queue_id", "author_user_id", "execution_trace_id"),
	stored[row.Score](moment, "timestamp", "created_at", "updated_at"),
	stored[row.Score](text, "ingestion_api_key", "ingestion_sdk_name", "ingestion_sdk_version"),

	inGroup(groupIO,
		stored[row.Score](optional(text), "comment"),
		stored[row.Score](text, "long_string_value"),
	),
	inGroup(groupMetadata, stored[row.Score](mapOf(text), "metadata")),
	truncatedField[row.Score](),
)}

func totalCost(span *row.Event, _ groupSet) row.Money {
	total, _ := span.CostDetails.Get("total")
	return total
}

// spanMetadata leaves out the trace's input and output, which a span keeps in its metadata, unless they are asked for.
func spanMetadata(span *row.Event, groups groupSet) row.Map[string] {
	metadata := pairs(span.MetadataNames, span.MetadataValues)
	if groups.has(groupIO) {
		return metadata
	}
	return slices.DeleteFunc(metadata, func(entry row.Entry[string]) bool {
		return entry.Key == row.TraceInputName || entry.Key == row.TraceOutputName
	})
}

func scoreTrace(score *row.Score, _ groupSet) string { return row.Text(score.TraceID) }

// scoreLabel leaves out the free text of a TEXT score, unless content is asked for.
func scoreLabel(score *row.Score, groups groupSet) *string {
	if score.DataType == "TEXT" && !groups.has(groupIO) {
		return nil
	}
	return score.StringValue
}

// paired is a map that the events tables store as an array of names and an array of values.
func paired(name string) []field[row.Event] {
	columns := []string{name + "_names", name + "_values"}
	names, values := getter[row.Event, []string](columns[0]), getter[row.Event, []string](columns[1])
	return computed(mapOf(text), name, columns, func(span *row.Event, _ groupSet) row.Map[string] {
		return pairs(names(span), values(span))
	})
}

func pairs(names, values []string) row.Map[string] {
	entries := make(row.Map[string], min(len(names), len(values)))
	for i := range entries {
		entries[i] = row.Entry[string]{Key: names[i], Value: values[i]}
	}
	return entries
}

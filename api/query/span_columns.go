package query

import (
	"fmt"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/entity"
	"github.com/tracefold/tracefold/internal/rules/filter"
)

const (
	isRoot = row.IsRoot
	// isTraceSpan is true of the span that is made of a trace of the batch API. Nobody sent it as an observation.
	isTraceSpan = "(span_id = concat('" + entity.RootPrefix + "', trace_id))"
)

// tokens adds up a side of the usage, which is input or output, or gives its total.
// The sum is of floats, so that it cannot overflow.
func tokens(side string) string {
	if side == "total" {
		return "toFloat64(usage_details['total'])"
	}
	const sum = `arraySum((k, v) -> if(position(lower(k), '%s') > 0, toFloat64(v), 0),
		usage_details.keys, usage_details.values)`
	return fmt.Sprintf(sum, side)
}

// cost does for the cost details what tokens does for the usage.
func cost(side string) string {
	if side == "total" {
		return "cost_details['total']"
	}
	const sum = "arraySum(arrayFilter((v, k) -> position(lower(k), '%s') > 0, cost_details.values, cost_details.keys))"
	return fmt.Sprintf(sum, side)
}

func micros(from, to string) string {
	return fmt.Sprintf("(toUnixTimestamp64Micro(%s) - toUnixTimestamp64Micro(%s))", to, from)
}

func seconds(from, to string) string { return "(" + micros(from, to) + " / 1e6)" }

func perSecond(count, from, to string) string {
	return count + " / nullIf(" + seconds(from, to) + ", 0)"
}

// spanMetadataAt is the whole first value under a key, which is given as SQL.
func spanMetadataAt(key string) string {
	return "metadata_values[indexOf(metadata_names, " + key + ")]"
}

func inMetadata(name string) string { return spanMetadataAt("'" + name + "'") }

// spanColumns are filter.EventColumns in SQL. For traceName, see withTraceName.
var spanColumns = map[string]column{
	"id":                  text("span_id"),
	"traceId":             text("trace_id"),
	"parentObservationId": optional("parent_span_id"),
	"name":                text("name"),
	"type":                text("type"),
	"level":               text("level"),
	"statusMessage":       text("status_message"),
	"environment":         text("environment"),
	"traceEnvironment":    text("environment"),
	"version":             text("version"),
	"release":             optional("release"),
	"userId":              text("user_id"),
	"sessionId":           text("session_id"),
	"traceName":           text("trace_name"),
	"model":               text("provided_model_name"),
	"providedModelName":   text("provided_model_name"),
	"modelId":             text("model_id"),
	"promptName":          text("prompt_name"),
	"experimentId":        optional("experiment_id"),
	"experimentName":      text("experiment_name"),
	"experimentDatasetId": text("experiment_dataset_id"),
	"ingestionApiKey":     text("ingestion_api_key"),
	"ingestionSdkName":    text("ingestion_sdk_name"),
	"ingestionSdkVersion": text("ingestion_sdk_version"),
	"ingestionSource":     text("source"),
	"evaluatorId":         text(inMetadata(filter.EvaluatorKey)),
	"ruleId":              text(inMetadata(filter.RuleKey)),

	"startTime": datetime("start_time"),
	"endTime":   datetime("end_time"),

	"latency":          number(seconds("start_time", "end_time")),
	"timeToFirstToken": number(seconds("start_time", "completion_start_time")),
	"tokensPerSecond":  number(perSecond(tokens("output"), "start_time", "end_time")),
	"inputTokens":      number(tokens("input")),
	"outputTokens":     number(tokens("output")),
	"totalTokens":      number(tokens("total")),
	"tokens":           number(tokens("total")),
	"inputCost":        number(cost("input")),
	"outputCost":       number(cost("output")),
	"totalCost":        number(cost("total")),
	"promptVersion":    number("prompt_version"),
	"toolDefinitions":  number("length(tool_definitions)"),
	"toolCalls":        number("length(tool_calls)"),

	"tags":            array("tags"),
	"traceTags":       array("tags"),
	"toolNames":       array("mapKeys(tool_definitions)"),
	"calledToolNames": array("tool_call_names"),

	"isRootObservation":        boolean(isRoot),
	"hasParentObservation":     boolean("parent_span_id != ''"),
	"hasInput":                 boolean(startOf + "input != ''"),
	"hasOutput":                boolean(startOf + "output != ''"),
	"isExperimentItemRootSpan": boolean("experiment_item_root_span_id = span_id"),

	"input":    content("input"),
	"output":   content("output"),
	"metadata": {kind: filter.MetadataColumn, test: testMetadata},
}

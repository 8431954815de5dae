package query

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/rules/filter"
)

// view is a set of rows with the dimensions and measures that a metrics query can name.
type view struct {
	table, rows, timeColumn string
	dimensions              map[string]column
	measures                map[string]measure
	metadata                column
	// metadataAt returns the SQL for the value under a key, which is given as SQL too.
	metadataAt func(key string) string
	// joins returns the LEFT JOIN that gives the columns whose names start with each key. No lookback window applies,
	// and each has at most one row for a row of the view, so none drops or multiplies any.
	joins func(r *request, inRange string) map[string]string
}

type measure struct {
	sql string
	// isText allows only count and uniq.
	isText bool
	// by is a dimension that the measure brings along.
	by string
}

// unbounded dimensions can have a value for every row.
var unbounded = strings.Fields(`id traceId parentObservationId observationId userId sessionId
	experimentId experimentName experimentDatasetId datasetRunId evaluatorId`)

// These dimensions take a key. The first is of the span or the score itself, and the second of its trace.
const (
	ownMetadata   = "metadata"
	traceMetadata = "traceMetadata"
)

// traceMetadataJoin gives the column alias the value under a key on the highest span of the trace that has one.
func (v view) traceMetadataJoin(r *request, inRange, alias, key string) string {
	// A test with has would go to the text index, with which ClickHouse 26.7 loses the columns of this PREWHERE.
	value := spanMetadataAt(key)
	return fmt.Sprintf(`(
		SELECT trace_id AS %[1]s_of, %[2]s AS %[1]s FROM events FINAL
		PREWHERE %[3]s AND trace_id IN (SELECT ifNull(trace_id, '') FROM %[4]s WHERE %[5]s)
		WHERE %[6]s != '' GROUP BY trace_id
	) AS %[1]s_traces ON %[1]s_of = trace_id`, alias, first(value), r.inProject, v.table, inRange, value)
}

// exploded dimensions make one row of each element.
var exploded = []string{"toolNames", "calledToolNames"}

const (
	costType  = "arrayJoin(mapKeys(cost_details))"
	usageType = "arrayJoin(mapKeys(usage_details))"
)

func millis(from, to string) measure { return measure{sql: micros(from, to) + " / 1e3"} }

var spanView = view{
	table: "events", rows: all(), timeColumn: "start_time",
	metadata: spanColumns["metadata"], metadataAt: spanMetadataAt,
	dimensions: map[string]column{
		"id":                  text("span_id"),
		"traceId":             text("trace_id"),
		"parentObservationId": optional("parent_span_id"),
		"userId":              optional("user_id"),
		"sessionId":           optional("session_id"),
		"experimentId":        optional("experiment_id"),
		"experimentName":      optional("experiment_name"),
		"experimentDatasetId": optional("experiment_dataset_id"),
		"environment":         text("environment"),
		"type":                text("type"),
		"name":                optional("name"),
		"level":               text("level"),
		"version":             optional("version"),
		"release":             optional("release"),
		"providedModelName":   optional("provided_model_name"),
		"promptName":          optional("prompt_name"),
		"promptVersion":       number("prompt_version"),
		"isRootObservation":   boolean("toBool" + isRoot),
		"traceName":           optional("if(trace_name = '', of_trace_name, trace_name)"),
		"traceRelease":        optional("release"),
		"traceVersion":        optional("version"),
		"startTimeMonth":      text("formatDateTime(start_time, '%Y-%m', 'UTC')"),
		"tags":                spanColumns["tags"],
		"toolNames":           spanColumns["toolNames"],
		"calledToolNames":     spanColumns["calledToolNames"],
		"costType":            text(costType),
		"usageType":           text(usageType),
	},
	measures: map[string]measure{
		"count":                 {sql: "1"},
		"traceId":               {sql: "trace_id", isText: true},
		"uniqueUserIds":         {sql: "nullIf(user_id, '')", isText: true},
		"uniqueSessionIds":      {sql: "nullIf(session_id, '')", isText: true},
		"latency":               millis("start_time", "end_time"),
		"timeToFirstToken":      millis("start_time", "completion_start_time"),
		"streamingLatency":      millis("completion_start_time", "end_time"),
		"inputTokens":           {sql: tokens("input")},
		"outputTokens":          {sql: tokens("output")},
		"totalTokens":           {sql: tokens("total")},
		"inputCost":             {sql: cost("input")},
		"outputCost":            {sql: cost("output")},
		"totalCost":             {sql: cost("total")},
		"tokensPerSecond":       {sql: perSecond(tokens("total"), "start_time", "end_time")},
		"outputTokensPerSecond": {sql: perSecond(tokens("output"), "completion_start_time", "end_time")},
		"toolDefinitions":       {sql: "nullIf(length(tool_definitions), 0)"},
		"toolCalls":             {sql: "nullIf(length(tool_calls), 0)"},
		"countScores":           {sql: "of_scores_count"},
		"costByType":            {sql: "cost_details[" + costType + "]", by: "costType"},
		"usageByType":           {sql: "toFloat64(usage_details[" + usageType + "])", by: "usageType"},
	},
	joins: spanJoins,
}

func spanJoins(r *request, inRange string) map[string]string {
	names := r.namesOfTraces(ofTracesWith(inRange, "trace_name = ''"))
	return map[string]string{
		"of_trace_": "(" + names + ") AS traced ON of_trace_id = trace_id",
		"of_scores_": `(
			SELECT ifNull(trace_id, '') AS of_scores_trace, ifNull(observation_id, '') AS of_scores_span,
				uniqExact(id) AS of_scores_count
			FROM scores FINAL WHERE ` + r.inProject + ` AND observation_id != '' GROUP BY 1, 2
		) AS scored ON of_scores_trace = trace_id AND of_scores_span = span_id`,
	}
}

func scoreView(dataTypes, dimension string, value column, hasNumbers bool) view {
	v := view{
		table:      "scores",
		rows:       "data_type IN (" + dataTypes + ")",
		timeColumn: "timestamp",
		metadata:   scoreColumns["metadata"],
		metadataAt: func(key string) string { return "metadata[" + key + "]" },
		measures:   map[string]measure{"count": {sql: "1"}},
		joins:      scoreJoins,
		dimensions: map[string]column{
			dimension:                  value,
			"evaluatorId":              optional("metadata['" + filter.EvaluatorKey + "']"),
			"timestampMonth":           text("formatDateTime(timestamp, '%Y-%m', 'UTC')"),
			"timestampDay":             text("formatDateTime(timestamp, '%Y-%m-%d', 'UTC')"),
			"traceName":                optional("of_trace_name"),
			"userId":                   optional("of_trace_user"),
			"tags":                     array("of_trace_tags"),
			"traceRelease":             optional("of_trace_release"),
			"traceVersion":             optional("of_trace_version"),
			"observationName":          optional("of_span_name"),
			"observationModelName":     optional("of_span_model"),
			"observationPromptName":    optional("of_span_prompt"),
			"observationPromptVersion": number("of_span_prompt_version"),
			"experimentName":           optional("of_span_experiment"),
			"experimentId":             optional("of_span_experiment_id"),
		},
	}
	for _, name := range []string{
		"id", "traceId", "observationId", "sessionId", "datasetRunId",
		"environment", "name", "source", "dataType", "configId",
	} {
		v.dimensions[name] = scoreColumns[name]
	}
	if hasNumbers {
		v.measures["value"] = measure{sql: "value"}
	}
	return v
}

func scoreJoins(r *request, inRange string) map[string]string {
	spans := fmt.Sprintf("events FINAL PREWHERE %s AND trace_id IN (SELECT ifNull(trace_id, '') FROM scores WHERE %s)",
		r.inProject, inRange)
	return map[string]string{
		"of_trace_": fmt.Sprintf(`(
			SELECT trace_id AS of_trace_id, %s AS of_trace_name, %s AS of_trace_user, %s AS of_trace_tags,
				%s AS of_trace_release, %s AS of_trace_version
			FROM %s GROUP BY trace_id
		) AS traced ON of_trace_id = trace_id`,
			traceName, first("user_id"), traceTags, first("release"), traceVersion, spans),
		"of_span_": `(
			SELECT trace_id AS of_span_trace, span_id AS of_span_id, name AS of_span_name,
				provided_model_name AS of_span_model, prompt_name AS of_span_prompt,
				prompt_version AS of_span_prompt_version,
				experiment_name AS of_span_experiment, experiment_id AS of_span_experiment_id
			FROM ` + spans + ` LIMIT 1 BY trace_id, span_id
		) AS spanned ON of_span_trace = trace_id AND of_span_id = observation_id`,
	}
}

var views = map[string]view{
	"observations":       spanView,
	"scores-numeric":     scoreView("'NUMERIC', 'BOOLEAN'", "value", number("value"), true),
	"scores-boolean":     scoreView("'BOOLEAN'", "booleanValue", boolean("toBool(value = 1)"), true),
	"scores-categorical": scoreView("'CATEGORICAL'", "stringValue", scoreColumns["stringValue"], false),
}

// filterColumns are the dimensions, the metadata and the time.
func (v view) filterColumns() map[string]column {
	columns := maps.Clone(v.dimensions)
	columns["metadata"] = v.metadata
	columns[v.timeColumn] = datetime(v.timeColumn)
	return columns
}

// grouping spells a dimension as a result shows it.
func (v view) grouping(name string) string {
	dimension := v.dimensions[name]
	switch {
	case slices.Contains(exploded, name):
		return "arrayJoin(" + dimension.sql + ")"
	case dimension.optional:
		return "nullIf(" + dimension.sql + ", '')"
	default:
		return dimension.sql
	}
}

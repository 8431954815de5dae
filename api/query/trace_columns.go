package query

import (
	"fmt"

	"github.com/tracefold/tracefold/internal/rules/filter"
)

// A trace is the group of spans with one trace id. Its columns are aggregates over them.

const (
	// hasTraceFields leaves out the observations of the batch API, whose trace has a time and a version of its own.
	hasTraceFields = "(" + isTraceSpan + " OR source = 'otel')"
	traceTimestamp = "ifNull(minOrNullIf(start_time, " + hasTraceFields + "), min(start_time))"
)

// counted is the condition for the spans that count as observations of the traces that begin in a period.
func counted(traces period) string {
	return all("NOT "+isTraceSpan, traces.widen(traceToObservations, observationToTrace).holds("start_time"))
}

// traceColumns returns the columns of the traces that begin in a period.
func traceColumns(traces period) map[string]column {
	counted := counted(traces)
	sum := func(sql string) column { return number(fmt.Sprintf("sumIf(%s, %s)", sql, counted)) }
	count := func(level string) column { return sum("level = '" + level + "'") }
	scored := func(kind filter.Kind, value, dataTypes string) column {
		test := func(r *request, c filter.Condition) string { return r.testScores(traces, value, dataTypes, c) }
		return column{kind: kind, test: test}
	}
	// A trace has the highest level of its observations, or DEFAULT if it has none.
	const levelNames = "'DEBUG', 'DEFAULT', 'WARNING', 'ERROR'"
	level := fmt.Sprintf("['DEFAULT', %[1]s][1 + maxIf(indexOf([%[1]s], toString(level)), %[2]s)]", levelNames, counted)
	start := "minIf(start_time, " + counted + ")"
	end := "maxIf(greatest(start_time, ifNull(end_time, start_time)), " + counted + ")"
	return map[string]column{
		"id":          text("trace_id"),
		"timestamp":   datetime(traceTimestamp),
		"name":        optional(traceName),
		"userId":      optional(first("user_id")),
		"sessionId":   optional(first("session_id")),
		"release":     optional(first("release")),
		"version":     optional(traceVersion),
		"environment": text(first("toString(environment)")),
		"tags":        array(traceTags),
		"public":      boolean("max(public)"),
		"bookmarked":  boolean("max(bookmarked AND parent_span_id = '')"),
		"metadata":    {kind: filter.MetadataColumn, test: testTraceMetadata},
		"latency":     number(seconds(start, end)),

		"level":        text(level),
		"errorCount":   count("ERROR"),
		"warningCount": count("WARNING"),
		"defaultCount": count("DEFAULT"),
		"debugCount":   count("DEBUG"),

		"inputTokens": sum(tokens("input")), "outputTokens": sum(tokens("output")), "totalTokens": sum(tokens("total")),
		"inputCost": sum(cost("input")), "outputCost": sum(cost("output")), "totalCost": sum(cost("total")),

		"scores_avg": scored(filter.ScoreNumbersColumn, "avg(value)", "data_type IN ('NUMERIC', 'BOOLEAN')"),
		"score_categories": scored(filter.ScoreCategoriesColumn,
			"groupUniqArray(ifNull(string_value, ''))", "data_type = 'CATEGORICAL'"),
		"score_booleans": scored(filter.ScoreBooleansColumn,
			"groupUniqArray(if(value = 1, 'true', 'false'))", "data_type = 'BOOLEAN'"),
	}
}

// scoresOfTraces is the condition for the scores of the traces that begin in a period.
func scoresOfTraces(traces period) string {
	return traces.widen(scoreToTrace, always.to).holds("timestamp")
}

// testScores checks that a trace has scores of a name whose value meets c. For "none of" and "<>", that it has none.
func (r *request) testScores(traces period, value, dataTypes string, c filter.Condition) string {
	in := "IN"
	if c.Operator == filter.NoneOf || c.Operator == filter.NotEqual {
		in = "NOT IN"
	}
	if c.Type == filter.BooleanObject {
		c.Options = []string{fmt.Sprint(c.Bool)}
	}
	if c.Type != filter.NumberObject {
		c.Type = filter.ArrayOptions
		c.Operator = filter.AnyOf
	}
	scores := all(r.inProject, "name = "+r.parameters.Text(c.Key), dataTypes, scoresOfTraces(traces))
	return fmt.Sprintf(
		"trace_id %s (SELECT ifNull(trace_id, '') AS scored FROM scores FINAL WHERE %s GROUP BY scored HAVING %s)",
		in, scores, r.test(column{sql: value}, c))
}

// indexed are the columns of a span that an index finds, by the trace's column that is taken from them.
var indexed = map[string]string{"id": "trace_id", "userId": "user_id", "sessionId": "session_id"}

// candidateSpan returns a condition that one of a trace's spans must meet for the trace to meet c, or "" if such a
// condition would rule out few traces. Looking for those spans first is much cheaper than aggregating every trace.
func (r *request) candidateSpan(c filter.Condition) string {
	_, isNegated := opposites[c.Operator]
	switch {
	case c.Column == "metadata":
		return testMetadata(r, c)
	case c.Column == "name" && !isNegated:
		return r.test(optional("trace_name"), c) + " OR " + r.test(optional("name"), c)
	case indexed[c.Column] != "" && (c.Operator == filter.Equal || c.Operator == filter.AnyOf):
		return r.test(text(indexed[c.Column]), c)
	default:
		return ""
	}
}

// ofTracesWith is the condition for the spans of the traces that have a span which meets some conditions.
func ofTracesWith(conditions ...string) string {
	return "trace_id IN (SELECT trace_id FROM events WHERE " + all(conditions...) + ")"
}

// tracesWhere returns the FROM clause of the traces that meet a filter, among the spans that start in a period.
func (r *request) tracesWhere(f filter.Filter, columns map[string]column, spans period) string {
	scope := all(r.inProject, spans.holds("start_time"))
	candidates := []string{scope}
	for _, c := range f {
		if span := r.candidateSpan(c); span != "" {
			candidates = append(candidates, ofTracesWith(scope, span))
		}
	}
	return fmt.Sprintf("events FINAL PREWHERE %s GROUP BY trace_id HAVING %s",
		all(candidates...), r.where(f, columns))
}

package query

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
)

const (
	// newestFirst begins with the minute, which lets ClickHouse read backwards and stop early.
	newestFirst = "toStartOfMinute(start_time) DESC, start_time DESC, xxHash32(trace_id) DESC, span_id DESC"
	// spanKeyColumns are those of a row.SpanKey.
	spanKeyColumns = "project_id, trace_id, span_id, start_time"
	// maxCandidates bounds the keys that newestSpans reads with one statement.
	maxCandidates = 2000
)

var (
	spanTypes = []string{
		"SPAN", "GENERATION", "EVENT", "AGENT", "TOOL", "CHAIN", "RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL",
	}
	levels = []string{"DEBUG", "DEFAULT", "WARNING", "ERROR"}
)

// spanFilter reads the conditions that both versions of the list of observations take.
func (r *request) spanFilter(columns map[string]column) string {
	f := r.filter(columns,
		r.equal("name", "userId", "sessionId", "traceId", "version", "parentObservationId"),
		r.anyOf("environment"),
		among("type", r.choices("type", spanTypes...)),
		among("level", r.choices("level", levels...)),
		r.flag("isRootObservation"),
		r.between("startTime", "fromStartTime", "toStartTime"),
	)
	return r.where(f, withTraceName(columns, f))
}

// spansAt returns the live spans that have one of the keys and meet a condition, newest first.
func spansAt(ctx context.Context, r *request, keys []row.SpanKey, columns, condition string) ([]row.Event, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	sql := fmt.Sprintf("SELECT %s FROM events FINAL PREWHERE %s AND %s WHERE %s ORDER BY %s",
		columns, r.inProject, row.AtKeys(row.SpanIdentity, "span_keys"), condition, newestFirst)
	return fetch[row.Event](ctx, r, sql, clickhouse.NewTable("span_keys", keys))
}

// spanCursor is the last span of a page.
type spanCursor struct {
	StartTime time.Time `json:"lastStartTimeTo"`
	TraceID   string    `json:"lastTraceId"`
	ID        string    `json:"lastId"`
}

func cursorAt(key row.SpanKey) *spanCursor {
	return &spanCursor{key.StartTime.Std(), key.TraceID, key.SpanID}
}

// afterSpan returns the condition for the spans that follow a cursor in the order newestFirst.
func (r *request) afterSpan(cursor *spanCursor) string {
	if cursor == nil {
		return all()
	}
	if cursor.StartTime.IsZero() {
		r.rejectCursor()
	}
	return fmt.Sprintf(
		"start_time <= %[1]s AND (start_time, xxHash32(trace_id), span_id) < (%[1]s, xxHash32(%[2]s), %[3]s)",
		cursorTime(cursor.StartTime), r.parameters.Text(cursor.TraceID), r.parameters.Text(cursor.ID))
}

// newestSpans returns the first live spans after a cursor that meet a condition: at least count, if there are so many.
//
// FINAL cannot stop early. So the candidates are found without it, among all versions of all spans, and then the live
// version of each candidate is tested again.
func newestSpans(
	ctx context.Context, r *request, cursor *spanCursor, count int, columns, condition string,
) ([]row.Event, error) {
	var spans []row.Event
	for limit := count; len(spans) < count; limit = min(2*limit, maxCandidates) {
		sql := fmt.Sprintf("SELECT %s FROM events WHERE %s ORDER BY %s LIMIT %d",
			spanKeyColumns, all(r.inProject, r.afterSpan(cursor), condition), newestFirst, limit)
		candidates, err := fetch[row.SpanKey](ctx, r, sql)
		if err != nil {
			return nil, err
		}
		live, err := spansAt(ctx, r, candidates, columns, condition)
		if err != nil {
			return nil, err
		}
		spans = append(spans, live...)
		if len(candidates) < limit {
			break
		}
		cursor = cursorAt(candidates[len(candidates)-1])
	}
	return spans, nil
}

// listSpans is version 2 of the list of observations.
func listSpans(ctx context.Context, r *request) (any, error) {
	if slices.Contains(r.choices("parseIoAsJson", "true", "false"), "true") {
		r.reject("parseIoAsJson", "must be false: input and output are returned as they are stored")
	}
	chosen := r.groups(mapped(spanGroups, func(group *spanGroup) string { return group.name }), "basic")
	chosen["core"] = true
	groups := slices.DeleteFunc(slices.Clone(spanGroups), func(group spanGroup) bool { return !chosen[group.name] })
	limit := r.number("limit", 50, 0, 1000)
	spans, err := newestSpans(ctx, r, readCursor[spanCursor](r), limit+1, columnsOf(groups), r.spanFilter(spanColumns))
	if err == nil && chosen["trace_context"] {
		err = fillTraceNames(ctx, r, spans)
	}
	if err != nil {
		return nil, err
	}
	meta := object{}
	if len(spans) > limit && limit > 0 {
		meta["cursor"] = writeCursor(base64.StdEncoding, cursorAt(spans[limit-1].Key()))
	}
	items := mapped(spans[:min(len(spans), limit)], func(e *row.Event) object {
		item := object{}
		for _, group := range groups {
			maps.Copy(item, group.show(r, e))
		}
		return item
	})
	return object{"meta": meta, "data": items}, nil
}

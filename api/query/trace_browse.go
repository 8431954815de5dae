package query

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/filter"
)

// The console's list of traces. Unlike Langfuse's, it ignores letter case and pages by cursor.

// maxSources bounds the spans in which the console looks for a trace's input, output and metadata.
const maxSources = 100

// fewSources is the column t_sources within that bound.
var fewSources = fmt.Sprintf("arraySlice(%s, 1, %d) AS t_sources", traceSources, maxSources)

// traceCursor is the last trace of a page.
type traceCursor struct {
	Timestamp time.Time `json:"at"`
	ID        string    `json:"id"`
}

// listedTrace is a trace's place in the list.
type listedTrace struct {
	ID        string   `col:"trace_id"`
	Timestamp row.Time `col:"t_timestamp"`
	// Matches counts the traces of this page and of all later ones.
	Matches uint64 `col:"matches"`
}

// BrowseTraces returns a page of traces, newest first, with the start of their inputs.
func BrowseTraces(ctx context.Context, r *request) (any, error) {
	limit := r.number("limit", 25, 1, 100)
	f := slices.Concat(
		r.between("timestamp", "fromTimestamp", "toTimestamp"),
		among("level", r.choices("level", levels...)),
	)
	traces := periodOf(f, "timestamp")
	spans := traces.widen(observationToTrace, observationToTrace)
	sql := fmt.Sprintf(`
		SELECT trace_id, %s AS t_timestamp, count() OVER () AS matches
		FROM %s ORDER BY t_timestamp DESC, trace_id DESC LIMIT %d`,
		traceTimestamp, r.browsedTraces(f, traceColumns(traces), spans), limit)
	page, err := fetch[listedTrace](ctx, r, sql)
	if err != nil {
		return nil, err
	}

	ids := mapped(page, func(t *listedTrace) string { return t.ID })
	set, err := aggregateTraces(ctx, r, ids, traces, spans, fewSources+", countIf("+counted(traces)+") AS t_count")
	if err == nil {
		err = set.readSources(ctx, r, "events_truncated")
	}
	items := mapped(set, func(t *trace) object {
		item := traceTotals(t)
		item["input"] = t.content().input
		return item
	})
	answer := object{"traces": items, "matches": 0}
	if len(page) > 0 {
		last := page[len(page)-1]
		answer["matches"] = last.Matches
		if last.Matches > uint64(len(page)) {
			answer["cursor"] = writeCursor(base64.RawURLEncoding, traceCursor{last.Timestamp.Std(), last.ID})
		}
	}
	return answer, err
}

// traceTotals is what the console shows of a trace, both in the list and when it is open.
func traceTotals(t *trace) object {
	return object{
		"id": t.ID, "name": t.Name, "timestamp": jsonTime(t.Timestamp), "level": t.Level, "tags": orEmpty(t.Tags),
		"userId": t.UserID, "sessionId": t.SessionID, "environment": t.Environment, "release": t.Release,
		"version": t.Version, "spans": t.SpanCount, "latency": t.Latency, "tokens": t.Tokens,
		"cost": json.Number(t.Cost),
	}
}

// browsedTraces returns the FROM clause of the traces that meet a filter and the searches, and follow the cursor.
func (r *request) browsedTraces(f filter.Filter, columns map[string]column, spans period) string {
	scope := all(r.inProject, spans.holds("start_time"))
	candidates := []string{scope}
	conditions := []string{r.where(f, columns)}
	for _, s := range traceSearches {
		if text := strings.TrimSpace(r.Values.Get(s.parameter)); text != "" {
			holds := s.test(r, text)
			inSpan := mapped(s.from, func(name *string) string { return holds(*name) })
			candidates = append(candidates, ofTracesWith(scope, strings.Join(inSpan, " OR ")))
			conditions = append(conditions, holds(columns[s.column].sql))
		}
	}
	if id := strings.TrimSpace(r.Values.Get("traceId")); id != "" {
		// Whole spellings let the index find the trace among those of all time.
		ids := []string{id, strings.ToLower(id), strings.ToUpper(id)}
		candidates = append(candidates, "trace_id IN "+r.parameters.Texts(ids))
	}
	if cursor := readCursor[traceCursor](r); cursor != nil {
		conditions = append(conditions, fmt.Sprintf("(%s, trace_id) < (%s, %s)",
			traceTimestamp, cursorTime(cursor.Timestamp), r.parameters.Text(cursor.ID)))
	}
	return fmt.Sprintf("events FINAL PREWHERE %s GROUP BY trace_id HAVING %s", all(candidates...), all(conditions...))
}

// textTest returns the condition that an expression matches what was typed.
type textTest func(sql string) string

// traceSearches each test a column of a trace. The trace takes it from one of the columns of its spans in from, so
// only the traces that have a matching span need to be aggregated.
var traceSearches = []struct {
	parameter, column string
	from              []string
	test              func(r *request, text string) textTest
}{
	{"name", "name", []string{"trace_name", "name"}, containing},
	{"userId", "userId", []string{"user_id"}, beingID},
	{"sessionId", "sessionId", []string{"session_id"}, beingID},
	{"environment", "environment", []string{"environment"}, being},
	{"tag", "tags", []string{"tags"}, listing},
}

func containing(r *request, text string) textTest {
	wanted := r.parameters.Text(text)
	return func(sql string) string { return fmt.Sprintf("position(lowerUTF8(%s), lowerUTF8(%s)) > 0", sql, wanted) }
}

func being(r *request, text string) textTest {
	wanted := r.parameters.Text(text)
	return func(sql string) string { return fmt.Sprintf("lowerUTF8(%s) = lowerUTF8(%s)", sql, wanted) }
}

// beingID also finds the pseudonym that masking has given the id as it was typed.
func beingID(r *request, text string) textTest {
	is, stored := being(r, text), r.parameters.Texts(r.storedIDs(text))
	return func(sql string) string { return fmt.Sprintf("%s OR %s IN %s", is(sql), sql, stored) }
}

func listing(r *request, text string) textTest {
	is := being(r, text)
	return func(sql string) string { return fmt.Sprintf("arrayExists(item -> %s, %s)", is("item"), sql) }
}

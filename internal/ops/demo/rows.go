package demo

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/client/clickhouse"
)

// Span is a stored span, with its values as they are shown.
type Span struct {
	Trace  string `col:"trace_name"`
	User   string `col:"user_id"`
	Name   string `col:"name"`
	Type   string `col:"type"`
	Model  string `col:"provided_model_name"`
	Tokens string `col:"tokens"`
	Cost   string `col:"cost"`
	Millis string `col:"millis"`
}

// Score is a stored score.
type Score struct {
	Name    string  `col:"name"`
	Value   float64 `col:"value"`
	TraceID string  `col:"trace"`
}

// Both queries take a list of trace ids.
const (
	spansQuery = `
		SELECT trace_name, user_id, name, type, provided_model_name,
			if(empty(usage_details), '', toString(usage_details['total'])) AS tokens,
			if(empty(cost_details), '', toString(total_cost)) AS cost,
			ifNull(toString(dateDiff('millisecond', start_time, end_time)), '') AS millis
		FROM events_core FINAL WHERE start_time > now() - INTERVAL 1 HOUR AND trace_name != '' AND trace_id IN (%s)
		ORDER BY trace_name, start_time, parent_span_id`
	scoresQuery = `
		SELECT name, value, assumeNotNull(trace_id) AS trace FROM scores FINAL WHERE trace_id IN (%s) ORDER BY name`
)

// Await waits up to a minute for the rows of all that was sent.
func (s Sent) Await(ctx context.Context, db *clickhouse.Client) (spans []Span, scores []Score, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var quoted []string
	for _, id := range s.TraceIDs {
		quoted = append(quoted, clickhouse.Quote(id))
	}
	traceIDs := strings.Join(quoted, ",")
	for len(spans) < s.Spans || len(scores) < s.Scores {
		time.Sleep(200 * time.Millisecond)
		spans, err = clickhouse.Select[Span](ctx, db, fmt.Sprintf(spansQuery, traceIDs))
		if err == nil {
			scores, err = clickhouse.Select[Score](ctx, db, fmt.Sprintf(scoresQuery, traceIDs))
		}
		if ctx.Err() != nil {
			return nil, nil, fmt.Errorf("%d of %d spans were stored within a minute: are all roles running?",
				len(spans), s.Spans)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return spans, scores, nil
}

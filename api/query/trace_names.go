package query

import (
	"context"
	"fmt"
	"maps"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/filter"
)

// A row has a trace's name only if a span set one. Any other trace is named after its top span, which these look for.

// namesOfTraces selects the names of the traces whose spans meet a condition on the table's order.
func (r *request) namesOfTraces(condition string) string {
	return fmt.Sprintf(`
		SELECT trace_id AS of_trace_id, %s AS of_trace_name
		FROM events FINAL PREWHERE %s GROUP BY trace_id`, traceName, all(r.ours, condition))
}

// withTraceName returns the columns of the spans that a filter leaves, with the name of their trace.
func withTraceName(columns map[string]column, f filter.Filter) map[string]column {
	near := periodOf(f, "startTime").widen(observationToTrace, observationToTrace).holds("start_time")
	columns = maps.Clone(columns)
	columns["traceName"] = column{kind: filter.TextColumn, test: func(r *request, c filter.Condition) string {
		candidates := []string{near, ofTracesWith(r.ours, near, "trace_name = ''")}
		c.Column = "name"
		if span := r.someSpan(c); span != "" {
			candidates = append(candidates, ofTracesWith(r.ours, near, span))
		}
		names := r.namesOfTraces(all(candidates...))
		return fmt.Sprintf("if(trace_name = '', trace_id IN (SELECT of_trace_id FROM (%s) WHERE %s), %s)",
			names, r.test(text("of_trace_name"), c), r.test(text("trace_name"), c))
	}}
	return columns
}

// fillTraceNames gives each span that has none the name of its trace.
func fillTraceNames(ctx context.Context, r *request, spans []row.Event) error {
	var ids []string
	when := period{row.MaxTime, row.MinTime}
	for i := range spans {
		if e := &spans[i]; e.TraceName == "" {
			ids = append(ids, e.TraceID)
			when = period{min(when.from, e.StartTime), max(when.to, e.StartTime)}
		}
	}
	if len(ids) == 0 {
		return nil
	}
	near := when.widen(observationToTrace, observationToTrace).holds("start_time")
	found, err := fetch[struct {
		ID   string `col:"of_trace_id"`
		Name string `col:"of_trace_name"`
	}](ctx, r, r.namesOfTraces(all(near, amongWanted)), wanted(ids))
	names := make(map[string]string, len(found))
	for _, t := range found {
		names[t.ID] = t.Name
	}
	for i := range spans {
		if e := &spans[i]; e.TraceName == "" {
			e.TraceName = names[e.TraceID]
		}
	}
	return err
}

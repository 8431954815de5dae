package query

import (
	"context"
	"fmt"
	"maps"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/filter"
)

// A row has a trace's name only if a span set one. Any other trace is named after its top span.

// namesOfTraces selects the names of the traces whose spans meet a condition, which must hold for all
// versions of a span or for none.
func (r *request) namesOfTraces(condition string) string {
	return fmt.Sprintf(`
		SELECT trace_id AS of_trace_id, %s AS of_trace_name
		FROM events FINAL PREWHERE %s GROUP BY trace_id`, traceName, all(r.inProject, condition))
}

// withTraceName returns the columns of the spans that a filter leaves, with the name of their trace.
func withTraceName(columns map[string]column, f filter.Filter) map[string]column {
	near := periodOf(f, "startTime").widen(observationToTrace, observationToTrace).holds("start_time")
	columns = maps.Clone(columns)
	columns["traceName"] = column{kind: filter.TextColumn, test: func(r *request, c filter.Condition) string {
		candidates := []string{near, ofTracesWith(r.inProject, near, "trace_name = ''")}
		c.Column = "name"
		if span := r.candidateSpan(c); span != "" {
			candidates = append(candidates, ofTracesWith(r.inProject, near, span))
		}
		names := r.namesOfTraces(all(candidates...))
		return fmt.Sprintf("if(trace_name = '', trace_id IN (SELECT of_trace_id FROM (%s) WHERE %s), %s)",
			names, r.test(text("of_trace_name"), c), r.test(text("trace_name"), c))
	}}
	return columns
}

// fillTraceNames looks up the trace name of each span whose row has none.
func fillTraceNames(ctx context.Context, r *request, spans []row.Event) error {
	var ids []string
	when := never
	for i := range spans {
		if e := &spans[i]; e.TraceName == "" {
			ids = append(ids, e.TraceID)
			when = when.including(e.StartTime, e.StartTime)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	near := when.widen(observationToTrace, observationToTrace).holds("start_time")
	type namedTrace struct {
		ID   string `col:"of_trace_id"`
		Name string `col:"of_trace_name"`
	}
	found, err := fetch[namedTrace](ctx, r, r.namesOfTraces(all(near, inWantedTraces)), wantedTraces(ids))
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

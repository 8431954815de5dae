package state

import (
	"context"
	"fmt"
	"slices"

	"github.com/tracefold/tracefold/internal/base/row"
)

// Traces returns the live row of each trace at the keys. Where several keys name one trace, the newest version at any
// of them decides. A trace whose newest version is a tombstone is left out.
func (r Reader) Traces(ctx context.Context, keys []row.TraceKey) ([]row.Trace, error) {
	rows, err := newestByID[row.Trace](ctx, r, row.Traces, row.TraceSortKey, keys)
	return slices.DeleteFunc(rows, func(t row.Trace) bool { return t.IsDeleted != 0 }), err
}

// Observations is Traces for observations.
func (r Reader) Observations(ctx context.Context, keys []row.ObservationKey) ([]row.Observation, error) {
	rows, err := newestByID[row.Observation](ctx, r, row.Observations, row.ObservationSortKey, keys)
	return slices.DeleteFunc(rows, func(o row.Observation) bool { return o.IsDeleted != 0 }), err
}

// Scores is Traces for scores.
func (r Reader) Scores(ctx context.Context, keys []row.ScoreKey) ([]row.Score, error) {
	rows, err := newestByID[row.Score](ctx, r, row.Scores, row.ScoreSortKey, keys)
	return slices.DeleteFunc(rows, func(s row.Score) bool { return s.IsDeleted != 0 }), err
}

// Spans is Traces for the spans in events_full.
func (r Reader) Spans(ctx context.Context, keys []row.SpanKey) ([]row.Event, error) {
	query := newestQuery[row.Event](row.EventsFull, row.AtKeys(row.SpanIdentity, "keys"), "trace_id, span_id")
	rows, err := selectAt[row.Event](ctx, r, row.EventsFull, query, keys)
	return slices.DeleteFunc(rows, func(e row.Event) bool { return e.IsDeleted != 0 }), err
}

// newestByID reads a table whose primary key ends before the id. The second condition lets a skip index find the id.
func newestByID[R, K any](ctx context.Context, r Reader, table, sortKey string, keys []K) ([]R, error) {
	condition := row.AtKeys(sortKey, "keys") + " AND id IN (SELECT id FROM keys)"
	return selectAt[R](ctx, r, table, newestQuery[R](table, condition, "id"), keys)
}

func newestQuery[R any](table, condition, idColumns string) string {
	return fmt.Sprintf("SELECT %s FROM %s PREWHERE %s ORDER BY event_ts DESC LIMIT 1 BY project_id, %s",
		columns[R](), table, condition, idColumns)
}

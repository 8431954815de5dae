package state

import (
	"context"

	"github.com/tracefold/tracefold/internal/base/row"
)

// Probe returns an error if no row at all can be read back from a table, as when the table or a grant is missing.
// Nothing is ever read back from the table of run items, so that always passes.
func (r Reader) Probe(ctx context.Context, table string) (err error) {
	switch table {
	case row.Traces:
		_, err = r.Traces(ctx, []row.TraceKey{{}})
	case row.Observations:
		_, err = r.Observations(ctx, []row.ObservationKey{{}})
	case row.Scores:
		_, err = r.Scores(ctx, []row.ScoreKey{{}})
	case row.EventsFull:
		_, err = r.Spans(ctx, []row.SpanKey{{}})
	}
	return err
}

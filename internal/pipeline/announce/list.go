package announce

import (
	"cmp"
	"context"
	"fmt"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
)

// pageSize bounds the places that are in memory while a table is listed.
const pageSize = 20_000

// Source says in SQL how the rows of one table give places.
type Source struct {
	Table string
	// TraceID, ID and Time are expressions for those fields of a place.
	TraceID, ID, Time string
	// Filter, if set, is a condition that the rows must meet too.
	Filter string
}

// The sources of the feed's rows.
var (
	Spans = Source{Table: row.EventsFull, TraceID: "trace_id", ID: "span_id", Time: "start_time"}
	// A score's tombstone names no trace, so it would give a key that the score has never had.
	Scores = Source{
		Table: row.Scores, TraceID: "ifNull(trace_id, '')", ID: "id", Time: "timestamp", Filter: "is_deleted = 0",
	}
	Sources = []Source{Spans, Scores}
)

// List calls f with the places of the stored rows that meet a condition, a page at a time. A place may come twice.
func (s Source) List(ctx context.Context, db *clickhouse.Client, condition string, f func([]avro.Place) error) error {
	query := fmt.Sprintf("SELECT toString(project_id), %s, %s, toUnixTimestamp64Micro(%s) FROM %s WHERE (%s) AND %s",
		s.TraceID, s.ID, s.Time, s.Table, condition, cmp.Or(s.Filter, "1"))
	var page []avro.Place
	var place avro.Place
	var micros int64
	add := func() error {
		place.Time = row.Time(micros)
		page = append(page, place)
		if len(page) < pageSize {
			return nil
		}
		full := page
		page = nil
		return f(full)
	}
	err := db.Current(ctx, []string{s.Table}, func(q clickhouse.Querier) error {
		return clickhouse.Each(ctx, q, query, []any{&place.ProjectID, &place.TraceID, &place.ID, &micros}, add)
	})
	if err != nil || len(page) == 0 {
		return err
	}
	return f(page)
}

package state

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// searched says for each table what kind of entity it holds, and how its columns give a position and a size.
var searched = map[string]struct{ kind, time, label, trace, bytes string }{
	row.Traces:       {avro.KindTrace, "timestamp", "''", "id", "byteSize(input, output, metadata)"},
	row.Observations: {avro.KindObservation, "start_time", "toString(type)", "trace_id", "byteSize(input, output, metadata)"},
	row.Scores:       {avro.KindScore, "timestamp", "name", "ifNull(trace_id, '')", "byteSize(comment, long_string_value, metadata)"},
}

// Search finds the newest row of each entity by its id alone, from the earliest of the places' times on.
// It is far slower than Rows, because only a skip index knows the ids.
func Search(ctx context.Context, db *clickhouse.Client, table string, places []entity.Place) (map[entity.Key]entity.Found, error) {
	type hit struct {
		ProjectID string   `col:"project_id"`
		ID        string   `col:"id"`
		Time      row.Time `col:"found_time"`
		Label     string   `col:"found_label"`
		TraceID   string   `col:"found_trace"`
		Bytes     uint64   `col:"bytes"`
		IsDeleted uint8    `col:"is_deleted"`
	}
	of, found := searched[table], map[entity.Key]entity.Found{}
	since := slices.MinFunc(places, func(a, b entity.Place) int { return cmp.Compare(a.Time, b.Time) }).Time
	err := db.Current(ctx, []string{table}, func(q clickhouse.Querier) error {
		hits, err := clickhouse.Select[hit](ctx, q, fmt.Sprintf(`
			SELECT project_id, id, %[2]s AS found_time, %[3]s AS found_label, %[4]s AS found_trace, toUInt64(%[5]s) AS bytes, is_deleted FROM %[1]s
			PREWHERE %[2]s >= %[6]s AND project_id IN (SELECT project_id FROM places) AND id IN (SELECT id FROM places)
			ORDER BY event_ts DESC LIMIT 1 BY project_id, id`, table, of.time, of.label, of.trace, of.bytes, clickhouse.Time(since)),
			clickhouse.NewTable("places", places))
		for _, h := range hits {
			if h.IsDeleted == 0 {
				position := entity.Position{Time: h.Time, Label: h.Label, TraceID: h.TraceID}
				found[entity.Key{ProjectID: h.ProjectID, Kind: of.kind, ID: h.ID}] = entity.Found{Position: position, Bytes: h.Bytes}
			}
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("search %s: %w", table, err)
	}
	return found, nil
}

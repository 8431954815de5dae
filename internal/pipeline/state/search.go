package state

import (
	"context"
	"fmt"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// positionColumns says, in SQL, how the row of each kind of entity gives an entity.Position and a size.
var positionColumns = map[string]struct{ time, typeOrName, traceID, texts string }{
	avro.KindTrace:       {"timestamp", "''", "id", "input, output, metadata"},
	avro.KindObservation: {"start_time", "toString(type)", "trace_id", "input, output, metadata"},
	avro.KindScore:       {"timestamp", "name", "ifNull(trace_id, '')", "comment, long_string_value, metadata"},
}

// Search finds the live rows of each entity by its id alone, newest first, among the rows that are dated since a time.
// The keys must all be of traces, all of observations or all of scores. A search is far slower than a read by sort key,
// because only a skip index knows the ids.
func (r Reader) Search(ctx context.Context, keys []entity.Key, since row.Time) (map[entity.Key][]entity.Found, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	type id struct {
		ProjectID string `col:"project_id"`
		ID        string `col:"id"`
	}
	type hit struct {
		ProjectID  string   `col:"project_id"`
		ID         string   `col:"id"`
		Time       row.Time `col:"found_time"`
		TypeOrName string   `col:"type_or_name"`
		TraceID    string   `col:"found_trace"`
		Version    row.Time `col:"event_ts"`
		Bytes      uint64   `col:"bytes"`
		IsDeleted  uint8    `col:"is_deleted"`
	}
	ids := make([]id, len(keys))
	for i, key := range keys {
		ids[i] = id{key.ProjectID, key.ID}
	}
	kind, table := keys[0].Kind, keys[0].Table()
	column := positionColumns[kind]
	query := fmt.Sprintf(`
		SELECT project_id, id, %[2]s AS found_time, %[3]s AS type_or_name, %[4]s AS found_trace,
			event_ts, toUInt64(byteSize(%[5]s)) AS bytes, is_deleted
		FROM %[1]s
		PREWHERE %[2]s >= %[6]s AND project_id IN (SELECT project_id FROM keys) AND id IN (SELECT id FROM keys)
			AND (project_id, id) IN keys
		ORDER BY event_ts DESC LIMIT 1 BY project_id, id, toDate(found_time), type_or_name`,
		table, column.time, column.typeOrName, column.traceID, column.texts, clickhouse.Time(since))
	hits, err := selectAt[hit](ctx, r, table, query, ids)
	if err != nil {
		return nil, err
	}
	found := make(map[entity.Key][]entity.Found, len(hits))
	for _, h := range hits {
		if h.IsDeleted == 0 {
			key := entity.Key{ProjectID: h.ProjectID, Kind: kind, ID: h.ID}
			position := entity.Position{Time: h.Time, TypeOrName: h.TypeOrName, TraceID: h.TraceID}
			found[key] = append(found[key], entity.Found{Position: position, Version: h.Version, Bytes: h.Bytes})
		}
	}
	return found, nil
}

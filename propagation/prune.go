package propagation

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/pipeline/state"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

const (
	// identity guards a delete, which names its rows by block, against the same block number in another partition.
	identity = "cityHash64(span_id, start_time)"
	// deleteRows is high because each statement scans its projects' minutes, however few rows it names.
	deleteRows = 50_000
)

// physicalRow is one stored row of an events table, live or not.
type physicalRow struct {
	entity.Place
	Identity  uint64   `col:"identity"`
	Version   row.Time `col:"event_ts"`
	IsDeleted uint8    `col:"is_deleted"`
	Block     uint64   `col:"block"`
	Offset    uint64   `col:"block_offset"`
	Minute    uint32   `col:"minute"`
}

// prune leaves at most one row at each place that was written, so that a reader needs no FINAL.
func (r *run) prune(ctx context.Context, w *work) error {
	maps.Copy(w.replaced, w.written)
	return Prune(ctx, r.ClickHouse, slices.Collect(maps.Keys(w.replaced)), w.retired, func(rows int) { r.pruned.Add(float64(rows)) })
}

// Prune deletes the superseded rows at places, and all below the version that retired gives for a place.
// A delete does not reach events_core through its view, so each table is judged by itself.
func Prune(ctx context.Context, db *clickhouse.Client, places []entity.Place, retired map[entity.Place]row.Time, deleted func(rows int)) error {
	for places := range slices.Chunk(places, batchSpans) {
		for _, table := range []string{row.EventsFull, row.EventsCore} {
			err := db.Current(ctx, []string{table}, func(q clickhouse.Querier) error { return pruneTable(ctx, q, table, places, retired, deleted) })
			if err != nil {
				return fmt.Errorf("%s: %w", table, err)
			}
		}
	}
	return nil
}

func pruneTable(ctx context.Context, q clickhouse.Querier, table string, places []entity.Place, retired map[entity.Place]row.Time, deleted func(int)) error {
	rows, err := clickhouse.Select[physicalRow](ctx, q, fmt.Sprintf(`
		SELECT project_id, trace_id AS id, span_id AS label, start_time AS time, %s AS identity,
			event_ts, is_deleted, _block_number AS block, _block_offset AS block_offset, toUInt32(toStartOfMinute(start_time)) AS minute
		FROM %s PREWHERE (%s) IN (SELECT %s FROM places AS p)`,
		identity, table, state.SpanKey("trace_id", "span_id", "start_time"), state.SpanKey("p.id", "p.label", "p.time")),
		clickhouse.NewTable("places", places))
	if err != nil {
		return err
	}
	for dead := range slices.Chunk(superseded(rows, retired), deleteRows) {
		if err := q.Exec(ctx, deleteSQL(table, dead)); err != nil {
			return err
		}
		deleted(len(dead))
	}
	return nil
}

// superseded returns, in order of time, every row but the one at its place that a merge would keep, and that too if
// it is a tombstone or older than the version that left the place.
// A tombstone comes after the rows that it hides, so deleting in this order never revives one.
func superseded(rows []physicalRow, retired map[entity.Place]row.Time) (dead []physicalRow) {
	slices.SortFunc(rows, func(a, b physicalRow) int {
		return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(a.ProjectID, b.ProjectID), cmp.Compare(a.ID, b.ID), cmp.Compare(a.Label, b.Label),
			cmp.Compare(a.Version, b.Version), cmp.Compare(a.Block, b.Block), cmp.Compare(a.Offset, b.Offset))
	})
	for i, r := range rows {
		if r.IsDeleted != 0 || r.Version < retired[r.Place] || (i+1 < len(rows) && rows[i+1].Place == r.Place) {
			dead = append(dead, r)
		}
	}
	return dead
}

// deleteSQL packs the rows into one literal, which ClickHouse reads ten times as fast as a list.
func deleteSQL(table string, dead []physicalRow) string {
	projects, minutes := map[string]bool{}, map[string]bool{}
	var packed []byte
	for _, r := range dead {
		projects[clickhouse.Quote(r.ProjectID)], minutes[fmt.Sprint(r.Minute)] = true, true
		packed = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(packed, r.Identity), r.Block<<32+r.Offset)
	}
	list := func(set map[string]bool) string { return strings.Join(slices.Sorted(maps.Keys(set)), ",") }
	// This mode writes a small patch, where the default would rewrite a column of every part that it touches.
	return fmt.Sprintf(`DELETE FROM %s WHERE project_id IN (%s)
		AND start_time BETWEEN %s AND %s AND toStartOfMinute(start_time) IN (%s)
		AND bitShiftLeft(toUInt128(bitShiftLeft(_block_number, 32) + _block_offset), 64) + %s IN reinterpret(base64Decode('%s'), 'Array(UInt128)')
		SETTINGS lightweight_delete_mode = 'lightweight_update_force'`,
		table, list(projects), clickhouse.Time(dead[0].Time), clickhouse.Time(dead[len(dead)-1].Time), list(minutes),
		identity, base64.StdEncoding.EncodeToString(packed))
}

package propagation

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// writeTombstones hides the rows at the retired keys from readers that use FINAL, until prune has deleted them.
func (h *handler) writeTombstones(ctx context.Context, w *work) error {
	var tombstones []*row.Event
	for key, version := range w.retired {
		w.written[key] = true
		tombstones = append(tombstones, entity.Tombstone(key, version))
	}
	refusal, err := classify(h.Store.InsertEvents(ctx, tombstones))
	if refusal != nil {
		// The batch can go on, because prune deletes a retired row even if it has no tombstone.
		h.Monitor.Log.Warn("ClickHouse refuses tombstones, so FINAL shows old rows until they are deleted",
			"error", refusal)
	}
	return err
}

// prune leaves at most one row at each key that was written, so that a reader needs no FINAL.
func (h *handler) prune(ctx context.Context, w *work) error {
	maps.Copy(w.replaced, w.written)
	deleted, err := Prune(ctx, h.Store, slices.Collect(maps.Keys(w.replaced)), w.retired)
	h.prunedRows.Add(float64(deleted))
	return err
}

// Prune deletes the superseded rows at the keys. If retired has a version for a key, it also deletes all older rows
// there. It returns how many rows it has deleted, even with an error.
func Prune(ctx context.Context, store Store, keys []row.SpanKey, retired map[row.SpanKey]row.Time) (int, error) {
	deleted := 0
	for keys := range slices.Chunk(keys, maxStatementKeys) {
		// A delete does not reach events_core through its view, so each table is pruned by itself.
		for _, table := range []string{row.EventsFull, row.EventsCore} {
			rows, err := store.PhysicalRows(ctx, table, keys)
			if err != nil {
				return deleted, err
			}
			for rows := range slices.Chunk(superseded(rows, retired), maxStatementKeys) {
				if err := store.DeleteRows(ctx, table, rows); err != nil {
					return deleted, fmt.Errorf("delete from %s: %w", table, err)
				}
				deleted += len(rows)
			}
		}
	}
	return deleted, nil
}

// superseded returns the rows to delete, sorted by start time. At each key only the row that a merge would keep
// stays. Even that row goes if it is a tombstone, or older than the version that left the key.
//
// A tombstone comes after the rows that it hides, so deleting in this order never revives a row.
func superseded(rows []PhysicalRow, retired map[row.SpanKey]row.Time) []PhysicalRow {
	slices.SortFunc(rows, compareRows)
	var dead []PhysicalRow
	for i, stored := range rows {
		isOutranked := i+1 < len(rows) && rows[i+1].SpanKey == stored.SpanKey
		if isOutranked || stored.IsDeleted != 0 || stored.Version < retired[stored.SpanKey] {
			dead = append(dead, stored)
		}
	}
	return dead
}

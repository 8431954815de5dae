package clickhouse

import (
	"context"
	"errors"
	"fmt"
)

const (
	byPatch = " SETTINGS lightweight_delete_mode = 'lightweight_update_force'"
	// ShowHidden are the settings with which a statement sees the rows that a delete has only masked or patched. They
	// bypass the condition cache, whose entries may have been computed without those rows.
	ShowHidden = "apply_deleted_mask = 0, apply_patch_parts = 0, use_query_condition_cache = 0"

	maxDeleteAttempts = 5
)

var errOvertaken = errors.New("a new mutation has overtaken each attempt to delete rows")

// Mutations counts a table's mutations. ClickHouse remembers the last hundred that are done.
type Mutations struct {
	All     uint64 `col:"listed"`
	Pending uint64 `col:"pending"`
}

// CountMutations reads only those columns of system.mutations that Langfuse's documented grants include.
func CountMutations(ctx context.Context, q Querier, table string) (Mutations, error) {
	counts, err := Select[Mutations](ctx, q, `
		SELECT count() AS listed, countIf(NOT is_done) AS pending FROM system.mutations
		WHERE database = currentDatabase() AND table = `+Quote(table))
	if err != nil || len(counts) == 0 {
		return Mutations{}, err
	}
	return counts[0], nil
}

// DeleteByPatch deletes rows by writing a small patch part, where a mutation would rewrite a column of every part that
// it touches. It sees every acknowledged insert. The table must store block numbers and offsets.
//
// Unless the table is replicated, a mutation that begins during the statement drops the patch without an error, and the
// rows come back when the mutation ends. So the delete is repeated until no mutation has begun meanwhile.
func (c *Client) DeleteByPatch(ctx context.Context, table, condition string) error {
	statement := "DELETE FROM " + table + " WHERE " + condition + byPatch
	return c.Current(ctx, []string{table}, func(q Querier) error {
		before, err := CountMutations(ctx, q, table)
		if err != nil {
			return err
		}
		attempt := statement
		for range maxDeleteAttempts {
			if err := q.Exec(ctx, attempt); err != nil {
				return err
			}
			after, err := CountMutations(ctx, q, table)
			if err != nil || after == before {
				return err
			}
			before = after
			// The patch that will be dropped still hides the rows.
			attempt = statement + ", " + ShowHidden
		}
		return fmt.Errorf("%s: %w", table, errOvertaken)
	})
}

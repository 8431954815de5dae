package purge

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
)

// This file reads only those columns of system.mutations and system.parts that Langfuse's documented grants include.

const (
	// maxPendingMutations is how many unfinished mutations a table may have before a delete adds no more.
	maxPendingMutations = 5
	// mutationPatience is how long an erasure waits for a table's mutations before it is shown as failing.
	mutationPatience = time.Hour
)

var errMutationsPending = errors.New("ClickHouse has not finished its earlier mutations")

// rewriteParts has ClickHouse write anew the partitions that hold deleted rows, until a search that ignores masks
// and patches finds none.
func (r *round) rewriteParts(ctx context.Context, t table) error {
	for range maxPasses {
		partitions, err := r.partitionsWithRows(ctx, t)
		if err != nil || len(partitions) == 0 {
			return err
		}
		// The first command turns a patch into a mask, and only the second drops the rows.
		commands := []string{"APPLY DELETED MASK"}
		if t.patched {
			commands = []string{"APPLY PATCHES", "APPLY DELETED MASK"}
		}
		for _, command := range commands {
			if err := r.mutate(ctx, t.name, command, partitions); err != nil {
				return fmt.Errorf("rewrite %s: %w", t.name, err)
			}
		}
	}
	return fmt.Errorf("%s still holds deleted rows after its parts were rewritten", t.name)
}

func (r *round) partitionsWithRows(ctx context.Context, t table) ([]string, error) {
	hits, err := r.searchCuts(ctx, t, showHidden)
	if err != nil {
		return nil, err
	}
	for _, l := range t.links {
		more, err := r.search(ctx, t, l, showHidden)
		if err != nil {
			return nil, err
		}
		hits = append(hits, more...)
	}
	partitions := map[string]bool{}
	for _, h := range hits {
		partitions[h.Partition] = true
	}
	return slices.Sorted(maps.Keys(partitions)), nil
}

// mutate runs one mutation, and only when the table has no other. It polls, because that may take longer than a
// statement is allowed to.
func (p *Purger) mutate(ctx context.Context, table, command string, partitions []string) error {
	if err := p.awaitMutations(ctx, table); err != nil {
		return err
	}
	commands := make([]string, len(partitions))
	for i, partition := range partitions {
		commands[i] = "(" + command + " IN PARTITION ID " + clickhouse.Quote(partition) + ")"
	}
	statement := "ALTER TABLE " + table + " " + strings.Join(commands, ", ") + " SETTINGS mutations_sync = 0"
	if err := p.ClickHouse.Exec(ctx, statement); err != nil {
		return err
	}
	return p.awaitMutations(ctx, table)
}

func (p *Purger) awaitMutations(ctx context.Context, table string) error {
	began := time.Now()
	for pause := 20 * time.Millisecond; time.Since(began) < mutationPatience; pause = min(2*pause, serverInterval) {
		pending, err := p.pendingMutations(ctx, table)
		if err != nil || pending == 0 {
			return err
		}
		if !pace.Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
	return errMutationsPending
}

func (p *Purger) checkRoomForMutation(ctx context.Context, table string) error {
	pending, err := p.pendingMutations(ctx, table)
	if err == nil && pending >= maxPendingMutations {
		return fmt.Errorf("%w: %s has %d", errMutationsPending, table, pending)
	}
	return err
}

func (p *Purger) pendingMutations(ctx context.Context, table string) (uint64, error) {
	type count struct {
		Pending uint64 `col:"pending"`
	}
	counts, err := clickhouse.Select[count](ctx, p.ClickHouse, `
		SELECT countIf(NOT is_done) AS pending FROM system.mutations
		WHERE database = currentDatabase() AND table = `+clickhouse.Quote(table))
	if err != nil || len(counts) == 0 {
		return 0, err
	}
	return counts[0].Pending, nil
}

// part names a part of a table.
type part struct {
	Table string `col:"table"`
	Name  string `col:"name"`
}

// oldParts returns the parts that a merge or a mutation has replaced, and whose files are still there.
func (p *Purger) oldParts(ctx context.Context) ([]part, error) {
	names := make([]string, len(tables))
	for i, t := range tables {
		names[i] = clickhouse.Quote(t.name)
	}
	return clickhouse.Select[part](ctx, p.ClickHouse, `SELECT table, name FROM system.parts
		WHERE database = currentDatabase() AND NOT active AND table IN (`+strings.Join(names, ",")+")")
}

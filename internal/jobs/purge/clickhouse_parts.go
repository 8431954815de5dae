package purge

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
)

// This file needs only those columns of system.parts that Langfuse's documented grants include.

// mutationTimeout is how long an erasure waits for a table's mutations before it is shown as failing.
const mutationTimeout = time.Hour

func (c clickHouse) deleteWhere(ctx context.Context, t table, condition string) error {
	if t.patched {
		err := c.db.Delete(ctx, t.name, condition)
		// A patch is a new part, which a table with too many parts refuses. A mutation adds no part.
		if clickhouse.Code(err) != clickhouse.CodeTooManyParts {
			return err
		}
	}
	return c.db.DeleteByMutation(ctx, t.name, condition)
}

func (c clickHouse) Rewrite(ctx context.Context, name string, partitions []string) error {
	if tableNamed(name).patched {
		// This only turns each patch into a mask.
		if err := c.mutate(ctx, name, "APPLY PATCHES", partitions); err != nil {
			return err
		}
	}
	return c.mutate(ctx, name, "APPLY DELETED MASK", partitions)
}

// mutate runs one mutation, once the table has no other. It polls for the end, because a mutation may take longer
// than a statement is allowed to.
func (c clickHouse) mutate(ctx context.Context, table, command string, partitions []string) error {
	if err := c.awaitMutations(ctx, table); err != nil {
		return err
	}
	commands := make([]string, len(partitions))
	for i, partition := range partitions {
		commands[i] = "(" + command + " IN PARTITION ID " + clickhouse.Quote(partition) + ")"
	}
	statement := "ALTER TABLE " + table + " " + strings.Join(commands, ", ") + " SETTINGS mutations_sync = 0"
	if err := c.db.Exec(ctx, statement); err != nil {
		return err
	}
	return c.awaitMutations(ctx, table)
}

func (c clickHouse) awaitMutations(ctx context.Context, table string) error {
	began := time.Now()
	pause := 20 * time.Millisecond
	for time.Since(began) < mutationTimeout {
		mutating, err := c.db.IsMutating(ctx, table)
		if err != nil || !mutating {
			return err
		}
		if pause == serverInterval {
			if err := c.killFailedRewrites(ctx, table); err != nil {
				return err
			}
		}
		if !pace.Sleep(ctx, pause) {
			return ctx.Err()
		}
		pause = min(2*pause, serverInterval)
	}
	return fmt.Errorf("%w: one of %s has not ended in %s", clickhouse.ErrMutationsPending, table, mutationTimeout)
}

// killFailedRewrites ends the table's rewrites that have failed. ClickHouse would try them again for ever, and run no
// later mutation. One such failure never passes: APPLY DELETED MASK on a part that has both a mask and a newer patch.
// A rewrite changes no visible row, and the erasure's next pass begins again with the patches.
//
// Langfuse's documented grants do not show why a mutation is pending. There, an operator must kill it.
func (c clickHouse) killFailedRewrites(ctx context.Context, table string) error {
	err := c.db.Exec(ctx, `
		KILL MUTATION WHERE database = `+clickhouse.Quote(c.db.Database())+` AND table = `+clickhouse.Quote(table)+`
			AND match(command, '^[(]?APPLY (PATCHES|DELETED MASK)') AND latest_fail_reason != ''`)
	if clickhouse.Code(err) == clickhouse.CodeAccessDenied {
		return nil
	}
	return err
}

func (c clickHouse) OldParts(ctx context.Context) ([]string, error) {
	type part struct {
		Table string `col:"table"`
		Name  string `col:"name"`
	}
	server, err := c.db.Server(ctx)
	if err != nil {
		return nil, err
	}
	parts, err := clickhouse.Select[part](ctx, c.db, `
		SELECT DISTINCT table, name FROM `+server.OnAllReplicas("system.parts")+`
		WHERE database = `+clickhouse.Quote(c.db.Database())+` AND NOT active AND table IN `+tableNamesSQL())
	names := make([]string, len(parts))
	for i, p := range parts {
		names[i] = p.Table + "/" + p.Name
	}
	return names, err
}

func (c clickHouse) IDs(ctx context.Context) ([]string, error) {
	type identity struct {
		ID string `col:"id"`
	}
	found, err := clickhouse.Select[identity](ctx, c.db, `SELECT toString(uuid) AS id FROM system.tables
		WHERE database = currentDatabase() AND name IN `+tableNamesSQL())
	ids := make([]string, len(found))
	for i, table := range found {
		ids[i] = table.ID
	}
	return ids, err
}

func tableNamesSQL() string {
	quoted := make([]string, len(tables))
	for i, t := range tables {
		quoted[i] = clickhouse.Quote(t.name)
	}
	return setOf(quoted)
}

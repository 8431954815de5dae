package ddl

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tracefold/tracefold/internal/clickhouse"
	"github.com/tracefold/tracefold/internal/row"
)

// The errors of Check and Migrate that waiting does not mend. Any other is that of ClickHouse or the network.
var (
	// ErrMigrationNeeded means that Migrate has work to do.
	ErrMigrationNeeded = errors.New("the ClickHouse tables are missing or out of date: run `tracefold migrate`")
	// ErrIncompatible means that the database holds tables that this program can neither use nor upgrade.
	ErrIncompatible = errors.New("the ClickHouse tables cannot be used")
)

// written is the columns that the pipeline fills, by table.
var written = []struct {
	table   string
	columns []string
}{
	{row.Traces, clickhouse.Columns[row.Trace]()},
	{row.Observations, clickhouse.Columns[row.Observation]()},
	{row.Staging, clickhouse.Columns[row.Staged]()},
	{row.Scores, clickhouse.Columns[row.Score]()},
	{row.EventsFull, clickhouse.Columns[row.Event]()},
	{row.EventsCore, clickhouse.Columns[row.Event]()},
	{row.Summaries, clickhouse.Columns[row.Summary]()},
}

// Check returns nil if the tables are as this program needs them. It changes nothing.
func Check(ctx context.Context, c *clickhouse.Client) error {
	migrations, err := loadMigrations(dialectOf(c))
	if err != nil {
		return err
	}
	s, err := readState(ctx, c)
	if clickhouse.Code(err) == clickhouse.CodeUnknownDatabase {
		return fmt.Errorf("%w (there is no database %s)", ErrMigrationNeeded, c.Database())
	}
	if err != nil {
		return err
	}
	if err := s.usable(len(migrations)); err != nil {
		return err
	}
	if int(s.version) < len(migrations) {
		return fmt.Errorf("%w (database %s is at version %d of %d)", ErrMigrationNeeded, c.Database(), s.version, len(migrations))
	}
	return checkColumns(ctx, c)
}

func checkColumns(ctx context.Context, c *clickhouse.Client) error {
	type column struct {
		Table string `col:"table"`
		Name  string `col:"name"`
	}
	columns, err := clickhouse.Select[column](ctx, c, "SELECT table, name FROM system.columns WHERE database = currentDatabase()")
	if err != nil {
		return fmt.Errorf("list the columns: %w", err)
	}
	present, tables := map[column]bool{}, map[string]bool{}
	for _, col := range columns {
		present[col], tables[col.Table] = true, true
	}
	for _, w := range written {
		if !tables[w.table] {
			return fmt.Errorf("%w: table %s is missing, or hidden from this user", ErrIncompatible, w.table)
		}
		for _, name := range w.columns {
			if !present[column{w.table, name}] {
				return fmt.Errorf("%w: table %s has no column %s", ErrIncompatible, w.table, name)
			}
		}
	}
	return nil
}

// checkVariant refuses a mix of single and replicated. Replicated tables that are used without a quorum
// and without catching up would give stale rows to merge with, and no error.
func checkVariant(ctx context.Context, c *clickhouse.Client) error {
	engines, err := enginesOf(ctx, c)
	if err != nil {
		return err
	}
	for _, w := range written {
		switch engine := engines[w.table]; {
		case engine == "":
		case isReplicated(engine) && c.Cluster() == "":
			return fmt.Errorf("%w: table %s is replicated, so set the name of the ClickHouse cluster", ErrIncompatible, w.table)
		case !isReplicated(engine) && c.Cluster() != "":
			return fmt.Errorf("%w: table %s is not replicated, but the cluster %s is set", ErrIncompatible, w.table, c.Cluster())
		}
	}
	return nil
}

// isReplicated also knows the engines that ClickHouse Cloud puts in place of the replicated ones.
func isReplicated(engine string) bool {
	return strings.HasPrefix(engine, "Replicated") || strings.HasPrefix(engine, "Shared")
}

// enginesOf maps the database's tables to their engines.
func enginesOf(ctx context.Context, c *clickhouse.Client) (map[string]string, error) {
	type table struct {
		Name   string `col:"name"`
		Engine string `col:"engine"`
	}
	tables, err := clickhouse.Select[table](ctx, c, "SELECT name, engine FROM system.tables WHERE database = currentDatabase()")
	if err != nil {
		return nil, fmt.Errorf("list the tables: %w", err)
	}
	engines := map[string]string{}
	for _, t := range tables {
		engines[t.Name] = t.Engine
	}
	return engines, nil
}

package ddl

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
)

// The errors of Check and Migrate that waiting does not mend. Any other is that of ClickHouse or the network.
var (
	// ErrMigrationNeeded means that Migrate has work to do.
	ErrMigrationNeeded = errors.New("the ClickHouse tables are missing or out of date: run `tracefold migrate`")
	// ErrIncompatible means that the database holds tables that this program can neither use nor upgrade.
	ErrIncompatible = errors.New("the ClickHouse tables cannot be used")
)

const (
	spanOrder    = "project_id, toStartOfMinute(start_time), xxHash32(trace_id), span_id, start_time"
	stagingOrder = "project_id, toDate(s3_first_seen_timestamp), trace_id, id"
)

// written is the columns that the pipeline fills, by table, and the order that its versions and lookups rely on.
var written = []struct {
	table, order string
	types        map[string]string
}{
	{row.Traces, "project_id, toDate(timestamp), id", clickhouse.Types[row.Trace]()},
	{row.Observations, "project_id, type, toDate(start_time), id", clickhouse.Types[row.Observation]()},
	{row.Scores, "project_id, toDate(timestamp), name, id", clickhouse.Types[row.Score]()},
	{row.EventsFull, spanOrder, clickhouse.Types[row.Event]()},
	{row.EventsCore, spanOrder, clickhouse.Types[row.Event]()},
	{row.RunItems, "project_id, dataset_id, dataset_run_id, id", clickhouse.Types[row.RunItem]()},
	{row.LangfuseStaging, stagingOrder, clickhouse.Types[row.Staged]()},
	{row.Staging, stagingOrder + ", event_ts", clickhouse.Types[row.Staged]()},
	{row.Summaries, "key, project_id, kind, id, part", clickhouse.Types[row.Summary]()},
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
	if err := s.usable(); err != nil {
		return err
	}
	if int(s.version) < len(migrations) {
		return fmt.Errorf("%w (database %s is at version %d of %d)", ErrMigrationNeeded, c.Database(), s.version, len(migrations))
	}
	return checkTables(ctx, c, false)
}

// incidental is what of a type does not change the values that it takes.
var incidental = regexp.MustCompile(`LowCardinality\((\w+)\)|(DateTime64)\([^)]*\)`)

// checkTables names the first difference that matters. Further columns do not: an insert gives them their defaults.
func checkTables(ctx context.Context, c *clickhouse.Client, onlyLangfuses bool) error {
	type table struct {
		Name   string          `col:"name"`
		Order  string          `col:"sorting_key"`
		Engine string          `col:"engine_full"`
		Types  row.Map[string] `col:"types"`
	}
	found, err := clickhouse.Select[table](ctx, c, `
		SELECT name, sorting_key, engine_full, types FROM system.tables AS t
		JOIN (SELECT table, mapFromArrays(groupArray(name), groupArray(type)) AS types FROM system.columns WHERE database = currentDatabase() GROUP BY table) AS c
		ON c.table = t.name WHERE database = currentDatabase()`)
	if err != nil {
		return fmt.Errorf("list the columns: %w", err)
	}
	tables := map[string]table{}
	for _, t := range found {
		tables[t.Name] = t
	}
	differs := func(format string, args ...any) error {
		return fmt.Errorf("%w: %s", ErrIncompatible, fmt.Sprintf(format, args...))
	}
	for _, w := range written {
		t, exists := tables[w.table]
		switch {
		case onlyLangfuses && strings.HasPrefix(w.table, "tracefold_"):
			continue
		case !exists:
			return differs("table %s is missing, or hidden from this user", w.table)
		case t.Order != w.order || !strings.Contains(t.Engine, "ReplacingMergeTree"):
			return differs("table %s must be a ReplacingMergeTree in the order (%s), and is %.200s", w.table, w.order, t.Engine)
		case w.order == spanOrder && (!strings.Contains(t.Engine, "enable_block_number_column = 1") || !strings.Contains(t.Engine, "enable_block_offset_column = 1")):
			return differs("table %s must have enable_block_number_column = 1 and enable_block_offset_column = 1", w.table)
		}
		for _, name := range slices.Sorted(maps.Keys(w.types)) {
			if has, exists := t.Types.Get(name); !exists {
				return differs("table %s has no column %s", w.table, name)
			} else if want := incidental.ReplaceAllString(w.types[name], "$1$2"); incidental.ReplaceAllString(has, "$1$2") != want {
				return differs("column %s of table %s is a %s, and not a %s", name, w.table, has, want)
			}
		}
	}
	if _, exists := tables["events_core_mv"]; !exists {
		return differs("the view events_core_mv is missing")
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

package backfill

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
)

const (
	scratchPrefix = "tracefold_backfill_"
	// langfuseScratch is the copy of observations that Langfuse's own backfill makes, and by default never drops.
	langfuseScratch = "observations_pid_tid_sorting"
	// statementMark tells a backfill's inserts from all others that a server runs.
	statementMark = "tracefold backfill"
	dropTimeout   = time.Minute
)

const attributionColumns = `
	ingestion_api_key LowCardinality(String), ingestion_sdk_name LowCardinality(String) DEFAULT 'unknown',
	ingestion_sdk_version LowCardinality(String) DEFAULT 'unknown'`

// The columns of key and task. A bucket keeps a trace together, but spreads the observations that name none.
const (
	keyColumns = `
		bucket UInt32 DEFAULT xxHash32(concat(project_id, if(trace_id = '', span_id, trace_id))),
		kind UInt8, project_id LowCardinality(String), trace_id String, span_id String, type LowCardinality(String), parent String,
		time Int64, version Int64, updated Int64, deleted Bool, writer UInt8, has_trace_fields Bool, has_experiment Bool,
		block UInt64, block_offset UInt64, dataset_id String, run_id String, item_id String,` + attributionColumns
	taskColumns = `
		position String, action UInt8, project_id LowCardinality(String), trace_id String, span_id String, type LowCardinality(String),
		time Int64, source_version Int64, version Int64, replaces Bool, trace_time Nullable(Int64),
		dataset_id String, run_id String, item_id String, item_root String, block UInt64, block_offset UInt64,` + attributionColumns
)

// scratch is the two tables of a survey. They hold ids and times, and no payload.
// Their names are the run's own, so no other run can change what they say.
type scratch struct {
	db          *clickhouse.Client
	keys, tasks string
	// prefix starts the names, and made counts the pairs so far.
	prefix string
	made   int
}

func newScratch(db *clickhouse.Client) scratch {
	return scratch{db: db, prefix: scratchPrefix + strings.ToLower(rand.Text()[:8]) + "_"}
}

var errTakenOver = errors.New("a backfill that started later has taken over")

// renew replaces the tables with empty ones.
func (s *scratch) renew(ctx context.Context) error {
	if err := s.explain(ctx, nil); err != nil {
		return err
	}
	if err := s.drop(ctx); err != nil {
		return err
	}
	s.made++
	keys, tasks := fmt.Sprint(s.prefix, s.made, "_keys"), fmt.Sprint(s.prefix, s.made, "_tasks")
	s.keys, s.tasks = "", ""
	if err := errors.Join(s.create(ctx, keys, keyColumns, "bucket"), s.create(ctx, tasks, taskColumns, "position")); err != nil {
		return err
	}
	s.keys, s.tasks = keys, tasks
	return nil
}

func (s *scratch) create(ctx context.Context, name, columns, order string) error {
	engine := "MergeTree"
	if s.db.Cluster() != "" {
		engine = "ReplicatedMergeTree"
	}
	if err := s.db.Exec(ctx, fmt.Sprintf("CREATE TABLE %s%s (%s) ENGINE = %s ORDER BY %s", name, s.db.OnCluster(), columns, engine, order)); err != nil {
		return fmt.Errorf("create a scratch table: %w", err)
	}
	return nil
}

// explain returns err, or its cause if the tables have gone.
func (s *scratch) explain(ctx context.Context, err error) error {
	if s.keys == "" {
		return err
	}
	if names, listErr := s.named(ctx, s.prefix); listErr == nil && len(names) < 2 {
		return errTakenOver
	}
	return err
}

type tableName struct {
	Name string `col:"name"`
}

func (s *scratch) named(ctx context.Context, prefix string) ([]tableName, error) {
	return clickhouse.Select[tableName](ctx, s.db,
		"SELECT name FROM system.tables WHERE database = currentDatabase() AND match(name, '^"+prefix+"[a-z0-9_]*$')")
}

// drop removes this run's tables, and dropAll those of any run.
func (s *scratch) drop(ctx context.Context) error    { return s.dropNamed(ctx, s.prefix) }
func (s *scratch) dropAll(ctx context.Context) error { return s.dropNamed(ctx, scratchPrefix) }

func (s *scratch) dropNamed(ctx context.Context, prefix string) error {
	ctx, cancel := context.WithTimeout(ctx, dropTimeout)
	defer cancel()
	tables, err := s.named(ctx, prefix)
	for _, table := range tables {
		err = errors.Join(err, s.db.Exec(ctx, "DROP TABLE IF EXISTS "+table.Name+s.db.OnCluster()+" SYNC SETTINGS max_table_size_to_drop = 0"))
	}
	if err != nil {
		return fmt.Errorf("drop the scratch tables: %w", err)
	}
	return nil
}

// dropLangfuseScratch does the last of Langfuse's steps. The server's own limit on the size of a dropped table holds.
func (r *run) dropLangfuseScratch(ctx context.Context) {
	if err := r.ClickHouse.Exec(ctx, "DROP TABLE IF EXISTS "+langfuseScratch+r.ClickHouse.OnCluster()); err != nil {
		r.Log.Warn("cannot drop "+langfuseScratch+", which is no longer needed", "error", err)
	}
}

// awaitInserts waits for the inserts that a server goes on with after their client has died or given up.
// One that landed after a survey would double spans that the survey has found right.
func (r *run) awaitInserts(ctx context.Context) error {
	for {
		running, err := clickhouse.Select[number](ctx, r.ClickHouse, `SELECT toInt64(count()) AS n FROM system.processes
			WHERE current_database = currentDatabase() AND Settings['log_comment'] = `+clickhouse.Quote(statementMark))
		if err != nil || running[0].N == 0 {
			return err
		}
		if !pace.Sleep(ctx, 100*time.Millisecond) {
			return ctx.Err()
		}
	}
}

//go:build !quick

package ddl_test

import (
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/tracefold/tracefold/ddl"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/testenv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func answer(t *testing.T, c *clickhouse.Client, query string) string {
	t.Helper()
	var out strings.Builder
	must(t, c.Stream(t.Context(), query, "TabSeparatedRaw", &out))
	return out.String()
}

func wantAnswer(t *testing.T, c *clickhouse.Client, query, want string) {
	t.Helper()
	if got := strings.TrimSpace(answer(t, c, query)); got != want {
		t.Errorf("%s:\ngot  %q\nwant %q", query, got, want)
	}
}

func wantError(t *testing.T, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q with %q", err, kind, text)
	}
}

func TestMigrateAtOnceAndAgain(t *testing.T) {
	server := testenv.ClickHouse(t)
	for database, cfg := range map[string]clickhouse.Config{
		"over `http`": server.Config, "over-native": server.Native,
	} {
		cfg.Database = database
		c := testenv.OpenClickHouse(t, cfg)
		overHTTP := testenv.OpenClickHouse(t, clickhouse.Config{URL: server.Config.URL, Database: database})
		wantError(t, ddl.Check(t.Context(), overHTTP), ddl.ErrMigrationNeeded, "tracefold migrate")
		var runs sync.WaitGroup
		for range 3 {
			runs.Go(func() {
				if err := ddl.Migrate(t.Context(), c, slog.Default()); err != nil {
					t.Error(err)
				}
			})
		}
		runs.Wait()
		must(t, ddl.Migrate(t.Context(), c, slog.Default()))
		wantAnswer(t, overHTTP, "SELECT DISTINCT version, dirty FROM schema_migrations", "46\t0")
	}
}

func TestMigrateResumes(t *testing.T) {
	server := testenv.ClickHouse(t)
	c := testenv.OpenClickHouse(t, server.Config)
	statements, err := ddl.Statements("", "")
	must(t, err)
	for _, statement := range append([]string{
		"CREATE TABLE tracefold_migrations (version UInt32, name String) ENGINE = ReplacingMergeTree ORDER BY version",
	}, statements[:3]...) {
		must(t, c.Exec(t.Context(), statement))
	}
	wantError(t, ddl.Check(t.Context(), c), ddl.ErrMigrationNeeded, "version 0")
	must(t, ddl.Migrate(t.Context(), c, slog.Default()))
}

func TestLangfuseTablesAreAdopted(t *testing.T) {
	c := testenv.ClickHouse(t).Open(t)
	for _, statement := range []string{
		"DROP TABLE tracefold_migrations", "DROP TABLE tracefold_summaries", "DROP TABLE blob_storage_file_log",
		"TRUNCATE TABLE schema_migrations",
	} {
		must(t, c.Exec(t.Context(), statement))
	}
	wantError(t, ddl.Migrate(t.Context(), c, slog.Default()), ddl.ErrIncompatible, "what made it")
	must(t, c.Exec(t.Context(), "INSERT INTO schema_migrations SELECT 45, 0, 1"))
	wantError(t, ddl.Migrate(t.Context(), c, slog.Default()), ddl.ErrIncompatible, "upgrade Langfuse")
	must(t, c.Exec(t.Context(), "INSERT INTO schema_migrations SELECT 49, 1, 2"))
	wantError(t, ddl.Migrate(t.Context(), c, slog.Default()), ddl.ErrIncompatible, "49 is unfinished")
	must(t, c.Exec(t.Context(), "INSERT INTO schema_migrations SELECT 49, 0, 3"))
	must(t, ddl.Migrate(t.Context(), c, slog.Default()))
	wantAnswer(t, c, "SELECT count(), argMax(version, sequence) FROM schema_migrations", "3\t49")
	wantAnswer(t, c, "EXISTS blob_storage_file_log", "0")
}

func TestCheckNamesWhatIsWrong(t *testing.T) {
	server := testenv.ClickHouse(t)
	c := server.Open(t)
	clustered := server.Config
	clustered.Cluster = "default"
	wantError(t, ddl.Check(t.Context(), testenv.OpenClickHouse(t, clustered)), ddl.ErrIncompatible, "not replicated")
	// What a later release of either program adds does no harm.
	must(t, c.Exec(t.Context(), "INSERT INTO tracefold_migrations (version) SELECT 1000"))
	must(t, c.Exec(t.Context(), "ALTER TABLE scores ADD COLUMN later String DEFAULT 'x'"))
	must(t, ddl.Migrate(t.Context(), c, slog.Default()))
	for _, step := range [][2]string{
		{"DROP VIEW events_core_mv", "events_core_mv is missing"},
		{"ALTER TABLE scores DROP COLUMN queue_id", "scores has no column queue_id"},
		{
			"ALTER TABLE observations MODIFY COLUMN prompt_version Nullable(UInt8)",
			"is a Nullable(UInt8), and not a Nullable(UInt16)",
		},
		{
			"ALTER TABLE traces ADD COLUMN shard UInt8, MODIFY ORDER BY (project_id, toDate(timestamp), id, shard)",
			"in the order (project_id, toDate(timestamp), id)",
		},
		{"DROP TABLE traces", "traces is missing"},
	} {
		must(t, c.Exec(t.Context(), step[0]))
		wantError(t, ddl.Check(t.Context(), c), ddl.ErrIncompatible, step[1])
		wantError(t, ddl.Migrate(t.Context(), c, slog.Default()), ddl.ErrIncompatible, step[1])
	}
}

// The engine cannot run ON CLUSTER, so that clause is only parsed.
func TestReplicatedVariant(t *testing.T) {
	server := testenv.ClickHouseReplica(t)
	c := testenv.OpenClickHouse(t, server.Config)
	distributed, err := ddl.Statements(" ON CLUSTER `default`", "Replicated")
	must(t, err)
	local, err := ddl.Statements("", "Replicated")
	must(t, err)
	for i := range local {
		wantAnswer(t, c, "SELECT formatQuery("+clickhouse.Quote(distributed[i])+") LIKE '% ON CLUSTER default%'", "1")
		must(t, c.Exec(t.Context(), local[i]))
	}
	wantAnswer(t, c,
		"SELECT name FROM system.tables WHERE database = currentDatabase() AND engine NOT LIKE 'Replicated%'",
		"events_core_mv")
	wantError(t, ddl.Check(t.Context(), c), ddl.ErrIncompatible, "set the name of the ClickHouse cluster")
}

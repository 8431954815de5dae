//go:build !quick

package clickhouse_test

import (
	"testing"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/testenv"
)

// A restarted server stands for another replica behind the same address.
func TestCurrentNeverMovesToAnotherServer(t *testing.T) {
	eachConfig(t, func(t *testing.T, server *testenv.ClickHouseServer, cfg clickhouse.Config) {
		cfg.Cluster = "default"
		c := testenv.OpenClickHouse(t, cfg)
		must(t, c.Current(t.Context(), nil, func(q clickhouse.Querier) error {
			for range 100 {
				wantCount(t, q, 1, "given", clickhouse.NewTable("given", []text{{"a"}}))
			}
			server.Kill()
			server.Start()
			for range 3 {
				wantClass(t, "after the move", q.Exec(t.Context(), "SELECT 1"), clickhouse.Transient)
			}
			return nil
		}))
		must(t,
			c.Current(t.Context(), nil, func(q clickhouse.Querier) error { return q.Exec(t.Context(), "SELECT 1") }))
	})
}

func TestClusterInsertsAskForAQuorum(t *testing.T) {
	eachConfig(t, func(t *testing.T, _ *testenv.ClickHouseServer, cfg clickhouse.Config) {
		cfg.Cluster = "default"
		c := testenv.OpenClickHouse(t, cfg)
		must(t, clickhouse.Insert(t.Context(), c, row.Traces, []*row.Trace{{ID: "a"}}))
		must(t, c.Current(t.Context(), nil, func(q clickhouse.Querier) error {
			return q.Exec(t.Context(),
				"INSERT INTO traces (id) SELECT value FROM system.settings WHERE name = 'insert_quorum'")
		}))
		wantCount(t, c, 1, "traces WHERE id LIKE 'auto%'")
	})
}

func TestReadOnlyReplicaIsTransientAndNeverCurrent(t *testing.T) {
	server := testenv.ClickHouseReplica(t)
	for _, cfg := range []clickhouse.Config{server.Config, server.Native} {
		cfg.Cluster = "default"
		c := testenv.OpenClickHouse(t, cfg)
		must(t,
			c.Exec(t.Context(),
				"CREATE TABLE IF NOT EXISTS lagging (text String) ENGINE = ReplicatedMergeTree ORDER BY text"))
		wantClass(t, "insert",
			c.Exec(t.Context(), "INSERT INTO lagging SELECT 'a' SETTINGS insert_keeper_max_retries = 0"),
			clickhouse.Transient)
		err := c.Current(t.Context(), []string{"lagging"}, func(clickhouse.Querier) error { return nil })
		wantClass(t, "current", err, clickhouse.Transient)
	}
}

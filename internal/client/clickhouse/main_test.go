//go:build !quick

package clickhouse_test

import (
	"testing"

	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/testenv"
)

// eachProtocol runs f over HTTP and over the native protocol, each time on a new, migrated server.
func eachProtocol(t *testing.T, f func(t *testing.T, c *clickhouse.Client)) {
	eachConfig(t, func(t *testing.T, _ *testenv.ClickHouseServer, cfg clickhouse.Config) {
		f(t, testenv.OpenClickHouse(t, cfg))
	})
}

func eachConfig(t *testing.T, f func(*testing.T, *testenv.ClickHouseServer, clickhouse.Config)) {
	for _, protocol := range []string{"http", "native"} {
		t.Run(protocol, func(t *testing.T) {
			server := testenv.ClickHouse(t)
			server.Open(t)
			f(t, server, map[string]clickhouse.Config{"http": server.Config, "native": server.Native}[protocol])
		})
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func query[T any](t testing.TB, q clickhouse.Querier, sql string, tables ...clickhouse.Table) []T {
	t.Helper()
	rows, err := clickhouse.Select[T](t.Context(), q, sql, tables...)
	must(t, err)
	return rows
}

func wantCount(t testing.TB, q clickhouse.Querier, want int, from string, tables ...clickhouse.Table) {
	t.Helper()
	got := query[struct {
		N uint64 `col:"n"`
	}](t, q, "SELECT count() AS n FROM "+from, tables...)[0].N
	if got != uint64(want) {
		t.Errorf("%d rows in %s, want %d", got, from, want)
	}
}

func pointers[T any](rows []T) []*T {
	out := make([]*T, len(rows))
	for i := range rows {
		out[i] = &rows[i]
	}
	return out
}

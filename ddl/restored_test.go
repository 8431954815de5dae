//go:build !quick

package ddl_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/tracefold/tracefold/ddl"
	"github.com/tracefold/tracefold/testenv"
)

func TestDeletesWorkAgainInARestoredDatabase(t *testing.T) {
	server, operatorConfig := testenv.ClickHouseWithBackups(t)
	operator := testenv.OpenClickHouse(t, operatorConfig)
	db := server.Open(t)
	exec := func(format string, args ...any) {
		t.Helper()
		must(t, db.Exec(t.Context(), fmt.Sprintf(format, args...)))
	}
	want := func(query, want string) {
		t.Helper()
		var got strings.Builder
		must(t, db.Stream(t.Context(), query, "TSV", &got))
		if strings.TrimSpace(got.String()) != want {
			t.Errorf("%s gives %q, want %q", query, got.String(), want)
		}
	}
	repair := func() string {
		var log strings.Builder
		must(t, ddl.Migrate(t.Context(), db, slog.New(slog.NewTextHandler(&log, nil))))
		return log.String()
	}
	const (
		insertSpan = `INSERT INTO events_full (project_id, trace_id, span_id, start_time, event_ts, is_deleted)
			VALUES ('p', 't', '%s', '2030-01-01', '2030-01-0%d', %d)`
		byPatch = " SETTINGS lightweight_delete_mode = 'lightweight_update_force'"
	)
	if log := repair(); log != "" {
		t.Errorf("a new database is repaired: %s", log)
	}

	// Each table gets a merged part with a high number in its name. Then come rows that only a patch deletes.
	for _, id := range []string{"a", "b", "c", "d", "e", "f", "g", "h"} {
		exec(insertSpan, id, 1, 0)
		exec("INSERT INTO scores (project_id, id, timestamp) VALUES ('p', '%s', '2030-01-01')", id)
	}
	exec("OPTIMIZE TABLE events_full FINAL")
	exec("DELETE FROM events_full WHERE span_id = 'h'")
	exec("DELETE FROM scores WHERE id = 'h'")
	exec(insertSpan, "a", 2, 0)
	exec(insertSpan, "b", 2, 1)
	exec("DELETE FROM events_full WHERE span_id = 'b' OR (span_id = 'a' AND event_ts = '2030-01-01')" + byPatch)
	// In another month, no part has been merged.
	for day := range 2 {
		exec(strings.Replace(insertSpan, "'2030-01-01'", "'2030-02-01'", 1), "z", 1+day, 0)
	}
	exec("DELETE FROM events_full WHERE span_id = 'z' AND event_ts = '2030-01-01'" + byPatch)
	const spans = "SELECT arrayStringConcat(arraySort(groupArray(span_id))) FROM events_full"
	want(spans, "acdefgz")

	for _, statement := range []string{
		"BACKUP DATABASE %s TO File('nightly')", "DROP DATABASE %s SYNC", "RESTORE DATABASE %s FROM File('nightly')",
	} {
		must(t, operator.Exec(t.Context(), fmt.Sprintf(statement, db.Database())))
	}
	// An earlier repair was interrupted.
	exec("ALTER TABLE events_core MODIFY SETTING enable_block_number_column = 0")
	repair()
	want(spans, "acdefgz")
	want("SELECT countIf(_block_number > toUInt64(splitByChar('_', _part)[3])) FROM events_full", "0")
	exec("DELETE FROM events_full WHERE span_id = 'c'" + byPatch)
	want(spans, "adefgz")
	exec("DELETE FROM scores WHERE id = 'a'")
	want("SELECT arrayStringConcat(arraySort(groupArray(id))) FROM scores", "bcdefg")
	if log := repair(); log != "" {
		t.Errorf("the database is repaired a second time: %s", log)
	}
}

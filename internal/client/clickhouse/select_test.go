//go:build !quick

package clickhouse_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/testenv"
)

type text struct {
	Text string `col:"text"`
}

func TestExternalTableRoundTrips(t *testing.T) {
	type label string
	type mixed struct {
		N     uint64   `col:"n"`
		Text  label    `col:"text"`
		Int   int64    `col:"int"`
		Small uint8    `col:"small"`
		Flag  bool     `col:"flag"`
		At    row.Time `col:"at"`
		Tags  []string `col:"tags"`
	}
	rows := make([]mixed, 50_000)
	for i := range rows {
		awkward := awkwardTexts[i%(len(awkwardTexts)-1)]
		rows[i] = mixed{
			uint64(i), label(awkward), int64(-i), uint8(i), i%2 == 0, row.MaxTime - row.Time(i), []string{awkward, ""},
		}
	}
	eachProtocol(t, func(t *testing.T, c *clickhouse.Client) {
		got := query[mixed](t, c, "SELECT * FROM given ORDER BY n SETTINGS max_block_size = 1000",
			clickhouse.NewTable("given", rows))
		if len(got) != len(rows) || fmt.Sprint(got) != fmt.Sprint(rows) {
			t.Errorf("%.2000s", cmp.Diff(rows, got))
		}
		if got := query[mixed](t, c, "SELECT * FROM given", clickhouse.NewTable[mixed]("given", nil)); len(got) != 0 {
			t.Errorf("got %d rows from an empty table", len(got))
		}
		must(t, c.Exec(t.Context(), `INSERT INTO traces (id, name, tags)
			SELECT toString(a.n), b.text, b.tags FROM given AS a JOIN given AS b ON a.n = b.n WHERE a.text IN wanted`,
			clickhouse.NewTable("given", rows), clickhouse.NewTable("wanted", []text{{"a\x00b"}})))
		wantCount(t, c, 6250, "traces WHERE name = 'a\\0b'")
	})
}

func TestExternalTableUsesThePrimaryKey(t *testing.T) {
	type key struct {
		Project string `col:"project_id"`
		ID      string `col:"id"`
	}
	eachProtocol(t, func(t *testing.T, c *clickhouse.Client) {
		must(t, c.Exec(t.Context(), `CREATE TABLE keyed ENGINE = MergeTree ORDER BY (project_id,
			id) SETTINGS index_granularity = 100
			AS SELECT toString(number % 3) AS project_id, toString(number) AS id FROM numbers(10000)`))
		keys, from := clickhouse.NewTable("wanted", []key{{"1", "5005"}}), "keyed WHERE (project_id, id) IN wanted"
		wantCount(t, c, 1, from, keys)
		plan := fmt.Sprint(query[struct {
			Line string `col:"explain"`
		}](t, c, "EXPLAIN indexes = 1 SELECT * FROM "+from, keys))
		if !regexp.MustCompile(`Granules: [1-5]/100`).MatchString(plan) {
			t.Error(plan)
		}
	})
}

func TestQuote(t *testing.T) {
	everyByte := make([]byte, 256)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	eachProtocol(t, func(t *testing.T, c *clickhouse.Client) {
		for _, want := range append([]string{string(everyByte), `\`, `\'`, `\x41`}, awkwardTexts...) {
			if got := query[text](t, c, "SELECT "+clickhouse.Quote(want)+" AS text")[0].Text; got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
	})
}

func TestDeleteTellsEqualRowsApartByBlock(t *testing.T) {
	eachProtocol(t, func(t *testing.T, c *clickhouse.Client) {
		must(t, c.Exec(t.Context(), "SYSTEM STOP MERGES events_full"))
		for range 2 {
			must(t,
				clickhouse.Insert(t.Context(), c, row.EventsFull, []*row.Event{{SpanID: "it's"}, {SpanID: "other"}}))
		}
		type version struct {
			SpanID string `col:"span_id"`
			Block  uint64 `col:"block"`
			Offset uint64 `col:"offset"`
		}
		must(t, c.Exec(t.Context(), `DELETE FROM events_full WHERE (span_id, _block_number, _block_offset) IN doomed
			SETTINGS lightweight_delete_mode = 'lightweight_update_force'`,
			clickhouse.NewTable("doomed", []version{{"it's", 1, 0}})))
		wantCount(t, c, 3, row.EventsFull)
		wantCount(t, c, 2, "events_full WHERE _block_number = 2")
	})
}

func TestSelectRefusesAResultThatDoesNotFit(t *testing.T) {
	type target struct {
		Text  string          `col:"text"`
		At    row.Time        `col:"at"`
		Usage row.Map[uint64] `col:"usage"`
	}
	eachProtocol(t, func(t *testing.T, c *clickhouse.Client) {
		for _, sql := range []string{
			"SELECT 1 AS other", "SELECT 1 AS text", "SELECT 'x' AS at", "SELECT map('a', 'b') AS usage",
		} {
			if _, err := clickhouse.Select[target](t.Context(), c, sql); err == nil ||
				clickhouse.Classify(err) != clickhouse.TableFault {
				t.Errorf("%s: got %v", sql, err)
			}
		}
	})
}

func TestFailureAfterTheFirstRowsIsReported(t *testing.T) {
	const sql = "SELECT toString(number + throwIf(number = 900000)) AS text FROM numbers(1000000)"
	eachProtocol(t, func(t *testing.T, c *clickhouse.Client) {
		if rows, err := clickhouse.Select[text](t.Context(), c, sql); err == nil {
			t.Errorf("Select gave %d rows and no error", len(rows))
		}
		if err := c.Exec(t.Context(), sql); err == nil {
			t.Error("Exec gave no error")
		}
		if err := c.Stream(t.Context(), sql, "TabSeparated", new(strings.Builder)); err == nil {
			t.Error("Stream gave no error")
		}
	})
}

func TestStream(t *testing.T) {
	server := testenv.ClickHouse(t)
	c := testenv.OpenClickHouse(t, server.Config)
	for _, step := range [][2]string{
		{"CREATE TABLE t (format String) ENGINE = Memory", ""},
		{"INSERT INTO t VALUES ('?')", ""},
		{"SELECT * FROM t ORDER BY format DESC", "\"format\"\n\"?\"\n"},
		{"SELECT * FROM t format JSONEachRow ;\n", "{\"format\":\"?\"}\n"},
		{"SELECT * FROM t FORMAT TSV SETTINGS max_threads = 1", "?\n"},
	} {
		var out strings.Builder
		must(t, c.Stream(t.Context(), step[0], "CSVWithNames", &out))
		if out.String() != step[1] {
			t.Errorf("%s: got %q, want %q", step[0], &out, step[1])
		}
	}
	err := testenv.OpenClickHouse(t, server.Native).Stream(t.Context(), "SELECT 1", "CSV", new(strings.Builder))
	if err == nil || !strings.Contains(err.Error(), "http://") {
		t.Errorf("over the native protocol: got %v", err)
	}
}

//go:build !quick

package ddl_test

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/testenv"
)

var update = flag.Bool("update", false, "rewrite testdata/schema.tsv")

func TestSchema(t *testing.T) {
	const golden, ours = "testdata/schema.tsv", " WHERE database = currentDatabase() AND table != 'events_core_mv' "
	c := testenv.ClickHouse(t).Open(t)
	got := answer(t, c, "SELECT name, engine_full FROM system.tables"+ours+"ORDER BY name") +
		answer(t, c, `SELECT table, name, type, trimBoth(concatWithSeparator(' ', default_kind, default_expression,
			compression_codec))
			FROM system.columns`+ours+"ORDER BY table, position") +
		answer(t, c,
			"SELECT table, name, expr, type_full, granularity FROM system.data_skipping_indices"+ours+
				"ORDER BY table, name")
	got = strings.ReplaceAll(got, "\t\n", "\n")
	if *update {
		must(t, os.WriteFile(golden, []byte(got), 0o600))
	}
	want, err := os.ReadFile(golden)
	must(t, err)
	if diff := cmp.Diff(string(want), got); diff != "" {
		t.Error(diff)
	}
}

func TestRowsFillEveryStoredColumn(t *testing.T) {
	c := testenv.ClickHouse(t).Open(t)
	for table, columns := range map[string][]string{
		row.Traces: clickhouse.Columns[row.Trace](), row.Observations: clickhouse.Columns[row.Observation](),
		row.Staging: clickhouse.Columns[row.Staged](), row.Scores: clickhouse.Columns[row.Score](),
		row.EventsFull: clickhouse.Columns[row.Event](), row.Summaries: clickhouse.Columns[row.Summary](),
	} {
		wantAnswer(t, c, "SELECT name FROM system.columns WHERE database = currentDatabase() AND table = '"+table+
			"' AND default_kind IN ('', 'DEFAULT') AND name NOT IN ('"+strings.Join(columns, "', '")+"')", "")
	}
}

func TestComputedColumnsAndTheView(t *testing.T) {
	c := testenv.ClickHouse(t).Open(t)
	const dollar = 1_000000_000000
	long := strings.Repeat("é", 300)
	ordinary := &row.Event{
		SpanID: "ordinary", Input: long, Output: "日本", MetadataNames: []string{"a", "b"},
		MetadataValues: []string{long, "x"},
	}
	ordinary.CostDetails = row.Map[row.Money]{
		{Key: "input", Value: dollar}, {Key: "cached_INPUT", Value: 2 * dollar}, {Key: "output", Value: 4 * dollar},
		{Key: "other", Value: 8 * dollar}, {Key: "total", Value: 15 * dollar},
	}
	huge := &row.Event{SpanID: "huge"}
	for i := range 20 {
		huge.CostDetails.Set("input"+strings.Repeat("_", i), row.MaxMoney)
	}
	must(t, clickhouse.Insert(t.Context(), c, row.EventsFull, []*row.Event{ordinary, huge}))

	const computed = `SELECT calculated_input_cost, calculated_output_cost, calculated_total_cost, total_cost,
		input_length, output_length, arrayMap(v -> lengthUTF8(v), metadata_values) FROM `
	wantAnswer(t, c, computed+"events_full WHERE span_id = 'ordinary'", "3\t4\t7\t15\t300\t2\t[300,1]")
	wantAnswer(t, c, computed+"events_core WHERE span_id = 'ordinary'", "3\t4\t7\t15\t200\t2\t[200,1]")
	wantAnswer(t, c, computed+"events_core WHERE span_id = 'huge'", "999999.999999\t0\t999999.999999\t0\t0\t0\t[]")
}

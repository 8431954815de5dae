//go:build !quick

package query

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/rules/filter"
)

func TestSearchFindsEscapedTextThroughTheIndex(t *testing.T) {
	s := emptyService(t)
	// Each phrase is in two spans: as it was typed, and as Python stores it.
	escaped := map[string]string{
		"Größe":    `{"q": "Die\nGR\u00d6\u00dfE?"}`,
		"привет":   `["\u00ab\u041f\u0440\u0438\u0432\u0435\u0442\u00bb"]`,
		"東京":       `"\u5728\u6771\u4eac2024"`,
		"done 🎉":   `{"arguments": "{\"say\": \"Done \\ud83c\\udf89\"}"}`,
		"farewell": `"Thanks.\nFarewell."`,
	}
	var rows []*row.Event
	add := func(input string) {
		rows = append(rows, &row.Event{
			ProjectID: "p", TraceID: "t", SpanID: fmt.Sprint(len(rows)), Input: input,
			MetadataNames: []string{"k"}, MetadataValues: []string{input},
		})
	}
	for phrase, stored := range escaped {
		add("so " + phrase)
		add(stored)
	}
	if err := clickhouse.Insert(t.Context(), s.ClickHouse, row.EventsFull, rows); err != nil {
		t.Fatal(err)
	}
	count := func(filter string) int {
		return len(ask[struct{ Data []object }](t, s, "/v2/observations", url.Values{"filter": {filter}}).Data)
	}

	for phrase := range escaped {
		if found := count(filterOf("string", "input", "", "matches", phrase)); found != 2 {
			t.Errorf("%s is found in %d spans", phrase, found)
		}
		// ClickHouse refuses the statement if it cannot use the index.
		r := newRequest(s, Question{ProjectID: "p"})
		condition := content("input").test(r, filter.Condition{Operator: filter.Matches, Text: phrase})
		sql := "SELECT span_id FROM events_full WHERE " + condition +
			" SETTINGS force_data_skipping_indices = 'idx_fts_input_low'"
		if _, err := clickhouse.Select[row.Event](r.parameters.Attach(t.Context()), s.ClickHouse, sql); err != nil {
			t.Errorf("%s: %v", phrase, err)
		}
	}
	for filter, want := range map[string]int{
		filterOf("stringObject", "metadata", "k", "contains", "Привет"):                 1,
		filterOf("stringObject", "metadata", "k", "=", `"在東京2024"`):                     1,
		filterOf("stringObject", "metadata", "k", "does not contain", "🎉"):              len(rows) - 2,
		filterOf("string", "input", "", "matches", strings.Repeat("ж ", 500)):           0,
		filterOf("string", "input", "", "matches", strings.Repeat("ж", 1001)):           0,
		filterOf("string", "input", "", "matches", "(?i.*[\\ \x00 größe"):               0,
		filterOf("stringObject", "metadata", "k", "=", strings.Repeat("𐐨", 1000)):       0,
		filterOf("stringObject", "metadata", "k", "matches", strings.Repeat("é", 1000)): 0,
	} {
		if got := count(filter); got != want {
			t.Errorf("%.200s finds %d spans, want %d", filter, got, want)
		}
	}
}

package query

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/tracefold/tracefold/internal/base/row"
)

// metricsOf returns the parameters of a query over two hours.
func metricsOf(view string, rest object) url.Values {
	query := object{
		"view": view, "metrics": []object{},
		"fromTimestamp": "2026-01-31T23:00:00Z", "toTimestamp": "2026-02-01T01:00:00Z",
	}
	maps.Copy(query, rest)
	return url.Values{"query": {asJSON(query)}}
}

func metricsRequest(view, fields string) *request {
	var rest object
	if err := json.Unmarshal([]byte("{"+fields+"}"), &rest); err != nil {
		panic(err)
	}
	return newRequest(nil, Question{Values: metricsOf(view, rest)})
}

const (
	byUser  = `"dimensions":[{"field":"userId"}]`
	topFive = `"config":{"row_limit":5},"orderBy":[{"field":"count","direction":"desc"}]`
)

func TestWrongMetricsQueries(t *testing.T) {
	for _, test := range []struct{ fields, message string }{
		{`"view":"traces"`, `The view "traces" is not one of`},
		{`"toTimestamp":"2026-01-31T23:00:00Z"`, "must be before"},
		{`"dimensions":{}`, "must have an array"},
		{`"dimensions":[{"field":"input"}]`, `The dimension "input"`},
		{`"metrics":[{"measure":"latency","aggregation":"median"}]`, `The aggregation "median"`},
		{`"metrics":[{"measure":"traceId","aggregation":"sum"}]`, "only count and uniq"},
		{`"config":{"row_limit":1001}`, "from 1 to 1000"},
		{`"timeDimension":{"granularity":"year"}`, `The granularity "year"`},
		{`"orderBy":[{"field":"name","direction":"asc"}]`, "field to order by"},
		{`"dimensions":[{"field":"usageType"},{"field":"costType"}]`, "not by both"},
		{byUser, "Grouping by userId needs"},
		{byUser + `,"config":{"row_limit":5},"orderBy":[{"field":"userId","direction":"desc"}]`, "Grouping by"},
		{byUser + "," + topFive + `,"timeDimension":{"granularity":"day"}`, "Grouping by"},
	} {
		r := metricsRequest("observations", test.fields)
		r.metricsQuery()
		expectRefusal(t, r.invalid, http.StatusBadRequest, test.message)
	}
}

func TestAStatementHasOnlyTheJoinsThatItUses(t *testing.T) {
	for _, test := range []struct{ view, fields, joins string }{
		{"observations", byUser + "," + topFive, ""},
		{"observations", `"dimensions":[{"field":"traceName"}]`, "traced"},
		{"observations", `"metrics":[{"measure":"countScores","aggregation":"sum"}]`, "scored"},
		{"scores-numeric", `"filters":[{"type":"string","column":"scoreName","operator":"=","value":"of_span_"}]`, ""},
		{"scores-numeric", `"dimensions":[{"field":"observationName"},{"field":"tags"}]`, "traced spanned"},
	} {
		r := metricsRequest(test.view, test.fields)
		q := r.metricsQuery()
		if r.invalid != nil {
			t.Fatalf("%s: %v", test.fields, r.invalid)
		}
		var joins []string
		for _, alias := range []string{"traced", "scored", "spanned"} {
			if strings.Contains(q.statement(r, 1), ") AS "+alias+" ON") {
				joins = append(joins, alias)
			}
		}
		if got := strings.Join(joins, " "); got != test.joins {
			t.Errorf("%s: got the joins %q, want %q", test.fields, got, test.joins)
		}
	}
}

func TestAutoGranularity(t *testing.T) {
	for length, want := range map[time.Duration]string{
		time.Hour:     "minute",
		2 * time.Hour: "hour",
		3 * day:       "day",
		60 * day:      "week",
		365 * day:     "month",
	} {
		got := autoGranularity(period{0, row.Time(length.Microseconds())})
		if got.function != granularities[want].function {
			t.Errorf("%s: got %s, want a %s", length, got.function, want)
		}
	}
}

func TestEmptyBucketsAreFilled(t *testing.T) {
	for _, test := range []struct {
		granularity, from, to string
		limit                 int
		stored, want          string
	}{
		{"day", "01-30", "02-02", 10, "01-31 01-31", "01-30 01-31* 01-31* 02-01"},
		{"day", "01-30", "01-31", 10, "01-31", "01-30 01-31*"},
		{"day", "01-01", "12-31", 2, "", "01-01 01-02 01-03"},
		{"week", "01-08", "01-21", 10, "", "01-05 01-12"},
		{"month", "01-31", "04-01", 10, "02-01", "01-01 02-01* 03-01"},
	} {
		var rows []object
		for date := range strings.FieldsSeq(test.stored) {
			rows = append(rows, object{timeDimension: "2026-" + date, "mark": "*"})
		}
		noon := func(date string) row.Time { return timeAt("2026-" + date + "T12:00:00Z") }
		empty := func() object { return object{"mark": ""} }
		filled := granularities[test.granularity].fill(rows, period{noon(test.from), noon(test.to)}, test.limit, empty)
		buckets := mapped(filled, func(r *object) string { return fmt.Sprint((*r)[timeDimension], (*r)["mark"]) })
		if got := strings.ReplaceAll(strings.Join(buckets, " "), "2026-", ""); got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}

// FuzzMetricsQuery checks that no text of a query gets into its statement.
func FuzzMetricsQuery(f *testing.F) {
	add := func(view, fields string) { f.Add(metricsRequest(view, fields).Values.Get("query")) }
	add("observations", `"filters":[{"type":"stringObject","column":"metadata","operator":"=","key":"§","value":"§"}]`)
	add("scores-numeric", `"dimensions":[{"field":"tags"}],"timeDimension":{"granularity":"auto"}`)
	add("observations", `"metrics":[{"measure":"§","aggregation":"§"}],"timeDimension":{"granularity":"§"}`)
	f.Fuzz(func(t *testing.T, query string) {
		r := newRequest(nil, Question{Values: url.Values{"query": {query}}})
		if q := r.metricsQuery(); r.invalid == nil && strings.Contains(q.statement(r, 1), "§") {
			t.Errorf("the statement is %s", q.statement(r, 1))
		}
	})
}

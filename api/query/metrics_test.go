package query

import (
	"encoding/json"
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
		{`"config":{"row_limit":500001}`, "from 1 to 500000"},
		{`"timeDimension":{"granularity":"year"}`, `The granularity "year"`},
		{`"orderBy":[{"field":"name","direction":"asc"}]`, "field to order by"},
		{`"dimensions":[{"field":"usageType"},{"field":"costType"}]`, "not by both"},
		{`"dimensions":[{"field":"metadata"}]`, "needs a key"},
		{`"dimensions":[{"field":"userId.name"}]`, "takes no key"},
		{byUser + `,"cursor":"?"`, "The cursor is not"},
		{byUser + `,"cursor":7`, "The cursor is not"},
		{byUser + `,"cursor":"e30"`, "not one of this query"},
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
		{"observations", `"dimensions":[{"field":"metadata.of_trace_"}]`, ""},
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
		stored, want          string
	}{
		{"day", "01-30", "02-02", "01-31 01-31", "01-30 01-31* 01-31* 02-01"},
		{"day", "01-30", "01-31", "01-31", "01-30 01-31*"},
		{"week", "01-08", "01-21", "", "01-05 01-12"},
		{"month", "01-31", "04-01", "02-01", "01-01 02-01* 03-01"},
	} {
		var rows []metricsRow
		for date := range strings.FieldsSeq(test.stored) {
			bucket := timeAt("2026-" + date + "T00:00:00Z").Std().Unix()
			rows = append(rows, metricsRow{JSON: "*", Bucket: uint32(bucket)})
		}
		noon := func(date string) row.Time { return timeAt("2026-" + date + "T12:00:00Z") }
		empty := func(bucket uint32) metricsRow { return metricsRow{Bucket: bucket} }
		g := granularities[test.granularity]
		var buckets []string
		for filled := range g.fill(rows, period{noon(test.from), noon(test.to)}, empty) {
			buckets = append(buckets, g.name(filled.Bucket)+filled.JSON)
		}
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
	add("observations", `"dimensions":[{"field":"metadata.§"},{"field":"traceMetadata","key":"§"}],`+
		`"config":{"row_limit":1},"orderBy":[{"field":"metadata.§","direction":"desc"}]`)
	f.Fuzz(func(t *testing.T, query string) {
		r := newRequest(nil, Question{Values: url.Values{"query": {query}}})
		if q := r.metricsQuery(); r.invalid == nil && strings.Contains(q.statement(r, 1), "§") {
			t.Errorf("the statement is %s", q.statement(r, 1))
		}
	})
}

// FuzzMetricsCursor checks that a position is refused or read, and that none of its text gets into the statement.
func FuzzMetricsCursor(f *testing.F) {
	f.Add("31373639393034303030,C2A7")
	f.Add("null,null")
	f.Add("4E614E,§")
	f.Fuzz(func(t *testing.T, position string) {
		r := metricsRequest("observations", byUser+`,"timeDimension":{"granularity":"day"},"config":{"row_limit":1}`)
		q := r.metricsQuery()
		q.readPosition(r, q.cursorAfter(metricsRow{Position: position}))
		if r.invalid == nil && strings.Contains(q.statement(r, 1), "§") {
			t.Errorf("the statement is %s", q.statement(r, 1))
		}
	})
}

//go:build !quick

package query

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
)

// ledger stores spans, and knows which are live. No merge runs, so every superseded version stays in the tables.
type ledger struct {
	world
	t       *testing.T
	service *Service
	live    map[string]*row.Event
	version row.Time
}

// customer is often longer than a cursor holds and than events_core keeps, and then differs only at its end.
func (w world) customer() string {
	return oneOf(w, "", "ann", "Ann", "null", `it's \ "{p0:String}"`, "tab\tnul\x00",
		"x"+strings.Repeat("é", 5*cutAt)+oneOf(w, "a", "b", "c"))
}

// traffic adds spans, and changes, moves or deletes others.
func (l *ledger) traffic(spans int) {
	var rows []*row.Event
	for range spans {
		l.version += 2
		id := l.IntN(400)
		e := &row.Event{
			ProjectID: "p", TraceID: fmt.Sprint("t", id/4), SpanID: fmt.Sprint("s", id),
			// The month ends within the range, and the first of February stays empty.
			StartTime:     timeAt("2026-" + oneOf(l.world, "01-30T00:00:00Z", "01-31T23:59:59Z", "02-02T12:00:00Z")),
			PromptVersion: oneOf(l.world, nil, new(uint16(2)), new(uint16(10))),
			IsAppRoot:     l.IntN(2) == 0, ParentSpanID: "parent",
			MetadataNames: []string{oneOf(l.world, awkwardKey, "other")}, MetadataValues: []string{l.customer()},
		}
		e.UserID = l.customer()
		e.SessionID = oneOf(l.world, "", "a", "b")
		e.Tags = oneOf(l.world, nil, []string{"a"}, []string{"a", "b"})
		e.ToolCallNames = []string{"find", "send"}
		e.CostDetails = row.Map[row.Money]{{Key: "total", Value: row.Money(l.Int64N(1e16))}}
		e.EventTS = l.version
		if old := l.live[e.SpanID]; old != nil {
			tombstone := *old
			tombstone.EventTS = l.version - 1
			tombstone.IsDeleted = 1
			if old.StartTime != e.StartTime {
				rows = append(rows, &tombstone)
			}
		}
		l.live[e.SpanID] = e
		rows = append(rows, e)
	}
	l.insert(rows...)
}

func (l *ledger) insert(rows ...*row.Event) {
	if err := clickhouse.Insert(l.t.Context(), l.service.ClickHouse, row.EventsFull, rows); err != nil {
		l.t.Fatal(err)
	}
}

const awkwardKey = `Plan.it's \ "§"`

type metricsPage struct {
	Data []map[string]json.RawMessage
	Meta metricsMeta
}

func costQuery(rest object, dimensions ...string) object {
	query := object{
		"view": "observations", "fromTimestamp": "2026-01-29T00:00:00Z", "toTimestamp": "2026-02-04T00:00:00Z",
		"metrics":       []object{{"measure": "totalCost", "aggregation": "sum"}},
		"dimensions":    mapped(dimensions, func(field *string) object { return object{"field": field} }),
		"timeDimension": object{"granularity": "day"},
	}
	maps.Copy(query, rest)
	return query
}

func (l *ledger) ask(query object) metricsPage {
	return ask[metricsPage](l.t, l.service, "/v2/metrics", url.Values{"query": {asJSON(query)}})
}

// pages returns the rows of all pages as texts, and calls between after each page but the last.
func (l *ledger) pages(query object, limit int, between func()) (rows []string) {
	query = maps.Clone(query)
	query["config"] = object{"row_limit": limit}
	for {
		page := l.ask(query)
		rows = append(rows, texts(page.Data)...)
		if page.Meta.HasMore != (page.Meta.Cursor != "") || len(page.Meta.Cursor) > 1000 {
			l.t.Fatalf("%s has the meta %+v", asJSON(query), page.Meta)
		}
		if !page.Meta.HasMore {
			return rows
		}
		query["cursor"] = page.Meta.Cursor
		between()
	}
}

func texts(rows []map[string]json.RawMessage) []string {
	return mapped(rows, func(cells *map[string]json.RawMessage) string { return asJSON(cells) })
}

// costs adds up the live spans by their day and a text.
func (l *ledger) costs(of func(*row.Event) string) map[[2]string]string {
	sums := map[[2]string]row.Money{}
	for _, e := range l.live {
		sums[[2]string{e.StartTime.Std().Format(time.DateOnly), of(e)}] += totalOf(e.CostDetails)
	}
	costs := map[[2]string]string{{"2026-01-29"}: "0", {"2026-02-01"}: "0", {"2026-02-03"}: "0"}
	for group, sum := range sums {
		costs[group] = sum.Dollars()
	}
	return costs
}

// costsIn reads an answer in the form of costs, and fails if a group is there twice.
func (l *ledger) costsIn(rows []string, dimension string) map[[2]string]string {
	costs := map[[2]string]string{}
	for _, text := range rows {
		var cells map[string]json.RawMessage
		var group [2]string
		_ = json.Unmarshal([]byte(text), &cells)
		_ = json.Unmarshal(cells[timeDimension], &group[0])
		_ = json.Unmarshal(cells[dimension], &group[1])
		if _, repeated := costs[group]; repeated {
			l.t.Errorf("the group %.100q is repeated", group)
		}
		costs[group] = string(cells["sum_totalCost"])
	}
	return costs
}

func TestCostPerCustomer(t *testing.T) {
	l := &ledger{world: world{rand.New(rand.NewPCG(17, 1))}, t: t, service: emptyService(t)}
	l.live = map[string]*row.Event{}
	for range 3 {
		l.traffic(200)
	}
	for _, check := range []func(*ledger){
		sumsAreThoseOfTheLiveSpans, pagesMakeUpTheWhole, trafficRepeatsAndHidesNoGroup, noAnswerIsCutSilently,
		tracesLendTheirMetadata, daysAreCounted,
	} {
		check(l)
	}
}

func sumsAreThoseOfTheLiveSpans(l *ledger) {
	for dimension, of := range map[string]func(*row.Event) string{
		"userId":    func(e *row.Event) string { return e.UserID },
		"sessionId": func(e *row.Event) string { return e.SessionID },
		"metadata." + awkwardKey: func(e *row.Event) string {
			return map[string]string{e.MetadataNames[0]: e.MetadataValues[0]}[awkwardKey]
		},
	} {
		got := l.costsIn(texts(l.ask(costQuery(nil, dimension)).Data), dimension)
		if diff := cmp.Diff(l.costs(of), got); diff != "" {
			l.t.Errorf("by %s (-want +got):\n%.3000s", dimension, diff)
		}
	}
}

func pagesMakeUpTheWhole(l *ledger) {
	orderBy := func(field, direction string) object {
		return object{"orderBy": []object{{"field": field, "direction": direction}}}
	}
	for limit, query := range map[int]object{
		1:  costQuery(nil),
		2:  costQuery(nil, "sessionId"),
		3:  costQuery(orderBy("promptVersion", "desc"), "promptVersion"),
		4:  costQuery(object{"timeDimension": object{"granularity": "month"}}, "userId"),
		5:  costQuery(object{"timeDimension": nil}, "metadata."+awkwardKey, "isRootObservation"),
		6:  costQuery(orderBy(timeDimension, "desc"), "tags", "calledToolNames"),
		7:  costQuery(orderBy("userId", "desc"), "userId"),
		30: costQuery(object{"timeDimension": object{"granularity": "week"}}, "userId", "traceMetadata.other"),
	} {
		whole := l.pages(query, maxGroups, func() { l.t.Error("the largest page is not the last") })
		if diff := cmp.Diff(whole, l.pages(query, limit, func() {})); diff != "" || len(whole) <= limit {
			l.t.Errorf("%s has %d rows (-whole +pages):\n%.3000s", asJSON(query), len(whole), diff)
		}
	}
}

func trafficRepeatsAndHidesNoGroup(l *ledger) {
	ofUser := func(e *row.Event) string { return e.UserID }
	// A group that lasts must be there, with a sum that it had at some time.
	sums := map[[2]string][]string{}
	for group, cost := range l.costs(ofUser) {
		sums[group] = []string{cost}
	}
	got := l.costsIn(l.pages(costQuery(nil, "userId"), 4, func() {
		l.traffic(30)
		now := l.costs(ofUser)
		for group := range sums {
			sums[group] = append(sums[group], now[group])
		}
	}), "userId")
	for group, had := range sums {
		if !slices.Contains(had, got[group]) {
			l.t.Errorf("%.100q has the cost %q, and had %q", group, got[group], had)
		}
	}
}

func noAnswerIsCutSilently(l *ledger) {
	refusal := func(query object) error {
		question := Question{ProjectID: "p", Values: url.Values{"query": {asJSON(query)}}}
		_, err := l.service.Answer(l.t.Context(), getMetrics, question)
		return err
	}
	if spans := l.ask(costQuery(object{"timeDimension": nil}, "id")); len(spans.Data) != len(l.live) {
		l.t.Errorf("without a limit, %d of %d groups came", len(spans.Data), len(l.live))
	}
	first := costQuery(object{"config": object{"row_limit": 2}}, "userId")
	cursor := l.ask(first).Meta.Cursor
	first["orderBy"] = []object{{"field": "sum_totalCost", "direction": "desc"}}
	if meta := l.ask(first).Meta; meta != (metricsMeta{HasMore: true}) {
		l.t.Errorf("a ranking that was cut has the meta %+v", meta)
	}
	expectRefusal(l.t, refusal(costQuery(object{"cursor": cursor}, "sessionId")), http.StatusBadRequest, "this query")

	minutes := costQuery(object{"timeDimension": object{"granularity": "minute"}, "fromTimestamp": "2025-01-01"})
	expectRefusal(l.t, refusal(minutes), http.StatusBadRequest, "row_limit")
	l.service.Limits.AnswerBytes = 1 << 20
	expectRefusal(l.t, refusal(minutes), http.StatusUnprocessableEntity, "smaller page")
}

// night stores two traces in March. The root of the first has its trace's fields, and its call is on the next day.
func (l *ledger) night() {
	span := func(trace, id, parent, start string, tokens uint64) *row.Event {
		e := &row.Event{
			ProjectID: "p", TraceID: trace, SpanID: id, ParentSpanID: parent, Name: id, Source: "otel",
			StartTime: timeAt("2026-03-" + start + ":00Z"), Environment: "default",
		}
		e.EventTS = 2
		if tokens > 0 {
			e.ProvidedModelName = "m"
			e.UsageDetails = row.Map[uint64]{
				{Key: "input", Value: tokens}, {Key: "input_cached", Value: 1},
				{Key: "output", Value: 2}, {Key: "total", Value: tokens + 3},
			}
			e.CostDetails = row.Map[row.Money]{{Key: "total", Value: 100_000_000_001}}
		}
		return e
	}
	root := span("late", "checkout", "", "01T23:59", 0)
	root.UserID = "ann"
	root.Tags = []string{"a", "b"}
	root.MetadataNames = []string{"customer"}
	root.MetadataValues = []string{"acme"}
	superseded := span("late", "call", "checkout", "02T00:01", 99)
	superseded.EventTS = 1
	l.insert(superseded)
	l.insert(root, span("late", "call", "checkout", "02T00:01", 10),
		span("batch", "t-batch", "", "02T09:00", 0), span("batch", "call", "t-batch", "02T09:00", 20),
		span("empty", "t-empty", "", "04T09:00", 0))
	// This repeats the rows, in a part that has its text indexes as after a merge.
	err := l.service.ClickHouse.Exec(l.t.Context(), `INSERT INTO events_full SELECT * FROM events_full
		WHERE start_time >= '2026-03-01' SETTINGS exclude_materialize_skip_indexes_on_insert = ''`)
	if err != nil {
		l.t.Fatal(err)
	}
}

func tracesLendTheirMetadata(l *ledger) {
	l.night()
	march2 := object{"fromTimestamp": "2026-03-02", "toTimestamp": "2026-03-03", "timeDimension": nil}
	got := asJSON(l.ask(costQuery(march2, "traceMetadata.customer", "metadata.customer")).Data)
	want := `[{"metadata.customer":null,"sum_totalCost":0.100000000001,"traceMetadata.customer":"acme"},` +
		`{"metadata.customer":null,"sum_totalCost":0.100000000001,"traceMetadata.customer":null}]`
	if got != want {
		l.t.Errorf("got %s\nwant %s", got, want)
	}
}

func daysAreCounted(l *ledger) {
	const (
		fourth     = "2026-03-04 1 0 0 []"
		second     = "2026-03-02 1 2 0.200000000002 [m 32 4 36 2 2 0.200000000002]"
		annsSecond = "2026-03-02 0 1 0.100000000001 [m 11 2 13 1 1 0.100000000001]"
		first      = "2026-03-01 1 1 0 [ 0 0 0 1 1 0]"
	)
	for parameters, want := range map[string][]string{
		"":                                    {fourth, second, first, "3"},
		"limit=2&page=2":                      {first, "3"},
		"page=9":                              {"3"},
		"toTimestamp=2026-03-02T00:01:00Z":    {first, "1"},
		"userId=ann":                          {annsSecond, first, "2"},
		"traceName=checkout&tags=b,a":         {annsSecond, first, "2"},
		"userId=ann&fromTimestamp=2026-03-02": {annsSecond, "1"},
		"tags=a&tags=c":                       {"0"},
		"environment=other":                   {"0"},
	} {
		values, _ := url.ParseQuery(parameters + "&fromTimestamp=2026-03-01")
		answer := ask[struct {
			Data []dailyMetrics
			Meta paging
		}](l.t, l.service, "/metrics/daily", values)
		got := mapped(answer.Data, func(day *dailyMetrics) string {
			usage := mapped(day.Usage, func(u *modelUsage) string {
				return fmt.Sprintf("%s %v %v %v %d %d %s",
					row.Text(u.Model), u.Input, u.Output, u.Total, u.Traces, u.Observations, u.Cost)
			})
			return fmt.Sprintf("%s %d %d %s %s", day.Date, day.Traces, day.Observations, day.Cost, usage)
		})
		if got = append(got, fmt.Sprint(answer.Meta.TotalItems)); !slices.Equal(got, want) {
			l.t.Errorf("%s:\n got %q\nwant %q", parameters, got, want)
		}
	}
}

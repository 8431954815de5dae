//go:build !quick

package query

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tracefold/tracefold/ddl"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/rules/filter"
	"github.com/tracefold/tracefold/internal/rules/pricing"
	"github.com/tracefold/tracefold/testenv"
)

// world makes spans and conditions from few values, so that conditions often hold.
type world struct{ *rand.Rand }

func oneOf[T any](w world, items ...T) T { return items[w.IntN(len(items))] }

// text is often about as long as events_core keeps, in letters of one byte or of several.
func (w world) text() string {
	return oneOf(w, "", "a", "A b", "b", `it's \ 100%`, "tab\tline\nnul\x00", "É b", `\u00e9 b`,
		strings.Repeat(oneOf(w, "a", "é", `\u00e9`), cutAt-1+w.IntN(3))+oneOf(w, "", " b"))
}

func (w world) time() row.Time {
	return row.TimeOf(time.Date(2026, 1, 31, 23, 59, 57+w.IntN(6), 0, time.UTC))
}

func (w world) fill(e *row.Event) {
	e.Name = w.text()
	e.TraceName = w.text()
	e.UserID = w.text()
	e.Release = w.text()
	e.Input = w.text()
	e.Output = w.text()
	e.ParentSpanID, e.IsAppRoot, e.EndTime = oneOf(w, "", "a"), w.IntN(4) == 0, oneOf(w, nil, new(w.time()))
	e.PromptVersion = oneOf(w, nil, new(uint16(2)))
	e.Tags = oneOf(w, nil, []string{"a"}, []string{"a", "b"})
	e.ToolCallNames = []string{w.text()}
	e.MetadataNames = []string{oneOf(w, "a", "b"), oneOf(w, "a", filter.RuleKey)}
	e.MetadataValues = []string{w.text(), w.text()}
	e.UsageDetails = row.Map[uint64]{
		{Key: oneOf(w, "input", "Cached_INPUT"), Value: w.Uint64N(3)},
		{Key: oneOf(w, "output", "total"), Value: w.Uint64N(3)},
	}
	e.CostDetails = oneOf(w, nil, row.Map[row.Money]{
		{Key: oneOf(w, "input", "total"), Value: row.Money(w.Int64N(3)) * 1e12},
	})
}

func (w world) condition() object {
	name := oneOf(w, oneOf(w, slices.Sorted(maps.Keys(spanColumns))...),
		oneOf(w, "metadata", "metadata", "input", "hasOutput"))
	of := func(kind string, value any, operators ...string) object {
		return object{
			"column": name, "type": kind, "value": value, "operator": oneOf(w, operators...), "key": oneOf(w, "a", "b"),
		}
	}
	texts := []string{"=", "contains", "does not contain", "starts with", "ends with"}
	null := of("null", "", "is null", "is not null")
	switch spanColumns[name].kind {
	case filter.TextColumn:
		return oneOf(w, null, of("string", w.text(), texts...),
			of("stringOptions", []string{w.text(), w.text()}, "any of", "none of"))
	case filter.TimeColumn:
		return oneOf(w, null, of("datetime", w.time().Std(), "<", "<=", ">", ">="))
	case filter.NumberColumn:
		return oneOf(w, null, of("number", w.IntN(3), "=", "<", "<=", ">", ">="))
	case filter.ArrayColumn:
		return of("arrayOptions", []string{"a", w.text()}, "any of", "none of", "all of")
	case filter.BooleanColumn:
		return of("boolean", w.IntN(2) == 0, "=", "<>")
	case filter.ContentColumn:
		return oneOf(w, of("string", w.text(), "="), of("string", oneOf(w, "B", "a b", "é", "line"), "matches"))
	default:
		return oneOf(w, of("stringObject", w.text(), texts...), of("stringObject", w.text(), "=", "starts with"),
			of("stringObject", "b", "matches"))
	}
}

func emptyService(t *testing.T) *Service {
	t.Helper()
	db := testenv.OpenClickHouse(t, testenv.ClickHouse(t).Config)
	migrateErr := ddl.Migrate(t.Context(), db, slog.Default())
	if err := errors.Join(migrateErr, db.Exec(t.Context(), "SYSTEM STOP MERGES")); err != nil {
		t.Fatal(err)
	}
	return New(Config{
		ClickHouse: db, Prices: pricing.Default, Metrics: prometheus.NewRegistry(), Limits: DefaultLimits,
	})
}

// stored returns a service whose tables hold old versions and tombstones beside the spans that are live.
func stored(t *testing.T, w world) (s *Service, live []*row.Event) {
	t.Helper()
	s = emptyService(t)
	var versions [3][]*row.Event
	for i := range 120 {
		e := &row.Event{ProjectID: "p", TraceID: fmt.Sprint("t", i%9), SpanID: fmt.Sprint("s", i), StartTime: w.time()}
		for version := range 1 + w.IntN(3) {
			e = new(*e)
			w.fill(e)
			e.EventTS, e.IsDeleted = row.Time(version+1), oneOf[uint8](w, 0, 0, 0, 1)
			versions[version] = append(versions[version], e)
		}
		if e.IsDeleted == 0 {
			live = append(live, e)
		}
	}
	for _, rows := range versions {
		if err := clickhouse.Insert(t.Context(), s.ClickHouse, row.EventsFull, rows); err != nil {
			t.Fatal(err)
		}
	}
	return s, live
}

func ask[T any](t *testing.T, s *Service, path string, values url.Values) T {
	t.Helper()
	return answerTo[T](t, s, path, Question{Values: values})
}

func answerTo[T any](t *testing.T, s *Service, path string, q Question) (answer T) {
	t.Helper()
	q.ProjectID = "p"
	data, err := s.Answer(t.Context(), Routes[path], q)
	if err = cmp.Or(err, json.Unmarshal(data, &answer)); err != nil {
		t.Fatalf("%s %.300v: %v", path, q, err)
	}
	return answer
}

func TestOnStoredSpans(t *testing.T) {
	w := world{rand.New(rand.NewPCG(6, 1))}
	s, live := stored(t, w)

	// The filter is also applied in memory, to the whole texts of the live spans, where there is no table to choose.
	t.Run("routing never changes a result", func(t *testing.T) {
		routed := map[bool]int{}
		for range 150 {
			text, _ := json.Marshal([]object{w.condition()})
			f, err := filter.Parse(string(text))
			if err != nil {
				t.Fatal(err)
			}
			if f[0].Column == "traceName" {
				// One row does not tell the name of its trace.
				continue
			}
			holds, _ := filter.ForEvents(f)
			var want, got []string
			for _, e := range live {
				if holds(e) {
					want = append(want, e.SpanID)
				}
			}
			for values := (url.Values{"filter": {string(text)}, "limit": {"60"}, "fields": {"core"}}); ; {
				page := ask[struct {
					Data []struct{ ID string }
					Meta struct{ Cursor string }
				}](t, s, "/v2/observations", values)
				for _, item := range page.Data {
					got = append(got, item.ID)
				}
				if values.Set("cursor", page.Meta.Cursor); page.Meta.Cursor == "" {
					break
				}
			}
			if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
				t.Errorf("%s\n got %v\nwant %v", text, got, want)
			}
			if f[0].Column == "metadata" && len(want) > 0 {
				routed[strings.Contains(chooseTables("events "+newRequest(s, Question{}).where(f, spanColumns)),
					row.EventsCore)]++
			}
		}
		if routed[true] == 0 || routed[false] == 0 {
			t.Errorf("of the tests of metadata that found a span, %d went to events_core and %d to events_full",
				routed[true], routed[false])
		}
	})

	t.Run("every route counts a span once", func(t *testing.T) {
		observations := ask[struct{ Meta paging }](t, s, "/observations", nil).Meta.TotalItems
		inTraces := 0
		for _, trace := range ask[struct {
			Data []struct{ Observations []string }
		}](t, s, "/traces", nil).Data {
			inTraces += len(trace.Observations)
		}
		counted := ask[struct{ Data []struct{ Count int } }](t, s, "/v2/metrics",
			metricsOf("observations", object{})).Data[0].Count
		if observations != len(live) || inTraces != len(live) || counted != len(live) {
			t.Errorf("%d are listed, %d in traces and %d counted, of %d", observations, inTraces, counted, len(live))
		}
	})

	t.Run("every dimension and measure can be asked for", func(t *testing.T) {
		for name, v := range views {
			for dimension := range v.dimensions {
				ask[object](t, s, "/v2/metrics", metricsOf(name, object{
					"dimensions": []object{{"field": dimension}}, "config": object{"row_limit": 5},
					"orderBy": []object{{"field": "count", "direction": "desc"}},
				}))
			}
			for measure, m := range v.measures {
				var metrics []object
				for aggregation := range aggregations {
					if !m.isText || aggregation == "uniq" {
						metrics = append(metrics, object{"measure": measure, "aggregation": aggregation})
					}
				}
				granularity := oneOf(w, slices.Sorted(maps.Keys(granularities))...)
				ask[object](t, s, "/v2/metrics", metricsOf(name, object{
					"metrics": metrics, "timeDimension": object{"granularity": granularity},
				}))
			}
		}
	})
}

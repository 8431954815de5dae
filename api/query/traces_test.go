//go:build !quick

package query

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/url"
	"reflect"
	"slices"
	"testing"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
)

// trace may lack its root, have several, or have parents in a cycle. Its spans often start at the same time.
func (w world) trace(id string) []sentSpan {
	spans := make([]sentSpan, 1+w.IntN(5))
	for i := range spans {
		s := sentSpan{trace: id, id: fmt.Sprint("s", i), name: oneOf(w, "x", "y", "z"), start: w.time()}
		s.parent = oneOf(w, "", "remote", "lost", "s0", "s0", "s1", "s1", "s2", "s3")
		s.attributes = map[string]string{}
		maybe := func(odds int, key, value string) {
			if w.IntN(odds) == 0 {
				s.attributes[key] = value
			}
		}
		maybe(10, "internal.is_app_root", "true")
		maybe(10, "internal.as_root", "true")
		maybe(12, "trace.name", oneOf(w, "x", "given"))
		maybe(3, "trace.tags", oneOf(w, `["b"]`, `["c","a"]`))
		for _, key := range []string{"input", "output", "metadata.a", "metadata.b"} {
			maybe(2, "observation."+key, oneOf(w, "one", "two", "three"))
			maybe(6, "trace."+key, oneOf(w, "one", "two", "three"))
		}
		spans[i] = s
	}
	return spans
}

type shownTrace struct {
	ID, Name, Input, Output string
	Metadata                map[string]string
	Tags                    []string
}

// expectedTrace applies the rules of docs/use/reading.md to what was sent.
func expectedTrace(spans []sentSpan) shownTrace {
	class := func(s sentSpan) int {
		switch {
		case s.parent == "":
			return 0
		case s.attributes["internal.is_app_root"] != "" || s.attributes["internal.as_root"] != "":
			return 1
		default:
			return 2
		}
	}
	spans = slices.SortedFunc(slices.Values(spans), func(a, b sentSpan) int {
		return cmp.Or(class(a)-class(b), cmp.Compare(a.start, b.start), cmp.Compare(a.id, b.id))
	})
	top := slices.IndexFunc(spans, func(s sentSpan) bool {
		return class(s) < 2 || !slices.ContainsFunc(spans, func(other sentSpan) bool { return other.id == s.parent })
	})
	top = max(top, 0)
	field := func(key string) string {
		var set, own string
		for i, s := range spans {
			set = cmp.Or(set, s.attributes["trace."+key])
			if i == top || s.parent == "" {
				own = cmp.Or(own, s.attributes["observation."+key])
			}
		}
		return cmp.Or(set, own)
	}
	want := shownTrace{
		ID: spans[0].trace, Name: cmp.Or(field("name"), spans[top].name), Input: field("input"),
		Output:   field("output"),
		Metadata: map[string]string{"a": field("metadata.a"), "b": field("metadata.b")}, Tags: []string{},
	}
	maps.DeleteFunc(want.Metadata, func(_, value string) bool { return value == "" })
	for _, s := range spans {
		want.Tags = append(want.Tags, s.asRow().Tags...)
	}
	slices.Sort(want.Tags)
	want.Tags = slices.Compact(want.Tags)
	return want
}

func filterOf(kind, column, key, operator string, value any) string {
	return asJSON([]object{{"type": kind, "column": column, "key": key, "operator": operator, "value": value}})
}

// askConsole asks one of the console's routes.
func askConsole[T any](t *testing.T, s *Service, route Route, q Question) (answer T) {
	t.Helper()
	q.ProjectID = "p"
	data, err := s.Answer(t.Context(), route, q)
	if err = cmp.Or(err, json.Unmarshal(data, &answer)); err != nil {
		t.Fatalf("%v: %v", q, err)
	}
	return answer
}

func TestATraceIsMadeFromAllItsSpans(t *testing.T) {
	w := world{rand.New(rand.NewPCG(11, 4))}
	s := emptyService(t)
	var rows []*row.Event
	var want []shownTrace
	// spansByName counts the spans by the trace name that they show.
	spansByName := map[string]int{}
	for i := range 100 {
		spans := w.trace(fmt.Sprintf("t%02d", i))
		want = append(want, expectedTrace(spans))
		for _, span := range spans {
			rows = append(rows, span.asRow())
			spansByName[cmp.Or(span.attributes["trace.name"], want[i].Name)]++
		}
	}
	if err := clickhouse.Insert(t.Context(), s.ClickHouse, row.EventsFull, rows); err != nil {
		t.Fatal(err)
	}
	list := func(t *testing.T, order, filter string) []shownTrace {
		t.Helper()
		values := url.Values{"limit": {"100"}, "orderBy": {order}, "filter": {filter}}
		return ask[struct{ Data []shownTrace }](t, s, "/traces", values).Data
	}
	compare := func(t *testing.T, got, want []shownTrace) {
		t.Helper()
		if len(got) != len(want) || len(want) == 0 {
			t.Fatalf("got %d traces, want %d", len(got), len(want))
		}
		for i := range got {
			slices.Sort(got[i].Tags)
			if !reflect.DeepEqual(got[i], want[i]) {
				t.Errorf("\n got %+v\nwant %+v", got[i], want[i])
			}
		}
	}

	t.Run("in the list", func(t *testing.T) { compare(t, list(t, "id.asc", ""), want) })

	t.Run("by id", func(t *testing.T) {
		got := make([]shownTrace, 15)
		for i := range got {
			got[i] = answerTo[shownTrace](t, s, "/traces/:id", Question{ID: want[i].ID})
		}
		compare(t, got, want[:len(got)])
	})

	t.Run("in the console", func(t *testing.T) {
		for _, trace := range want[:15] {
			got := askConsole[shownTrace](t, s, ViewContent, Question{ID: trace.ID})
			got.ID, got.Name, got.Tags = trace.ID, trace.Name, trace.Tags
			compare(t, []shownTrace{got}, []shownTrace{trace})
		}
	})

	t.Run("in the console's pages", func(t *testing.T) {
		var got []string
		for values := (url.Values{"limit": {"9"}, "name": {"X"}}); ; {
			page := askConsole[struct {
				Traces []shownTrace
				Cursor string
			}](t, s, BrowseTraces, Question{Values: values})
			got = append(got, mapped(page.Traces, func(t *shownTrace) string { return t.ID })...)
			if values.Set("cursor", page.Cursor); page.Cursor == "" {
				break
			}
		}
		named := list(t, "timestamp.desc", filterOf("string", "name", "", "=", "x"))
		if want := mapped(named, func(t *shownTrace) string { return t.ID }); !slices.Equal(got, want) {
			t.Errorf("\n got %v\nwant %v", got, want)
		}
	})

	t.Run("in the order", func(t *testing.T) {
		byName := func(a, b shownTrace) int { return cmp.Compare(a.Name, b.Name) }
		compare(t, list(t, "name.asc", ""), slices.SortedStableFunc(slices.Values(want), byName))
	})

	t.Run("in filters", func(t *testing.T) {
		for filter, holds := range map[string]func(shownTrace) bool{
			filterOf("string", "name", "", "=", "x"): func(t shownTrace) bool { return t.Name == "x" },
			filterOf("stringObject", "metadata", "a", "=", "one"): func(t shownTrace) bool {
				return t.Metadata["a"] == "one"
			},
			filterOf("stringObject", "metadata", "b", "does not contain", "t"): func(t shownTrace) bool {
				return t.Metadata["b"] == "one"
			},
			filterOf("arrayOptions", "tags", "", "all of", []string{"a", "b"}): func(t shownTrace) bool {
				return len(t.Tags) == 3
			},
		} {
			kept := slices.DeleteFunc(slices.Clone(want), func(t shownTrace) bool { return !holds(t) })
			compare(t, list(t, "id.asc", filter), kept)
		}
	})

	t.Run("in the trace name of its spans", func(t *testing.T) {
		type named struct {
			Data []struct {
				TraceName string
				Count     int
			}
		}
		counted, listed := map[string]int{}, map[string]int{}
		query := metricsOf("observations", object{"dimensions": []object{{"field": "traceName"}}})
		for _, group := range ask[named](t, s, "/v2/metrics", query).Data {
			counted[group.TraceName] = group.Count
		}
		for name := range spansByName {
			filter := filterOf("string", "traceName", "", "=", name)
			values := url.Values{"limit": {"1000"}, "fields": {"trace_context"}, "filter": {filter}}
			for _, span := range ask[named](t, s, "/v2/observations", values).Data {
				listed[span.TraceName]++
			}
		}
		if !maps.Equal(counted, spansByName) || !maps.Equal(listed, spansByName) {
			t.Errorf("the metrics count %v and the list %v, of %v", counted, listed, spansByName)
		}
	})
}

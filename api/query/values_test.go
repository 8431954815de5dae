package query

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
)

// expectFields checks the JSON of some of an item's fields. An empty text stands for a field that is absent.
func expectFields(t *testing.T, item any, want map[string]string) {
	t.Helper()
	shown := jsonv.NewString(asJSON(item)).Parsed()
	for key, text := range want {
		got := ""
		if shown.Get(key).Present() {
			got = shown.Get(key).JSON()
		}
		if got != text {
			t.Errorf("%s is %s, want %s, in %s", key, got, text, shown.JSON())
		}
	}
}

func TestStoredTextIsShownAsJSONIfItIsJSON(t *testing.T) {
	for stored, want := range map[string]string{
		"":      "null",
		"hello": `"hello"`,
		`{"cut`: `"{\"cut"`,
		`{"a": [9007199254740991, 9007199254740993], "b": {}}`: `{"a":[9007199254740991,"9007199254740993"],"b":{}}`,
	} {
		if got := asJSON(parsed(stored)); got != want {
			t.Errorf("%s: got %s, want %s", stored, got, want)
		}
	}
}

func TestAnObservationSumsItsSidesExactly(t *testing.T) {
	start := timeAt("2026-03-01T10:00:00Z")
	span := &row.Event{TraceID: "a", ParentSpanID: "t-a", StartTime: start, EndTime: new(start + 1500*row.Millisecond)}
	span.UsageDetails = row.Map[uint64]{{Key: "input", Value: math.MaxUint64}, {Key: "Cached_INPUT", Value: 1}}
	span.CostDetails = row.Map[row.Money]{{Key: "output", Value: 1e11}, {Key: "output_audio", Value: 2e11}}
	shown := requestOf("").observation(span)
	if shown.PromptTokens != "18446744073709551616" {
		t.Errorf("got %s tokens", shown.PromptTokens)
	}
	expectFields(t, shown, map[string]string{
		"parentObservationId":  "null",
		"startTime":            `"2026-03-01T10:00:00.000Z"`,
		"latency":              "1.5",
		"timeToFirstToken":     "null",
		"completionTokens":     "0",
		"calculatedInputCost":  "null",
		"calculatedOutputCost": "0.3",
	})
}

func TestScoreValuesByVersion(t *testing.T) {
	for _, test := range []struct {
		score                  row.Score
		value, text, valueInV3 string
	}{
		{row.Score{DataType: "NUMERIC", Value: 0.5}, "0.5", "null", "0.5"},
		{row.Score{DataType: "NUMERIC", Value: math.NaN()}, "0", "null", "0"},
		{row.Score{DataType: "BOOLEAN", Value: 1, StringValue: new("True")}, "1", `"True"`, "true"},
		{row.Score{DataType: "CATEGORICAL", Value: 2, StringValue: new("good")}, "2", `"good"`, `"good"`},
		{row.Score{DataType: "TEXT", StringValue: new("note")}, "", `"note"`, `"note"`},
		{row.Score{DataType: "CORRECTION", LongStringValue: "fix"}, "0", `"fix"`, `"fix"`},
	} {
		expectFields(t, showScore(&test.score), map[string]string{"value": test.value, "stringValue": test.text})
		expectFields(t, showScoreV3(&test.score, nil), map[string]string{"value": test.valueInV3, "comment": ""})
	}
}

func TestAScoresSubjectIsTheNarrowestThatItNames(t *testing.T) {
	for want, score := range map[string]row.Score{
		`{"id":"r","kind":"experiment"}`:                {DatasetRunID: new("r"), TraceID: new("t")},
		`{"id":"o","kind":"observation","traceId":"t"}`: {ObservationID: new("o"), TraceID: new("t")},
		`{"id":"s","kind":"session"}`:                   {SessionID: new("s")},
		`{"id":"t","kind":"trace"}`:                     {TraceID: new("t"), ObservationID: new("")},
		`null`:                                          {},
	} {
		if got := asJSON(subjectOf(&score)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestATraceShowsOnlyTheChosenGroups(t *testing.T) {
	stored := &trace{ID: "a/b", TopID: "s", Latency: 2, Cost: "0.25", spans: []row.Event{{SpanID: "s", Input: "[1]"}}}
	show := func(query string) object {
		r := requestOf(query)
		return r.detailedTrace(stored, r.groups(traceGroups, traceGroups...), []string{"s"}, nil)
	}
	expectFields(t, show(""), map[string]string{
		"input": "[1]", "observations": `["s"]`, "latency": "2", "totalCost": "0.25",
		"htmlPath": `"/project/p/traces/a%2Fb"`,
	})
	expectFields(t, show("fields=core,unknown"), map[string]string{
		"input": "null", "observations": "[]", "latency": "-1", "totalCost": "-1",
	})
}

func TestOnlyAnOTLPTraceIDIsAlsoSoughtInLowerCase(t *testing.T) {
	upper := strings.Repeat("AB", 16)
	for id, want := range map[string][]string{
		upper:           {upper, strings.ToLower(upper)},
		"AB":            {"AB"},
		"Z" + upper[1:]: {"Z" + upper[1:]},
	} {
		if got := spellings(id); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

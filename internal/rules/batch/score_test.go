package batch

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/scoreconfig"
)

var withConfigs = Rules{ScoreConfig: func(id string) (scoreconfig.Config, bool) {
	c, found := map[string]scoreconfig.Config{
		"stars": {Name: "Stars", DataType: "NUMERIC", MinValue: new(1.0), MaxValue: new(5.0)},
		"tone": {
			Name: "Tone", DataType: "CATEGORICAL", Categories: []scoreconfig.Category{{Label: "warm", Value: 2.5}},
		},
		"safe": {
			Name:       "Safe",
			DataType:   "BOOLEAN",
			Categories: []scoreconfig.Category{{Label: "True", Value: 1}, {Label: "False"}},
		},
		"note":     {Name: "Note", DataType: "TEXT"},
		"archived": {Name: "Old", DataType: "NUMERIC", IsArchived: true},
		"broken":   {Name: "Broken", DataType: "BOOLEAN"},
	}[id]
	return c, found
}}

func TestScoreValues(t *testing.T) {
	for fields, want := range map[string]string{
		`"value":-0.5`:                                                  `n NUMERIC API -0.5 null ""`,
		`"value":"0.5","source":"EVAL"`:                                 `n CATEGORICAL EVAL 0 "0.5" ""`,
		`"value":1.0,"dataType":"BOOLEAN"`:                              `n BOOLEAN API 1 "True" ""`,
		`"value":"ok","dataType":"TEXT"`:                                `n TEXT API 0 "ok" ""`,
		`"value":"fixed","dataType":"CORRECTION","source":"ANNOTATION"`: `output CORRECTION ANNOTATION 0 null "fixed"`,
		`"value":5,"configId":"stars","source":"ANNOTATION"`:            `Stars NUMERIC ANNOTATION 5 null ""`,
		`"value":"warm","configId":"tone"`:                              `Tone CATEGORICAL API 2.5 "warm" ""`,
		`"value":0,"configId":"safe"`:                                   `Safe BOOLEAN API 0 "False" ""`,
		`"value":"hm","configId":"note"`:                                `Note TEXT API 0 "hm" ""`,
	} {
		s := decodeOne(t,
			accept(t, envelope("score-create", `"name":"n","traceId":"t",`+fields), withConfigs).JSON).Score
		if got := fmt.Sprintf("%s %s %s %v %s %q", s.Name, s.DataType, s.Source, s.Value, s.StringValue.JSON(),
			s.LongStringValue.Str()); got != want {
			t.Errorf("%s: got %s, want %s", fields, got, want)
		}
	}
}

func TestRefusesScores(t *testing.T) {
	for _, c := range []struct{ fields, path, cause string }{
		{`"value":null`, "body.value", "required"},
		{`"value":true`, "body.value", "a number or a string"},
		{`"value":1e999`, "body.value", "64-bit"},
		{`"value":"private","dataType":"NUMERIC"`, "body.value", "NUMERIC score must be a number"},
		{`"value":2,"dataType":"BOOLEAN"`, "body.value", "0 or 1"},
		{`"value":2,"dataType":"CATEGORICAL"`, "body.value", "string"},
		{`"value":"","dataType":"TEXT"`, "body.value", "empty"},
		{`"value":"` + strings.Repeat("x", 501) + `","configId":"note"`, "body.value", "at most 500"},
		{`"value":1,"dataType":null`, "body.dataType", "one of"},
		{`"value":1,"source":null`, "body.source", "one of"},
		{`"value":1,"datasetRunId":"r"`, "body", "exactly one"},
		{`"value":1,"traceId":""`, "body", "exactly one"},
		{`"value":1,"traceId":null,"sessionId":"s","observationId":"o"`, "body.observationId", "traceId"},
		{`"value":"v","dataType":"CORRECTION","traceId":null,"datasetRunId":"r"`, "body.traceId", "CORRECTION"},
		{`"value":"v","dataType":"CORRECTION","configId":"note"`, "body.configId", "CORRECTION"},
		{`"value":1,"source":"ANNOTATION"`, "body.configId", "ANNOTATION"},
		{`"value":1,"configId":"private"`, "body.configId", "no score config"},
		{`"value":1,"configId":"archived"`, "body.configId", "archived"},
		{`"value":1,"configId":"broken"`, "body.configId", "malformed"},
		{`"value":1,"configId":"safe","dataType":"NUMERIC"`, "body.dataType", "BOOLEAN"},
		{`"value":0.5,"configId":"safe"`, "body.value", "0 or 1"},
		{`"value":5.01,"configId":"stars"`, "body.value", "from 1 to 5"},
		{`"value":0,"configId":"stars"`, "body.value", "from 1 to 5"},
		{`"value":"private","configId":"tone"`, "body.value", "label"},
		{`"value":2.5,"configId":"tone"`, "body.value", "string"},
	} {
		wantRefusal(t, envelope("score-create", `"name":"n","traceId":"t",`+c.fields), withConfigs, c.path, c.cause)
	}
}

func TestScoreEvent(t *testing.T) {
	const rest = `"name":"n","value":1,"traceId":"t","executionTraceId":7}`
	now := row.Time(1_777_636_800_123_456)
	for body, id := range map[string]string{
		`{` + rest: "new", `{"id":"",` + rest: "new", `{"id":"mine",` + rest: "mine",
	} {
		event, err := ScoreEvent(parse(t, body), "env", "new", now)
		if err != nil {
			t.Fatal(err)
		}
		a, err := Accept(event, Rules{})
		if err != nil || a.EntityID != id || a.Time != now.Floor(row.Millisecond) ||
			decodeOne(t, a.JSON).Score.ExecutionTraceID.Present() {
			t.Errorf("%s: got %+v, %v", body, a, err)
		}
	}
	for body, want := range map[string]string{
		`[]`: "object", `{"source":"EVAL",` + rest: "source", `{"environment":1,` + rest: "environment",
	} {
		if _, err := ScoreEvent(parse(t, body), "env", "new", now); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error about %s", body, err, want)
		}
	}
}

package otlp

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func envelope(spans string) string {
	return `{"resourceSpans":[{"scopeSpans":[{"scope":{"name":"lib"},"spans":[` + spans + `]}]}]}`
}

func oneSpan(fields string) Span {
	return spansOf(must(SplitJSON([]byte(envelope(`{"traceId":"aa","spanId":"bb",`+fields+`}`)), roomy)))[0]
}

func TestIDSpellings(t *testing.T) {
	for sent, want := range map[string]string{
		`"00FFaa0011223344"`:              "00ffaa0011223344",
		`"ABC"`:                           "abc",
		`"+/8AAAAAAAE="`:                  "fbff000000000001",
		`"-_8AAAAAAAE="`:                  "fbff000000000001",
		`"Parent-Span"`:                   "Parent-Span",
		`"AAAAAAAAAAAAAAAAAAAAAQ=="`:      "AAAAAAAAAAAAAAAAAAAAAQ==",
		`[1,255,-1]`:                      "01ffff",
		`{"type":"Buffer","data":[0,16]}`: "0010",
		`""`:                              "",
		`0`:                               "",
	} {
		if got := oneSpan(`"parentSpanId":` + sent).ParentSpanID; got != want {
			t.Errorf("parent %s = %q, want %q", sent, got, want)
		}
	}
	e := must(SplitJSON([]byte("\uFEFF"+envelope(`{"traceId":"AAAAAAAAAAAAAAAAAAAAqw==","spanId":"1"},
		{"trace_id":"000000000000000000000000000000AB","span_id":"2"}`)), roomy))
	if len(e.Traces) != 1 || e.Traces[0].Spans != 2 {
		t.Errorf("two spellings of one trace id gave %v", e.Traces)
	}
}

func TestTimeSpellings(t *testing.T) {
	for sent, want := range map[string]string{
		`"1700000000123999999"`:         "2023-11-14T22:13:20.123Z []",
		`1700000000123999999`:           "2023-11-14T22:13:20.123Z []",
		`1.7e18`:                        "2023-11-14T22:13:20Z []",
		`" 1.7E18 "`:                    "2023-11-14T22:13:20Z []",
		`{"low":-1,"high":0}`:           "1970-01-01T00:00:04.294Z []",
		`"2023-11-14T23:13:20.5+01:00"`: "2023-11-14T22:13:20.5Z []",
		`0`:                             "1970-01-01T00:00:00Z []",
		`"-1000000000"`:                 "1970-01-01T00:00:00Z [time_clamped]",
		`1e400`:                         "2105-12-31T23:59:59.999Z [time_clamped]",
		`-99999999999999999999999`:      "1970-01-01T00:00:00Z [time_clamped]",
		`"noon"`:                        "none [time_dropped]",
		`null`:                          "none []",
	} {
		s, at := oneSpan(`"startTimeUnixNano":`+sent), "none"
		if s.HasStart {
			at = s.Start.Std().Format(time.RFC3339Nano)
		}
		if got := fmt.Sprint(at, " ", slices.Collect(s.Adjusted.Names())); got != want {
			t.Errorf("time %s = %s, want %s", sent, got, want)
		}
	}
}

func TestStatusSpellings(t *testing.T) {
	for sent, want := range map[string]bool{
		`2`: true, `"2"`: true, `"STATUS_CODE_ERROR"`: true, `"Error"`: true, `1`: false, `"STATUS_CODE_OK"`: false,
	} {
		if got := oneSpan(`"status":{"code":` + sent + `}`).Failed; got != want {
			t.Errorf("code %s: failed = %v", sent, got)
		}
	}
}

var valueSpellings = map[string]string{
	`{"string_value":"a\ud83d"}`:                    "\"a\uFFFD\"",
	`{"stringValue":null,"intValue":"7"}`:           `7`,
	`{"stringValue":7}`:                             `7`,
	`{"intValue":"123456789012345678901234567890"}`: `123456789012345678901234567890`,
	`{"intValue":{"low":-1,"high":-1}}`:             `-1`,
	`{"intValue":{"low":5,"high":1}}`:               `4294967301`,
	`{"intValue":"+012"}`:                           `12`,
	`{"intValue":1.5}`:                              `1.5`,
	`{"intValue":"many"}`:                           `"many"`,
	`{"doubleValue":"2.50"}`:                        `2.5`,
	`{"doubleValue":9007199254740993}`:              `9007199254740993`,
	`{"doubleValue":"Infinity"}`:                    `"Infinity"`,
	`{"boolValue":"False"}`:                         `false`,
	`{"bytesValue":{"type":"Buffer","data":[255]}}`: `"/w=="`,
	`{"bytesValue":"_w=="}`:                         `"/w=="`,
	`{"arrayValue":{}}`:                             `[]`,
	`{"arrayValue":[{"boolValue":true},null]}`:      `[true,null]`,
	`{"arrayValue":{"values":3}}`:                   `"{\"values\":3}"`,
	`{"kvlistValue":{"values":[{"key":"a"},7]}}`:    `{"a":null}`,
	`{"newValue":1}`:                                `"{\"newValue\":1}"`,
	`"unwrapped"`:                                   `"unwrapped"`,
	`{}`:                                            `null`,
}

func TestValueSpellings(t *testing.T) {
	for sent, want := range valueSpellings {
		if got := oneSpan(`"attributes":[{"key":"k","value":` + sent + `}]`).Attributes.Get("k").JSON(); got != want {
			t.Errorf("%s = %s, want %s", sent, got, want)
		}
	}
}

func TestShapeCheck(t *testing.T) {
	const good = `{"traceId":"aa","spanId":"bb"}`
	for _, c := range []struct {
		body           string
		kept, rejected int
		reason         string
	}{
		{`{"resourceSpans":null}`, 0, 0, ""},
		{`{"resourceSpans":[{"instrumentationLibrarySpans":[{"spans":[` + good + `]}]}]}`, 1, 0, ""},
		{envelope(`null,` + good), 1, 1, `1 of 2 spans refused (traceId:absent, spanId:absent) in scopes "lib"`},
		{envelope(`{"traceId":"","spanId":"bb"}`), 0, 1, "(traceId:absent)"},
		{
			envelope(`{"traceId":7,"spanId":[256],"parentSpanId":true},` + good), 1, 1,
			"(traceId:not_an_id, spanId:not_an_id, parentSpanId:not_an_id)",
		},
		{envelope(`{"traceId":"` + strings.Repeat("z", MaxIDBytes+1) + `","spanId":"bb"}`), 0, 1, "(traceId:too_long)"},
		{
			envelope(`{"traceId":"aa","spanId":"cc","attributes":{},"events":1},` + good), 1, 1,
			"(attributes:not_an_array, events:not_an_array)",
		},
		{
			envelope(`{"traceId":"aa","spanId":"cc","events":[{"attributes":"x"}]}`), 0, 1,
			"(event.attributes:not_an_array)",
		},
		{
			`{"resourceSpans":[{"scopeSpans":[{"scope":{"attributes":{}},"spans":[` + good + `,` + good +
				`]},{"spans":[` + good + `]}]}]}`, 1, 2, "(scope.attributes:not_an_array)",
		},
		{
			`{"resourceSpans":[{"resource":{"attributes":{}},"scopeSpans":[{"spans":[` + good +
				`]}]},{"scopeSpans":[{"spans":[` + good + `]}]}]}`, 1, 1, "(resource.attributes:not_an_array)",
		},
		{
			`{"resourceSpans":[{"resource":{"attributes":{}},"scopeSpans":[{}]}]}`, 0, 1,
			"(resource.attributes:not_an_array)",
		},
		{
			`{"resourceSpans":[{"scopeSpans":{}},{"scopeSpans":[{"spans":"x"}]},7]}`, 0, 3,
			"(scopeSpans:not_an_array, spans:not_an_array, resourceSpans:not_an_object)",
		},
	} {
		e := must(SplitJSON([]byte(c.body), roomy))
		if len(spansOf(e)) != c.kept || e.Rejected != c.rejected || !strings.Contains(e.Reason, c.reason) ||
			e.Refused() != (c.kept == 0 && c.rejected > 0) {
			t.Errorf("%.200s\nkept %d, rejected %d: %s", c.body, len(spansOf(e)), e.Rejected, e.Reason)
		}
	}
}

func TestMalformedJSON(t *testing.T) {
	for _, body := range []string{
		``, `[]`, `{"resourceSpans":{"secret":1}}`, `{"resource_spans":"secret"}`, `{"secret`,
	} {
		_, err := SplitJSON([]byte(body), roomy)
		if !errors.Is(err, ErrMalformed) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %v", body, err)
		}
	}
}

func FuzzSplitJSON(f *testing.F) {
	for value := range valueSpellings {
		f.Add([]byte(envelope(`{"traceId":"t","spanId":[1],"endTimeUnixNano":-1,"attributes":[{"key":"k","value":` +
			value + `}],"events":[{}],"links":[{}]}`)))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		if e, err := SplitJSON(body, roomy); err == nil {
			checkExport(t, e)
		}
	})
}

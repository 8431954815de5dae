package query

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	chgo "github.com/ClickHouse/clickhouse-go/v2"
	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/filter"
)

// serviceWithoutTables fails with a panic if it runs a statement.
func serviceWithoutTables() *Service {
	return New(Config{Metrics: prometheus.NewRegistry(), Limits: DefaultLimits})
}

func questionOf(query string) Question {
	values, err := url.ParseQuery(query)
	if err != nil {
		panic(err)
	}
	return Question{ProjectID: "p", Values: values}
}

func requestOf(query string) *request { return newRequest(serviceWithoutTables(), questionOf(query)) }

func timeAt(text string) row.Time {
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		panic(err)
	}
	return row.TimeOf(at)
}

func expectRefusal(t *testing.T, err error, status int, message string) {
	t.Helper()
	refused, ok := errors.AsType[*Refusal](err)
	if !ok || refused.Status != status || !strings.Contains(refused.Message, message) {
		t.Errorf("got %#v, want %d with %q", err, status, message)
	}
}

func TestWrongParametersAreRefusedBeforeAnyStatement(t *testing.T) {
	const searchOnly = `[{"type":"string","column":"input","operator":"contains","value":"a"}]`
	for target, message := range map[string]string{
		"/traces?limit=101":                     "limit must be a whole number from 1 to 100",
		"/traces?page=0":                        "page must be",
		"/traces?orderBy=cost.desc":             "orderBy must be one of",
		"/traces?orderBy=name":                  "followed by .asc or .desc",
		"/traces?fromTimestamp=yesterday-ish":   "fromTimestamp must be a time",
		"/traces?filter={}":                     "must be a JSON array",
		"/sessions?toTimestamp=2026-13-01":      "toTimestamp must be a time",
		"/observations?level=FATAL":             "level must be one of",
		"/v2/observations?limit=1001":           "from 0 to 1000",
		"/v2/observations?parseIoAsJson=True":   "must be false",
		"/v2/observations?cursor=!":             "cursor is not one",
		"/v2/observations?cursor=e30":           "cursor is not one",
		"/v2/observations?filter=" + searchOnly: "with = or matches",
		"/v2/scores?value=NaN":                  "value must be a number",
		"/v2/scores?value=1&operator=like":      "operator must be one of",
		"/v2/scores?userId=u&fields=score":      "also trace",
		"/v3/scores?userId=u":                   `"userId" is not one of`,
		"/v3/scores?traceId=t&sessionId=s":      "at most one of",
		"/v3/scores?observationId=o":            "needs traceId",
		"/v3/scores?valueMin=1":                 "need dataType=NUMERIC",
		"/v3/scores?value=1&dataType=TEXT":      "needs one dataType",
		"/v3/scores?value=1)&dataType=BOOLEAN":  "one of true, false",
		"/v3/scores?cursor=e30":                 "cursor is not one",
		"/v2/metrics?query=[]":                  "must be a JSON object",
	} {
		t.Run(target, func(t *testing.T) {
			path, query, _ := strings.Cut(target, "?")
			_, err := serviceWithoutTables().Answer(t.Context(), Routes[path], questionOf(query))
			expectRefusal(t, err, http.StatusBadRequest, message)
		})
	}
}

func TestTheLegacyModeHasNoSpansToRead(t *testing.T) {
	s := serviceWithoutTables()
	s.NoEvents = true
	_, err := s.Answer(t.Context(), Routes["/traces"], Question{})
	expectRefusal(t, err, http.StatusNotFound, "write mode legacy")
}

func TestLists(t *testing.T) {
	for query, want := range map[string]string{
		"":                      "",
		"tags=a,+b,,":           "a|b",
		"tags=a,b&tags=c&tags=": "a,b|c",
	} {
		if got := strings.Join(requestOf(query).list("tags"), "|"); got != want {
			t.Errorf("%s: got %q, want %q", query, got, want)
		}
	}
}

func TestARangeOfTimeIncludesItsStartAndNotItsEnd(t *testing.T) {
	// The + of the offset is not escaped, so it arrives as a space.
	r := requestOf("from=2026-03-01T12:00:00+02:00&to=2026-03-02T00:00:00Z")
	got := periodOf(r.between("timestamp", "from", "to"), "timestamp")
	want := period{timeAt("2026-03-01T10:00:00Z"), timeAt("2026-03-02T00:00:00Z") - 1}
	if got != want || r.invalid != nil {
		t.Errorf("got %v, want %v: %v", got, want, r.invalid)
	}
	if widened := always.widen(hour, always.to); widened != always {
		t.Errorf("all time was widened to %v", widened)
	}
}

func TestAFilterOverridesPlainParametersOfItsColumns(t *testing.T) {
	r := requestOf(`name=plain&userId=u&filter=[{"type":"string","column":"Name","operator":"=","value":"given"}]`)
	var got []string
	for _, c := range r.filter(spanColumns, r.equal("name", "userId")) {
		got = append(got, c.Column+"="+c.Text)
	}
	if diff := cmp.Diff([]string{"name=given", "userId=u"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestConditionsAsSQL(t *testing.T) {
	for _, test := range []struct{ kind, column, operator, value, want string }{
		{"string", "name", "=", `"a"`, "((name) = <a>)"},
		{"string", "name", "does not contain", `"a"`, "(NOT ifNull(position((name), <a>) > 0, 0))"},
		{"null", "release", "is null", `""`, "(ifNull((release), '') = '')"},
		{"null", "endTime", "is not null", `""`, "(NOT ifNull(isNull((end_time)), 0))"},
		{"number", "promptVersion", ">=", "2", "(toFloat64((prompt_version)) >= 2e+00)"},
		{"arrayOptions", "tags", "all of", `["a","b"]`, "(hasAll((tags), <['a','b']>))"},
		{"string", "userId", "=", `"ann"`, "((user_id) IN <['ann','masked']>)"},
		{"stringOptions", "sessionId", "none of", `["s"]`, "(NOT ifNull((session_id) IN <['s','masked']>, 0))"},
		{"string", "userId", "starts with", `"a"`, "(startsWith((user_id), <a>))"},
	} {
		condition := fmt.Sprintf(`[{"type":%q,"column":%q,"operator":%q,"value":%s}]`,
			test.kind, test.column, test.operator, test.value)
		r := requestOf("filter=" + url.QueryEscape(condition))
		r.StoredIDs = func(_ string, ids ...string) []string { return append(ids, "masked") }
		got := r.where(r.filter(spanColumns), spanColumns)
		value := "<" + r.parameters["p1"] + ">"
		got = strings.NewReplacer("{p1:String}", value, "{p1:Array(String)}", value).Replace(got)
		if got != test.want {
			t.Errorf("%s\n got %s\nwant %s", condition, got, test.want)
		}
	}
}

func TestChooseTables(t *testing.T) {
	for _, test := range [][2]string{
		{"SELECT cost['input'], input_length FROM events", "SELECT cost['input'], input_length FROM events_core"},
		{"FROM events WHERE lower(output) = 'events'", "FROM events_full WHERE lower(output) = 'events'"},
		{"FROM events WHERE start_of_metadata_values[1]", "FROM events_core WHERE metadata_values[1]"},
		{"SELECT input FROM events_truncated", "SELECT input FROM events_core"},
	} {
		if got := chooseTables(test[0]); got != test[1] {
			t.Errorf("%s became %s", test[0], got)
		}
	}
}

func TestWhichTestsCanUseCutValues(t *testing.T) {
	for _, test := range []struct {
		operator filter.Operator
		text     string
		want     bool
	}{
		{filter.Equal, strings.Repeat("a", cutAt-1), true},
		{filter.Equal, strings.Repeat("a", cutAt), false},
		{filter.StartsWith, strings.Repeat("a", cutAt), true},
		{filter.StartsWith, strings.Repeat("é", cutAt/2), false},
		{filter.Contains, "a", false},
	} {
		if got := holdsWhenCut(filter.Condition{Operator: test.operator, Text: test.text}); got != test.want {
			t.Errorf("%s with %d bytes: got %v", test.operator, len(test.text), got)
		}
	}
}

func TestACursorSurvivesCarelessEscaping(t *testing.T) {
	want := cursorAt(row.SpanKey{TraceID: "~~~~", SpanID: "????", StartTime: timeAt("2026-03-01T10:00:00.000001Z")})
	standard := writeCursor(base64.StdEncoding, want)
	if !strings.Contains(standard, "+") || !strings.Contains(standard, "/") {
		t.Fatalf("%s lacks the characters that are in question", standard)
	}
	for _, text := range []string{url.QueryEscape(standard), standard, writeCursor(base64.RawURLEncoding, want)} {
		if diff := cmp.Diff(want, readCursor[spanCursor](requestOf("cursor="+text))); diff != "" {
			t.Errorf("%s: %s", text, diff)
		}
	}
}

func TestAReachedLimitIsExplained(t *testing.T) {
	s := serviceWithoutTables()
	for message, err := range map[string]error{
		"limit of 30s": context.DeadlineExceeded,
		"took longer":  &chgo.Exception{Code: 159},
		"more memory":  &chgo.Exception{Code: 241},
		"50000 rows":   fmt.Errorf("select: %w", &chgo.Exception{Code: 396}),
	} {
		expectRefusal(t, newRequest(s, Question{}).explain(err), http.StatusUnprocessableEntity, message)
	}
	if _, refused := errors.AsType[*Refusal](newRequest(s, Question{}).explain(errors.New("refused"))); refused {
		t.Error("an outage was blamed on the client")
	}
}

func TestOneProjectCannotTakeAllSlots(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serviceWithoutTables()
		finish := make(chan struct{})
		slow := func(ctx context.Context, _ *request) (any, error) {
			<-finish
			return "slow", ctx.Err()
		}
		quick := func(context.Context, *request) (any, error) { return "quick", nil }
		for range maxProjectReads {
			go func() { _, _ = s.Answer(t.Context(), slow, Question{ProjectID: "busy"}) }()
		}
		synctest.Wait()
		_, err := s.Answer(t.Context(), quick, Question{ProjectID: "busy"})
		expectRefusal(t, err, http.StatusTooManyRequests, "Too many reads")
		if _, err := s.Answer(t.Context(), quick, Question{ProjectID: "other"}); err != nil {
			t.Errorf("another project got %v", err)
		}
		close(finish)
		if _, err := s.Answer(t.Context(), quick, Question{ProjectID: "busy"}); err != nil {
			t.Errorf("after its reads had ended, the project got %v", err)
		}
	})
}

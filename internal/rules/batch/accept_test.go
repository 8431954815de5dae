package batch

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tracefold/tracefold/internal/base/jsonv"
)

func parse(t testing.TB, text string) jsonv.Value {
	t.Helper()
	v, err := jsonv.Parse(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return v
}

func envelope(eventType, body string) string {
	return fmt.Sprintf(`{"id":"env", "type":%q, "timestamp":"2026-05-01T12:00:00Z", "body":{%s}}`, eventType, body)
}

func accept(t testing.TB, event string, rules Rules) Accepted {
	t.Helper()
	a, err := Accept(parse(t, event), rules)
	if err != nil {
		t.Fatalf("%s: %v", event, err)
	}
	return a
}

func decodeOne(t testing.TB, stored string) Event {
	t.Helper()
	events, err := Decode([]byte("[" + stored + "]"))
	if err != nil || len(events) != 1 {
		t.Fatalf("%s: %d events, %v", stored, len(events), err)
	}
	return events[0]
}

// wantRefusal checks that the event has one issue, at path, whose message holds cause and nothing that is "private".
func wantRefusal(t *testing.T, event string, rules Rules, path, cause string) {
	t.Helper()
	_, err := Accept(parse(t, event), rules)
	invalid, ok := errors.AsType[*Invalid](err)
	if !ok || len(invalid.Issues) != 1 {
		t.Errorf("%.200s: got %v, want one issue", event, err)
		return
	}
	issue := invalid.Issues[0]
	if strings.Join(issue.Path, ".") != path || !strings.Contains(issue.Message, cause) ||
		strings.Contains(err.Error(), "private") {
		t.Errorf("%.200s: got %+v, want %q at %s", event, issue, cause, path)
	}
}

func TestModelParametersMayNest(t *testing.T) {
	const parameters = `{"stop":["a",1],"thinking":{"budget":{"tokens":64}},"seed":null}`
	for _, eventType := range []string{"generation-update", "observation-create"} {
		event := envelope(eventType, `"id":"o","type":"GENERATION","modelParameters":`+parameters)
		stored := accept(t, event, Rules{}).JSON
		if got := decodeOne(t, stored).Observation.ModelParameters.JSON(); got != parameters {
			t.Errorf("%s: got %s", eventType, got)
		}
	}
}

func TestRefusesEnvelopes(t *testing.T) {
	const rest = `"timestamp":"2026-05-01T12:00:00Z","body":{}`
	for _, c := range []struct{ event, path, cause string }{
		{`["private"]`, "", "the event must be an object"},
		{`{"type":"trace-create",` + rest + `}`, "id", "id is required"},
		{`{"id":"private\r","type":"trace-create",` + rest + `}`, "id", "carriage return"},
		{`{"id":"e",` + rest + `}`, "type", "required"},
		{`{"id":"e","type":"private",` + rest + `}`, "type", "span-create"},
		{`{"id":"e","type":"dataset-run-item-create",` + rest + `}`, "type", "must be one of"},
		{`{"id":"e","type":"trace-create","timestamp":"2026-05-01T12:00:00","body":{}}`, "timestamp", "without a zone"},
		{`{"id":"e","type":"trace-create","timestamp":"2026-05-01T12:00:00Z","body":"private"}`, "body", "object"},
	} {
		wantRefusal(t, c.event, Rules{}, c.path, c.cause)
	}
}

func TestRefusesBodies(t *testing.T) {
	for _, c := range []struct{ eventType, body, path, cause string }{
		{"trace-create", `"id":""`, "id", "body.id must not be empty"},
		{"trace-create", `"id":"` + strings.Repeat("🙂", 401) + `"`, "id", "at most 800"},
		{"trace-create", `"name":"` + strings.Repeat("private", 143) + `"`, "name", "at most 1000"},
		{"trace-create", `"sessionId":12`, "sessionId", "must be a string, but is of type number"},
		{"trace-create", `"externalId":[]`, "externalId", "string"},
		{"trace-create", `"tags":["private",null]`, "tags", "item 1"},
		{"trace-create", `"public":1`, "public", "true or false"},
		{"span-update", `"id":null`, "id", "required"},
		{"span-create", `"id":"o","level":"private"`, "level", "DEBUG, DEFAULT"},
		{"span-create", `"id":"o","endTime":1777636800`, "endTime", "ISO 8601"},
		{"event-create", `"id":"o","startTime":"2026-04-31T00:00Z"`, "startTime", "calendar"},
		{"tool-create", `"id":"o","usage":{"promptTokens":2.5}`, "usage.promptTokens", "fraction"},
		{"agent-create", `"id":"o","usage":{"total":"9"}`, "usage.total", "whole number"},
		{"chain-create", `"id":"o","usage":{"unit":"private"}`, "usage.unit", "TOKENS"},
		{"generation-update", `"id":"o","costDetails":0.1`, "costDetails", "object"},
		{"generation-create", `"id":"o","modelParameters":["private"]`, "modelParameters", "object"},
		{"generation-create", `"id":"o","promptName":"private","promptVersion":0`, "promptName", "together"},
		{"generation-create", `"id":"o","promptName":"p","promptVersion":9007199254740992`, "promptVersion", "2^53"},
		{"observation-create", `"id":"o"`, "type", "required"},
		{"observation-create", `"type":"TOOL"`, "type", "GENERATION"},
		{"observation-update", `"type":"SPAN","modelParameters":"private"`, "modelParameters", "object"},
		{"sdk-log", `"log":null`, "log", "required"},
	} {
		wantRefusal(t, envelope(c.eventType, c.body), Rules{}, "body."+c.path, c.cause)
	}
}

func TestReportsEveryBadField(t *testing.T) {
	_, err := Accept(parse(t, envelope("span-create", `"name":1,"version":2`)), Rules{})
	if invalid, ok := errors.AsType[*Invalid](err); !ok || len(invalid.Issues) != 3 {
		t.Errorf("got %v, want issues for id, name and version", err)
	}
}

func TestIdentity(t *testing.T) {
	long := strings.Repeat("é", 800)
	for _, c := range []struct {
		eventType, body string
		kind            Kind
		entity, trace   string
	}{
		{"trace-create", `"id":"` + long + `","traceId":"x"`, Trace, long, long},
		{"trace-create", `"id":null`, Trace, "env", "env"},
		{"span-update", `"id":"a/../b"`, Observation, "a/../b", ""},
		{"event-create", `"id":"o","traceId":"t","endTime":false,"usage":7`, Observation, "o", "t"},
		{"observation-create", `"type":"EVENT","traceId":"t"`, Observation, "env", "t"},
		{"score-create", `"name":"n","value":1,"sessionId":"s"`, Score, "env", ""},
		{"sdk-log", `"log":false`, Log, "env", ""},
	} {
		event := envelope(c.eventType, c.body)
		a := accept(t, event, Rules{})
		if a.Kind != c.kind || a.EntityID != c.entity || a.TraceID != c.trace || a.EnvelopeID != "env" ||
			a.JSON != event || a.Wrapper != nil {
			t.Errorf("%s: got %+v", event, a)
		}
	}
}

func TestWrapper(t *testing.T) {
	w := accept(t, envelope("tool-create", `"id":"o","name":"n","environment":"QA","startTime":"2026-05-01T11:00:00Z"`),
		Rules{}).Wrapper
	if w == nil || w.Kind != Trace || w.EntityID != "o" || w.TraceID != "o" {
		t.Fatalf("got %+v", w)
	}
	e := decodeOne(t, w.JSON)
	if !e.Wrapper || e.Environment != "qa" || e.Trace.Timestamp.Std().Hour() != 11 || e.Trace.Name.Present() {
		t.Errorf("got %+v, %+v", e, e.Trace)
	}
	wantRefusal(t, w.JSON, Rules{}, "", "must be an object")
}

func TestPublicKeyScope(t *testing.T) {
	const score = `"name":"n","value":1,"traceId":"t"`
	for event, want := range map[string]error{
		envelope("score-create", score):                    nil,
		envelope("sdk-log", `"log":1,"source":"EVAL"`):     nil,
		envelope("score-create", score+`,"source":"EVAL"`): ErrScope,
		envelope("trace-create", ``):                       ErrScope,
		envelope("span-update", `"id":"o"`):                ErrScope,
	} {
		if _, err := Accept(parse(t, event), Rules{PublicOnly: true}); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", event, err, want)
		}
	}
	wantRefusal(t, envelope("span-update", ``), Rules{PublicOnly: true}, "body.id", "required")
}

func TestDeepestEventStillDecodes(t *testing.T) {
	nested := func(levels int) string {
		return envelope("score-create", `"name":"n","value":3,"traceId":"t","configId":"stars","metadata":`+
			strings.Repeat("[", levels-2)+strings.Repeat("]", levels-2))
	}
	decodeOne(t, accept(t, nested(maxDepth), withConfigs).JSON)
	wantRefusal(t, nested(maxDepth+1), withConfigs, "", "nested")
}

func TestReplyHelpers(t *testing.T) {
	for _, c := range []struct {
		event, id, eventType string
		eventsOnly           bool
	}{
		{`{"id":"a","type":"score-create"}`, "a", "score-create", true},
		{`{"id":"","type":"sdk-log"}`, "", "sdk-log", true},
		{`{"id":1,"type":"span-create"}`, "unknown", "span-create", false},
		{`{"type":"private"}`, "unknown", "unknown", false},
		{`3`, "unknown", "unknown", false},
	} {
		if v := parse(t, c.event); EnvelopeID(v) != c.id || Type(v) != c.eventType ||
			AllowedInEventsOnly(v) != c.eventsOnly {
			t.Errorf("%s: got %q, %q, %v", c.event, EnvelopeID(v), Type(v), AllowedInEventsOnly(v))
		}
	}
	events := []Accepted{
		{EnvelopeID: "d", Update: true, Time: 1}, {EnvelopeID: "b", Time: 9}, {EnvelopeID: "c", Time: 9},
		{EnvelopeID: "a", Time: 5},
	}
	slices.SortStableFunc(events, Compare)
	if !slices.IsSortedFunc(events, func(a, b Accepted) int { return strings.Compare(a.EnvelopeID, b.EnvelopeID) }) {
		t.Errorf("got the order %+v", events)
	}
}

func FuzzAcceptedEventsDecode(f *testing.F) {
	f.Add(envelope("trace-create", `"tags":["\ud800"],"input":1e400,"metadata":[1]`))
	f.Add(envelope("generation-create",
		`"id":"o","usage":{"input":1e30,"totalCost":"2"},"promptName":"p","promptVersion":-1`))
	f.Add(envelope("observation-create", `"type":"SPAN","startTime":"0000-01-01 00:00-23"`))
	f.Add(envelope("score-create", `"name":"n","value":"warm","traceId":"t","configId":"tone"`))
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = Decode([]byte(text)) // must not panic
		event, err := jsonv.Parse(text)
		if err != nil {
			return
		}
		a, err := Accept(event, withConfigs)
		if err != nil || a.Kind == Log {
			return
		}
		for next := &a; next != nil; next = next.Wrapper {
			e := decodeOne(t, next.JSON)
			if e.Time != next.Time || e.Wrapper != (next != &a) || (e.Trace != nil) != (next.Kind == Trace) ||
				(e.Score != nil) != (next.Kind == Score) {
				t.Fatalf("%+v decodes as %+v", next, e)
			}
		}
	})
}

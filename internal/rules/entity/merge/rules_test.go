package merge

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/batch"
)

// noon is 2026-05-01T12:00:00Z. The tests count seconds from it.
const noon row.Time = 1_777_636_800_000_000

func second(n int) row.Time { return noon + row.Time(n)*1000*row.Millisecond }

func iso(n int) string { return second(n).Std().Format(`"2006-01-02T15:04:05Z"`) }

func accept(t testing.TB, eventType string, at int, fields string) batch.Accepted {
	t.Helper()
	text := fmt.Sprintf(`{"id":"e","type":%q,"timestamp":%s,"body":{%s}}`, eventType, iso(at),
		strings.TrimSuffix(`"id":"x",`+fields, ","))
	event, err := jsonv.Parse(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	a, err := batch.Accept(event, batch.Rules{})
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return a
}

func decode(t testing.TB, stored ...string) []batch.Event {
	t.Helper()
	events, err := batch.Decode([]byte("[" + strings.Join(stored, ",") + "]"))
	if err != nil {
		t.Fatal(err)
	}
	return events
}

func event(t testing.TB, eventType string, at int, fields string) []batch.Event {
	t.Helper()
	return decode(t, accept(t, eventType, at, fields).JSON)
}

// state is the method set of the three kinds.
type state[R any] interface {
	Apply([]batch.Event, Origin)
	Row(projectID, id string) *R
	Summary(*R) []byte
	Restore([]byte, *R) error
	Attribution() row.Attribution
}

// fold applies each payload as a request of its own, in order of arrival.
func fold[R any](s state[R], payloads ...[]batch.Event) *R {
	for i, events := range payloads {
		s.Apply(events, Origin{Arrival: second(100 + i)})
	}
	return s.Row("p", "x")
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

func TestTraceColumns(t *testing.T) {
	got := fold(new(Trace),
		event(t, "trace-create", 3,
			`"name":null,"release":"","input":null,"output":false,"public":null,"environment":"late","tags":["ｚ","B"]`),
		event(t, "trace-create", 2, `"timestamp":`+iso(9)+`,"environment":"QA","userId":null,"tags":["🙂","a","B"]`),
		event(t, "trace-create", 1,
			`"name":"n","userId":"u","sessionId":"s","release":"r","input":{"n":12345678901234567890},"public":true,`+
				`"environment":"?"`),
	)
	same(t, got, &row.Trace{
		ProjectID: "p", ID: "x", Timestamp: second(9), SessionID: new("s"), Release: new(""), Environment: "qa",
		Public: true,
		Tags:   []string{"B", "a", "🙂", "ｚ"}, Input: new(`{"n":12345678901234567890}`), Output: new("false"),
		Stamps: row.Stamps{CreatedAt: second(100)},
	})
}

func TestOrderOfEvents(t *testing.T) {
	named := func(eventType, name string) []batch.Event { return event(t, eventType, 1, `"name":"`+name+`"`) }
	same(t, fold(new(Observation), named("span-update", "update"), named("span-create", "create")).Name, "update")
	same(t, fold(new(Observation), named("span-create", "b"), named("span-create", "a")).Name, "a")
	same(t, fold(new(Observation), slices.Concat(named("span-create", "b"), named("span-create", "a"))).Name, "a")
	same(t, fold(new(Observation), event(t, "span-create", 2, `"name":"later"`), named("span-update", "update")).Name,
		"later")
}

func TestDefaultsStandOnlyUntilGiven(t *testing.T) {
	var o Observation
	r := fold(&o, event(t, "span-update", 8, `"endTime":`+iso(5)))
	if o.HasTraceID() || r.TraceID != "x" || r.Type != "SPAN" || r.StartTime != second(8) || *r.EndTime != second(8) ||
		r.Environment != "default" {
		t.Errorf("the update alone gives %+v", r)
	}
	r = fold(&o, event(t, "retriever-create", 1, `"traceId":"t","environment":"qa","startTime":`+iso(2)))
	if !o.HasTraceID() || r.TraceID != "t" || r.Type != "RETRIEVER" || r.StartTime != second(2) ||
		*r.EndTime != second(5) || r.Environment != "qa" {
		t.Errorf("with its create it gives %+v", r)
	}
}

func TestMetadata(t *testing.T) {
	at := func(n int, metadata string) []batch.Event { return event(t, "trace-create", n, `"metadata":`+metadata) }
	got := fold(new(Trace),
		at(4, `{"a":{"b":{"new":1}},"list":[3],"gone":null}`),
		at(1, `{"a":{"b":{"old":1},"keep":"k"},"list":[1,2],"gone":{"x":1},"text":"{\"x\":1}"}`),
		at(5, `{"text":{"y":2}}`),
		at(2, `{"a":{"b":"erases"}}`),
	)
	same(t, got.Metadata, row.Map[string]{
		{Key: "a", Value: `{"keep":"k","b":{"new":1}}`}, {Key: "list", Value: "[3]"}, {Key: "gone", Value: "null"},
		{Key: "text", Value: `{"y":2}`},
	})
}

func TestWrapperLosesToAnyRealEvent(t *testing.T) {
	wrapper := decode(t, accept(t, "span-create", 1, `"environment":"qa","startTime":`+iso(0)).Wrapper.JSON)
	alone := fold(new(Trace), wrapper)
	if alone.Timestamp != second(0) || alone.Environment != "qa" {
		t.Errorf("the wrapper alone gives %+v", alone)
	}
	created := event(t, "trace-create", 7, ``)
	for _, r := range []*row.Trace{fold(new(Trace), wrapper, created), fold(new(Trace), created, wrapper)} {
		if r.Timestamp != second(7) || r.Environment != "default" {
			t.Errorf("the wrapper shows in %+v", r)
		}
	}
}

func TestPublicKeyCannotChangeASecretKeysScore(t *testing.T) {
	public := event(t, "score-create", 9, `"name":"n","value":0,"traceId":"other","comment":"c"`)
	var s Score
	if s.Apply(public, Origin{PublicOnly: true}); s.Protected() || s.Row("p", "x").Comment == nil {
		t.Fatal("a public key could not write a score of its own")
	}
	want := fold(new(Score), event(t, "score-create", 5, `"name":"n","value":1,"traceId":"t"`))
	r := fold(&s, event(t, "score-create", 5, `"name":"n","value":1,"traceId":"t"`))
	same(t, r, want)
	if err := s.Restore(s.Summary(r), nil); err != nil || !s.Protected() {
		t.Fatalf("not protected without its row: %v", err)
	}
	s.Apply(public, Origin{PublicOnly: true})
	same(t, s.Row("p", "x"), want)
}

func TestToolDefinitionsMoveIntoTheLatestInput(t *testing.T) {
	var o Observation
	r := fold(&o, event(t, "generation-create", 1, `"input":"first","metadata":{"tools":[{"name":"lookup"}],"k":1}`))
	if err := o.Restore(o.Summary(r), r); err != nil {
		t.Fatal(err)
	}
	r = fold(&o,
		event(t, "generation-update", 2, `"input":"second","output":{"tool_calls":[{"function":{"name":"lookup"}}]}`))
	same(t, *r.Input, `{"prompt":"second","tools":[{"name":"lookup"}]}`)
	same(t, r.Metadata, row.Map[string]{{Key: "k", Value: "1"}})
	same(t, r.ToolCallNames, []string{"lookup"})
	same(t, len(r.ToolDefinitions), 1)
}

func TestAdoptedTraceIsTheBase(t *testing.T) {
	stored := row.Trace{
		ProjectID: "p", ID: "x", Timestamp: second(50), Name: "old", UserID: new("u"), Environment: "default",
		Public: true, Bookmarked: true,
		Tags:     []string{"b"},
		Metadata: row.Map[string]{{Key: "a", Value: `{"x": 1}`}},
		Stamps:   row.Stamps{CreatedAt: second(500)},
	}
	var s Trace
	s.Adopt(&stored)
	same(t, s.Row("p", "x"), &stored)
	if err := s.Restore(s.Summary(&stored), &stored); err != nil {
		t.Fatal(err)
	}
	want := stored
	want.Name, want.Tags, want.Metadata = "new", []string{"a", "b"}, row.Map[string]{{Key: "a", Value: `{"x":1,"y":2}`}}
	same(t,
		fold(&s,
			event(t, "trace-create", 1,
				`"name":"new","environment":"qa","tags":["a"],"metadata":{"a":{"y":2}},"timestamp":`+iso(1))),
		&want)
}

func TestAdoptedObservationIsTheBase(t *testing.T) {
	stored := row.Observation{
		ProjectID: "p", ID: "x", TraceID: "t", Environment: "qa", Type: "TOOL", StartTime: second(5),
		EndTime: new(second(6)), Level: "ERROR",
		PromptID: new("id"), PromptName: new("greet"), PromptVersion: new(uint16(3)),
		Usage: row.Usage{ProvidedUsageDetails: row.Map[uint64]{{Key: "input", Value: 4}}},
	}
	var o Observation
	o.Adopt(&stored)
	same(t, fold(&o, event(t, "span-update", 1, `"traceId":"other","startTime":`+iso(1))), &stored)
	r := fold(&o, event(t, "generation-update", 2, `"promptName":"part","promptVersion":70000`))
	if r.PromptID != nil || *r.PromptName != "part" || r.PromptVersion != nil || r.Type != "GENERATION" {
		t.Errorf("got %+v", r)
	}
}

func TestAdoptedScoreIsTheBase(t *testing.T) {
	stored := row.Score{
		ProjectID: "p", ID: "x", Timestamp: second(5), Environment: "qa", SessionID: new("s"), Name: "n", Value: 0.5,
		Source:   "ANNOTATION",
		DataType: "NUMERIC", AuthorUserID: new("ann"), QueueID: new("q"), Attribution: row.Attribution{SDKName: "ui"},
	}
	var s Score
	s.Adopt(&stored)
	s.Apply(event(t, "score-create", 9, `"name":"m","value":0,"traceId":"t"`), Origin{PublicOnly: true})
	same(t, s.Row("p", "x"), &stored)
	want := stored
	want.Value, want.Source, want.Attribution = 2, "API", row.Attribution{}
	same(t, fold(&s, event(t, "score-create", 1, `"name":"n","value":2,"traceId":"t"`)), &want)
}

package merge

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/batch"
)

func withContent(t testing.TB, o *Observation) *row.Observation {
	t.Helper()
	long := strings.Repeat("private ", 500)
	return fold(o,
		event(t, "generation-create", 5,
			`"traceId":"t","name":"n","version":"`+long+
				`","input":"private","usage":{"input":1},"metadata":{"a":{"b":"private"}}`),
		event(t, "generation-update", 6, `"output":"`+long+`","metadata":{"a":{"c":["private"]},"d":"private"}`),
	)
}

func TestSummaryIsNarrow(t *testing.T) {
	var o Observation
	if summary := o.Summary(withContent(t, &o)); len(summary) > 250 || bytes.Contains(summary, []byte("private")) {
		t.Errorf("%d bytes: %q", len(summary), summary)
	}
}

func TestRestoreWithoutRowLetsAnyEventRefillIt(t *testing.T) {
	var o Observation
	if err := o.Restore(o.Summary(withContent(t, &o)), nil); err != nil {
		t.Fatal(err)
	}
	r := fold(&o, event(t, "span-create", 1, `"name":"older","input":"i","version":"v","metadata":{"d":1}`))
	same(t, r, &row.Observation{
		ProjectID: "p", ID: "x", TraceID: "t", Environment: "default", Type: "GENERATION", StartTime: second(1),
		Name: "n", Level: "DEFAULT",
		Input: new("i"), Version: new("v"), Metadata: row.Map[string]{{Key: "d", Value: "1"}},
		Stamps: row.Stamps{CreatedAt: second(100)},
	})
}

// A crash between the two inserts leaves a new row with an old summary, and the events between them are read again.
func TestRowAheadOfItsSummary(t *testing.T) {
	var o Observation
	summary := o.Summary(withContent(t, &o))
	next := event(t, "span-update", 7, `"output":"o","metadata":{"a":1,"d":{"e":2},"f":3}`)
	want := fold(&o, next)
	if err := o.Restore(summary, want); err != nil {
		t.Fatal(err)
	}
	same(t, fold(&o, next), want)
}

func TestStateSharesNoMemoryWithItsInputs(t *testing.T) {
	payload := []byte("[" + accept(t, "tool-create", 1,
		`"name":"n","input":7,"usageDetails":{"k":1},"metadata":{"k":"v"}`).JSON + "]")
	events, err := batch.Decode(payload)
	if err != nil {
		t.Fatal(err)
	}
	var o Observation
	o.Apply(events, Origin{})
	want := fmt.Sprint("n7", row.Map[uint64]{{Key: "k", Value: 1}}, row.Map[string]{{Key: "k", Value: "v"}})
	clear(payload)
	r := o.Row("p", "x")
	summary := o.Summary(r)
	if err := o.Restore(summary, r); err != nil {
		t.Fatal(err)
	}
	clear(summary)
	r = o.Row("p", "x")
	same(t, fmt.Sprint(r.Name+*r.Input, r.ProvidedUsageDetails, r.Metadata), want)
}

func TestSizeFollowsWhatIsKept(t *testing.T) {
	var s Trace
	big := strings.Repeat("x", 10_000)
	for i := range 200 {
		s.Apply(event(t, "trace-create", i, `"input":"`+big+`","metadata":{"k":"`+big+`"}`), Origin{})
	}
	if size, summary := s.Size(), s.Summary(s.Row("p", "x")); size < 20_000 || size > 22_000 || len(summary) > 120 {
		t.Errorf("the state has %d bytes and its summary %d", size, len(summary))
	}
}

func TestManyKeysFromManyEventsSurviveRestore(t *testing.T) {
	var kept, evicted Trace
	for i := range 60 {
		events := event(t, "trace-create", i*37%60, fmt.Sprintf(`"metadata":{"k%d":1,"all":{"k%d":%d}}`, i%45, i%50, i))
		r := fold(&evicted, events)
		same(t, r, fold(&kept, events))
		if err := evicted.Restore(evicted.Summary(r), r); err != nil {
			t.Fatal(err)
		}
	}
}

func FuzzRestore(f *testing.F) {
	var seed Observation
	r := withContent(f, &seed)
	f.Add(seed.Summary(r))
	next := event(f, "span-update", 3, `"metadata":{"a":{"z":1},"d":{"y":2}}`)
	f.Fuzz(func(t *testing.T, summary []byte) {
		var o Observation
		if err := o.Restore(summary, r); err != nil && !o.Empty() {
			t.Fatalf("the state is not empty after %v", err)
		}
		again := fold(&o, next)
		if err := o.Restore(o.Summary(again), again); err != nil {
			t.Fatal(err)
		}
	})
}

// BenchmarkEvent takes one generation of 2 KB from the request's JSON value to its row and summary.
func BenchmarkEvent(b *testing.B) {
	prose := func(n int) string { return strings.Repeat("some words ", n/11) }
	input := jsonv.NewString(`[{"role": "system", "content": "` + prose(550) + `"}, {"role": "user", ` +
		`"content": "` + prose(1050) + `"}]`)
	text := accept(b, "generation-create", 1, `"traceId":"0af7651916cd43dd8448eb211c80319c",`+
		`"parentObservationId":"b7ad6b7169203331","name":"answer",`+
		`"environment":"production","model":"gpt-4o-mini","metadata":{"region":"north","request":"00f067aa0ba902b7"},`+
		`"usageDetails":{"input":400,"output":150},"startTime":`+iso(1)+`,"input":`+input.JSON()).JSON
	sent := parse(text)
	b.SetBytes(int64(len(text)))
	b.ReportAllocs()
	for b.Loop() {
		a, err := batch.Accept(sent, batch.Rules{})
		if err != nil {
			b.Fatal(err)
		}
		events, err := batch.Decode([]byte("[" + a.JSON + "]"))
		if err != nil {
			b.Fatal(err)
		}
		var o Observation
		o.Apply(events, Origin{Arrival: noon})
		o.Summary(o.Row("p", "x"))
	}
}

// BenchmarkHotKey gives one trace many events, each with a new tag and new keys. The time per event should not grow.
func BenchmarkHotKey(b *testing.B) {
	for _, count := range []int{1000, 100_000} {
		payloads := make([][]batch.Event, count)
		for i := range payloads {
			payloads[i] = event(b, "trace-create", i*7919%count,
				fmt.Sprintf(`"tags":["t%d"],"metadata":{"k%[1]d":1,"all":{"k%[1]d":1}}`, i))
		}
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				var s Trace
				r := fold(&s, payloads...)
				if err := s.Restore(s.Summary(r), r); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*count), "ns/event")
		})
	}
}

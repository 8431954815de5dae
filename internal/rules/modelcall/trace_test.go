package modelcall

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"

	"github.com/tracefold/tracefold/internal/base/row"
)

// report is a span in a test. Its zero counts stand for no usage.
type report struct {
	id, parent, scope                 string
	model, requested, response        string
	input, output, cached             uint64
	start, end                        row.Time
	text, toolCalls, isWrapping, cost bool
}

func (r report) call() *Call {
	e := row.Event{
		SpanID: r.id, ParentSpanID: r.parent, ProvidedModelName: r.model, StartTime: r.start, EndTime: &r.end,
	}
	e.ScopeName = r.scope
	e.MetadataNames = []string{"attributes.gen_ai.request.model", "attributes.gen_ai.response.id"}
	e.MetadataValues = []string{r.requested, r.response}
	if r.input > 0 {
		e.ProvidedUsageDetails.Set("input", r.input)
		e.ProvidedUsageDetails.Set("output", r.output)
		e.ProvidedUsageDetails.Set("input_cached_tokens", r.cached)
	}
	if r.cost {
		e.ProvidedCostDetails.Set("total", 5)
	}
	if r.text {
		e.Input = "a question"
	}
	if r.toolCalls {
		e.ToolCalls = []string{"{}"}
	}
	return Of(&e, r.isWrapping)
}

// repeated lists the spans that are not charged. A star marks one whose tool calls do not count either.
func repeated(t *Trace, ids []string) string {
	var list []string
	for _, id := range slices.Sorted(slices.Values(ids)) {
		if repeats := t.Repeats(id); repeats.ToolCalls {
			list = append(list, id+"*")
		} else if repeats.Usage {
			list = append(list, id)
		}
	}
	return strings.Join(list, " ")
}

func TestACallIsChargedOnce(t *testing.T) {
	for name, test := range map[string]struct {
		spans []report
		want  string
	}{
		"three layers": {[]report{
			{id: "a", model: "openai/m", input: 9, output: 2, toolCalls: true},
			{id: "b", parent: "a", model: "M-2026-01-31", input: 9, output: 2, toolCalls: true},
			{id: "c", parent: "b", model: "house", requested: "m", input: 9, output: 2, toolCalls: true},
		}, "a* b*"},
		"only the wrapper has recorded the tool calls": {[]report{
			{id: "a", model: "m", input: 9, output: 2, toolCalls: true},
			{id: "b", parent: "a", model: "m", input: 9, output: 2},
		}, "a"},
		"one response with other counts": {[]report{
			{id: "a", model: "alias", response: "r", input: 1, output: 2},
			{id: "b", parent: "a", model: "m", response: "r", input: 9, output: 2},
		}, "a"},
		"the wrapper has missed the cache": {[]report{
			{id: "a", model: "m", input: 9, output: 2},
			{id: "b", parent: "a", model: "m", input: 9, cached: 500, output: 2},
		}, "a"},
		"the inner span has no counts": {[]report{
			{id: "a", model: "m", input: 9, output: 2},
			{id: "b", parent: "a", model: "m", text: true},
		}, "b"},
		"the outer span has no counts": {[]report{
			{id: "a", model: "m", text: true},
			{id: "b", parent: "a", model: "m", input: 9, output: 2},
		}, "a"},
		"a loop reports the sum": {[]report{
			{id: "a", model: "m", input: 30, output: 5},
			{id: "b", parent: "a", model: "m", input: 10, output: 2},
			{id: "c", parent: "a", model: "m", input: 20, output: 3},
		}, "a"},
		"a known wrapper repeats the tool calls": {[]report{
			{id: "a", model: "m", text: true, toolCalls: true, isWrapping: true},
			{id: "b", parent: "a", model: "m", input: 9, output: 2, toolCalls: true},
		}, "a*"},
		"a child with other counts, and one of another model": {[]report{
			{id: "a", model: "m", input: 9, output: 2},
			{id: "b", parent: "a", model: "m", input: 9, output: 3},
			{id: "c", parent: "a", model: "n", input: 9, output: 2},
		}, ""},
		"like calls of one instrumentation": {[]report{
			{id: "a", parent: "p", model: "m", response: "r", input: 9, output: 2, start: 0, end: 9},
			{id: "b", parent: "p", model: "m", response: "r", input: 9, output: 2, start: 1, end: 8},
		}, ""},
		"like calls of two instrumentations, one after the other": {[]report{
			{id: "a", parent: "p", scope: "x", model: "m", input: 9, output: 2, start: 0, end: 9},
			{id: "b", parent: "p", scope: "y", model: "m", input: 9, output: 2, start: 10, end: 12},
		}, ""},
		"a gateway with another clock": {[]report{
			{id: "a", parent: "p", scope: "x", model: "m", response: "r", input: 9, output: 2, start: 0, end: 9},
			{id: "b", parent: "http", scope: "y", model: "m", response: "r", input: 9, output: 2, start: 50, end: 55},
		}, "a"},
		"two like calls side by side, each reported twice": {[]report{
			{id: "a", parent: "p", scope: "x", model: "m", input: 9, output: 2, start: 0, end: 20},
			{id: "b", parent: "p", scope: "y", model: "m", input: 9, output: 2, start: 1, end: 19},
			{id: "c", parent: "p", scope: "x", model: "m", input: 9, output: 2, start: 2, end: 9},
			{id: "d", parent: "p", scope: "y", model: "m", input: 9, output: 2, start: 3, end: 8},
		}, "a c"},
		"a stream that outlives its wrapper": {[]report{
			{id: "a", scope: "x", model: "m", response: "r", input: 9, output: 2, start: 0, end: 2},
			{id: "b", parent: "a", scope: "y", model: "m", response: "r", input: 9, output: 2, start: 1, end: 90},
		}, "a"},
		"the inner span has missed the cache": {[]report{
			{id: "a", model: "m", input: 9, cached: 500, output: 2},
			{id: "b", parent: "a", model: "m", input: 9, output: 2},
		}, "b"},
		"only the wrapper has a cost": {[]report{
			{id: "a", model: "m", input: 9, output: 2, cost: true},
			{id: "b", parent: "a", model: "m", input: 9, output: 2},
		}, "b"},
		"a host's name and an alias": {[]report{
			{id: "a", model: "claude-m-latest", input: 9, output: 2},
			{id: "b", parent: "a", model: "us.anthropic.claude-m-20260131-v1:0", input: 9, output: 2},
		}, "a"},
		"two responses of one provider": {[]report{
			{id: "a", parent: "p", scope: "x", model: "m", response: "msg_1", input: 9, output: 2, start: 0, end: 9},
			{id: "b", parent: "p", scope: "y", model: "m", response: "msg_2", input: 9, output: 2, start: 1, end: 8},
		}, ""},
		"a made-up id": {[]report{
			{id: "a", parent: "p", scope: "x", model: "m", response: "none", input: 9, output: 2, start: 0, end: 9},
			{id: "b", parent: "p", scope: "y", model: "m", response: "none", input: 70, output: 5, start: 10, end: 30},
		}, ""},
		"one of three like calls is reported twice": {[]report{
			{id: "a", parent: "p", scope: "x", model: "m", input: 9, output: 2, start: 0, end: 90},
			{id: "b", parent: "p", scope: "x", model: "m", input: 9, output: 2, start: 1, end: 50},
			{id: "c", parent: "p", scope: "x", model: "m", input: 9, output: 2, start: 9, end: 21},
			{id: "d", parent: "p", scope: "y", model: "m", input: 9, output: 2, start: 10, end: 20},
		}, "c"},
		"its own parent": {[]report{{id: "a", parent: "a", model: "m", input: 9, output: 2}}, ""},
	} {
		var trace Trace
		var ids []string
		for _, r := range test.spans {
			trace.Set(r.id, r.call())
			ids = append(ids, r.id)
		}
		trace.Settle()
		if got := repeated(&trace, ids); got != test.want {
			t.Errorf("%s: %q are repeats, want %q", name, got, test.want)
		}
	}
}

func randomReport(random *rand.Rand, spans int) report {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	n := random.IntN(spans)
	start := row.Time(random.IntN(5))
	return report{
		id: fmt.Sprint(n), parent: fmt.Sprint(random.IntN(n+1) - 1), scope: pick("x", "y"),
		model: pick("m", "m", "m", "n", ""), response: pick("", "", "r", "s"), input: uint64(random.IntN(3)), output: 1,
		start: start, end: start + row.Time(random.IntN(5)), text: random.IntN(2) == 0, toolCalls: random.IntN(2) == 0,
		cached: uint64(random.IntN(2)), cost: random.IntN(5) == 0,
	}
}

func TestRepeatsDependOnlyOnTheSetOfCalls(t *testing.T) {
	rounds := 400
	if testing.Short() {
		rounds = 12
	}
	for seed := range uint64(rounds) {
		random := rand.New(rand.NewPCG(seed, 0))
		size := []int{3, 8, 5 * maxPeers}[seed%3]
		var stepwise, atOnce Trace
		latest, told := map[string]report{}, map[string]Repeats{}
		for range 2 * size {
			r := randomReport(random, size)
			latest[r.id] = r
			stepwise.Set(r.id, r.call())
			delete(told, r.id)
			for _, id := range stepwise.Settle() {
				told[id] = stepwise.Repeats(id)
			}
		}
		for id, r := range latest {
			atOnce.Set(id, r.call())
		}
		atOnce.Settle()

		ids := slices.Collect(maps.Keys(latest))
		if got, want := repeated(&stepwise, ids), repeated(&atOnce, ids); got != want {
			t.Fatalf("seed %d: %q step by step, and %q at once", seed, got, want)
		}
		var reported, charged bool
		for id, r := range latest {
			if told[id] != atOnce.Repeats(id) {
				t.Fatalf("seed %d: Settle did not report the change of span %s", seed, id)
			}
			reported = reported || r.input > 0
			charged = charged || ((r.input > 0 || r.cost) && !atOnce.Repeats(id).Usage)
		}
		if reported && !charged {
			t.Fatalf("seed %d: no call is charged", seed)
		}
	}
}

// The hashes are stored, so a name must keep its hash from one release to the next.
func TestModelHashIgnoresPrefixesAndSnapshots(t *testing.T) {
	for name, plain := range map[string]string{
		"GPT-4o":                   "gpt-4o",
		"openrouter/openai/gpt-4o": "gpt-4o",
		"gpt-4o-2024-08-06":        "gpt-4o",
		"ollama/llama3:8b":         "llama3:8b",
		"claude-3-5-haiku-latest":  "claude-3-5-haiku",
		"claude-opus-4@20250514":   "claude-opus-4",

		"us.anthropic.claude-opus-4-20250514-v1:0": "claude-opus-4",
	} {
		if modelHash(name) != xxhash.Sum64String(plain) {
			t.Errorf("%s does not have the hash of %s", name, plain)
		}
	}
}

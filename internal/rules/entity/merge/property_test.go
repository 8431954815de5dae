package merge

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/tracefold/tracefold/internal/base/row"
)

// generator draws from few values, so that events often tie and collide.
type generator struct {
	*rand.Rand
	t *testing.T
}

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) text() string {
	return g.pick(`""`, `"a"`, `"b\n"`, `"`+strings.Repeat(g.pick("x", "y"), maxInline+1)+`"`)
}

func (g generator) time() string { return iso(g.IntN(5)) }

func (g generator) content() string {
	return g.pick(g.text(), `0`, `false`, `[1.0]`, `{"tools":[{"name":"own"}]}`,
		`{"tool_calls":[{"id":"1","function":{"name":"own"}}]}`)
}

func (g generator) object(depth int) string {
	var members []string
	for range g.IntN(4) {
		value := g.pick(`1`, `null`, `"s"`, `[{"a":1}]`, `"{\"a\":1}"`)
		if depth > 0 && g.IntN(4) > 0 {
			value = g.object(depth - 1)
		}
		members = append(members, g.pick(`"a":`, `"b":`, `"7":`)+value)
	}
	return "{" + strings.Join(members, ",") + "}"
}

// fields gives each key a value of its kind, or null, or leaves it out.
func (g generator) fields(value func() string, keys ...string) (out string) {
	for _, key := range keys {
		out += g.pick("", "", "", `"`+key+`":null,`, `"`+key+`":`+value()+",", `"`+key+`":`+value()+",")
	}
	return out
}

func (g generator) oneOf(key string, choices ...string) string {
	return g.fields(func() string { return g.pick(choices...) }, key)
}

func (g generator) shared() string {
	return g.oneOf("environment", `"qa"`, `"Prod"`, `"?"`) +
		`"metadata":` +
		g.pick(g.object(3), g.object(3), g.object(3), g.object(1), `null`, `"note"`, `{"tools":[{"name":"moved"}]}`,
			`{"tools":1}`)
}

func (g generator) trace() string {
	if g.IntN(3) == 0 {
		return accept(g.t, "span-create", g.IntN(4), g.fields(g.time, "startTime")+g.shared()).Wrapper.JSON
	}
	return accept(g.t, "trace-create", g.IntN(4), g.fields(g.text, "name", "userId", "sessionId", "release", "version")+
		g.fields(g.content, "input", "output")+g.fields(g.time, "timestamp")+g.oneOf("public", "true", "false")+
		g.oneOf("tags", `[]`, `["b","ｚ"]`, `["🙂","b","bb"]`)+g.shared()).JSON
}

func (g generator) observation() string {
	eventType := g.pick("span-create", "span-update", "generation-create", "generation-update", "tool-create",
		"event-create", "observation-update")
	return accept(g.t, eventType, g.IntN(4), `"type":"EVENT",`+g.fields(g.text, "name", "parentObservationId",
		"statusMessage", "version", "model")+
		g.fields(g.content, "input", "output")+g.fields(g.time, "startTime", "endTime", "completionStartTime")+
		g.oneOf("traceId", `"t1"`, `"t2"`)+g.oneOf("level", `"ERROR"`, `"DEBUG"`)+
		g.oneOf("modelParameters", `{}`, `{"n":1}`)+
		g.oneOf("usage", `{}`, `{"input":1,"totalCost":2}`)+g.oneOf("usageDetails", `{"audio":3}`)+
		g.oneOf("costDetails", `{}`, `{"audio":0.5}`)+
		g.pick("", `"promptName":"a","promptVersion":1,`, `"promptName":"b","promptVersion":-1,`)+g.shared()).JSON
}

func (g generator) score() string {
	return accept(g.t, "score-create", g.IntN(4), g.pick(`"name":"a",`, `"name":"b","source":"EVAL",`)+
		g.pick(`"traceId":"t1","value":-0.5,`, `"traceId":"t2","observationId":"o","sessionId":null,"value":"v",`,
			`"traceId":"t1","observationId":null,"dataType":"CORRECTION","value":"long",`,
			`"traceId":null,"sessionId":"s","dataType":"BOOLEAN","value":1,`, `"datasetRunId":"r","value":3,`)+
		g.fields(g.text, "comment", "queueId", "executionTraceId")+g.shared()).JSON
}

func (g generator) requests(event func() string, publicKeys bool) []request {
	requests := make([]request, 1+g.IntN(6))
	for i := range requests {
		stored := make([]string, 1+g.IntN(3))
		for j := range stored {
			stored[j] = event()
		}
		from := Origin{
			Arrival:     noon + row.Time(g.IntN(3)),
			Attribution: row.Attribution{SDKName: fmt.Sprint(i)},
			PublicOnly:  publicKeys && g.IntN(2) == 0,
		}
		requests[i] = request{decode(g.t, stored...), from}
	}
	return requests
}

// checkFold delivers requests in any order, some of them again, with rows taken and evictions in between.
func checkFold[R any](t *testing.T, empty func() state[R], event func(generator) string, publicKeys bool,
	reference func([]step) *R) {
	t.Helper()
	rounds := 600
	if testing.Short() {
		rounds = 40
	}
	for seed := range uint64(rounds) {
		g := generator{rand.New(rand.NewPCG(seed, 1)), t}
		requests := g.requests(func() string { return event(g) }, publicKeys)
		steps := inOrder(requests)
		want := reference(steps)
		for range 3 {
			deliveries := slices.Concat(requests, requests[g.IntN(len(requests)+1):])
			g.Shuffle(len(deliveries), func(i, j int) { deliveries[i], deliveries[j] = deliveries[j], deliveries[i] })
			s := empty()
			for _, r := range deliveries {
				if s.Apply(r.events, r.from); g.IntN(2) == 0 {
					continue
				}
				if stored := s.Row("p", "x"); g.IntN(2) == 0 {
					summary := s.Summary(stored)
					if s = empty(); s.Restore(summary, stored) != nil {
						t.Fatalf("seed %d: the summary cannot be read", seed)
					}
				}
			}
			if diff := cmp.Diff(want, s.Row("p", "x"), cmpopts.EquateEmpty()); diff != "" {
				t.Fatalf("seed %d (-want +got)\n%s", seed, diff)
			}
			if got, want := s.Attribution(), steps[len(steps)-1].from.Attribution; got != want {
				t.Fatalf("seed %d: attribution %v, want %v", seed, got, want)
			}
		}
	}
}

func TestTraceIsAFunctionOfItsEvents(t *testing.T) {
	checkFold(t, func() state[row.Trace] { return new(Trace) }, generator.trace, false, referenceTrace)
}

func TestObservationIsAFunctionOfItsEvents(t *testing.T) {
	checkFold(t, func() state[row.Observation] { return new(Observation) }, generator.observation, false,
		referenceObservation)
}

func TestScoreIsAFunctionOfItsEvents(t *testing.T) {
	checkFold(t, func() state[row.Score] { return new(Score) }, generator.score, true, referenceScore)
}

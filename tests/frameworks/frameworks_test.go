package frameworks

import (
	"fmt"
	"math"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/spanmap"
	"github.com/tracefold/tracefold/internal/rules/usage"
	"github.com/tracefold/tracefold/tests/frameworks/mock"
)

// What the programs say. They have the same words in programs/apps.
const (
	question   = "What is the weather in Paris?"
	toolResult = "Paris: 18 C, clear"
	document   = "Paris has mild summers."
	user       = "user-7"
	session    = "session-42"
)

const shuffles = 4

func TestRowsTellTheTruthInAnyOrderOfArrival(t *testing.T) {
	recordings, err := Load()
	must(t, err)
	for _, recording := range recordings {
		t.Run(recording.Name, func(t *testing.T) {
			orders := ordersOfArrival(deliveries(t, recording))
			if testing.Short() {
				orders = orders[:1]
			}
			for _, order := range orders {
				p := newPipeline(t, recording)
				for batch := range slices.Chunk(order.deliveries, order.batchSize) {
					p.process(batch)
				}
				for _, scenario := range recording.Scenarios {
					c := checker{t: t, recording: recording, scenario: scenario, rows: p.rowsOf(scenario)}
					c.checkScenario()
				}
				if t.Failed() {
					t.Fatalf("the spans arrived %s", order.name)
				}
			}
		})
	}
}

type order struct {
	name       string
	deliveries []delivery
	batchSize  int
}

func ordersOfArrival(exported []delivery) []order {
	reversed := slices.Clone(exported)
	slices.Reverse(reversed)
	orders := []order{
		{"all at once", exported, len(exported)},
		{"one by one", exported, 1},
		{"in reverse", reversed, 1},
	}
	for seed := range uint64(shuffles) {
		twice := slices.Concat(exported, exported)
		rand.New(rand.NewPCG(seed, 0)).Shuffle(len(twice), func(i, j int) { twice[i], twice[j] = twice[j], twice[i] })
		orders = append(orders, order{fmt.Sprintf("twice, shuffled with seed %d", seed), twice, 1 + int(seed)})
	}
	return orders
}

// checker compares the rows of one scenario with its truth.
type checker struct {
	t         *testing.T
	recording Recording
	scenario  Scenario
	rows      map[string]*row.Event
}

func (c checker) errorf(format string, args ...any) {
	c.t.Helper()
	c.t.Errorf("%s: %s", c.scenario.Name, fmt.Sprintf(format, args...))
}

// expect fails if the rows miss a detail that was sent, and also if they show one that is listed as unsent.
func (c checker) expect(detail Detail, shown bool) {
	c.t.Helper()
	lacks := c.recording.Lacks(c.scenario, detail)
	if lacks && shown {
		c.errorf("the %s is listed as unsent, but the rows have it", detail)
	}
	if !lacks && !shown {
		c.errorf("the rows do not have the %s", detail)
	}
}

func (c checker) where(matches func(*row.Event) bool) []*row.Event {
	var found []*row.Event
	for _, r := range c.rows {
		if matches(r) {
			found = append(found, r)
		}
	}
	return found
}

func (c checker) checkScenario() {
	charged := c.where(func(r *row.Event) bool { return tokensOf(r).Total() > 0 || costOf(r) > 0 })
	slices.SortFunc(charged, func(a, b *row.Event) int { return int(a.StartTime - b.StartTime) })
	if len(charged) != len(c.scenario.Calls) {
		c.errorf("%d rows are charged for %d calls", len(charged), len(c.scenario.Calls))
		return
	}
	var reports []*row.Event
	for i, call := range c.scenario.Calls {
		c.checkCharge(call, charged[i])
		c.checkContent(call, c.reportsOf(charged[i]))
		reports = append(reports, c.reportsOf(charged[i])...)
	}
	for _, r := range c.rows {
		if (isModelCall(r) || len(r.ToolCalls) > 0) && !slices.Contains(reports, r) {
			c.errorf("%q is no model call, but has type %s and the tool calls %q", r.Name, r.Type, r.ToolCallNames)
		}
	}

	if c.scenario.Name == "agent" {
		c.expect(ToolResult, c.hasStep("TOOL", "Paris", toolResult))
	}
	if c.scenario.Name == "retrieval" {
		c.expect(Documents, c.hasStep("RETRIEVER", question, document))
	}
	c.expect(User, len(c.where(func(r *row.Event) bool { return r.UserID != user })) == 0)
	c.expect(Session, len(c.where(func(r *row.Event) bool { return r.SessionID != session })) == 0)
}

func (c checker) hasStep(observationType, input, output string) bool {
	steps := c.where(func(r *row.Event) bool {
		return r.Type == observationType && strings.Contains(r.Input, input) && strings.Contains(r.Output, output)
	})
	return len(steps) > 0
}

// reportsOf returns the rows that describe the same call as the one that is charged. The programs make one call at a
// time, so those are the model calls that overlap it.
func (c checker) reportsOf(charged *row.Event) []*row.Event {
	return c.where(func(r *row.Event) bool {
		return isModelCall(r) && r.StartTime < *charged.EndTime && charged.StartTime < *r.EndTime
	})
}

func isModelCall(r *row.Event) bool { return r.Type == "GENERATION" || r.Type == "EMBEDDING" }

func (c checker) checkCharge(call Call, r *row.Event) {
	if call.Embedding {
		c.expect(EmbeddingType, r.Type == "EMBEDDING")
	} else if r.Type != "GENERATION" {
		c.errorf("%q has type %s", r.Name, r.Type)
	}
	// A framework may put the provider's name before the model's.
	model := path.Base(r.ProvidedModelName)
	if model != call.Model && model != call.RequestedModel {
		c.errorf("%q has the model %q, want %q", r.Name, r.ProvidedModelName, call.Model)
	}

	tokens, cost := c.recording.Charge(c.scenario, call)
	total, _ := r.UsageDetails.Get(usage.TotalKey)
	if tokensOf(r) != tokens || int(total) != tokens.Total() {
		c.errorf("%q has the usage %v, want %+v", r.Name, r.UsageDetails, tokens)
	}
	if math.Abs(costOf(r)-cost) > 1e-9 {
		c.errorf("%q costs %v, want %v", r.Name, costOf(r), cost)
	}

	// Repricing reads the counts again from the stored row, and must not lose any.
	reread, tells := spanmap.RereadUsage(r)
	if tells && !slices.Equal(reread, r.ProvidedUsageDetails) {
		c.errorf("%q would be repriced with the usage %v, want %v", r.Name, reread, r.ProvidedUsageDetails)
	}
}

func (c checker) checkContent(call Call, reports []*row.Event) {
	anyReport := func(matches func(*row.Event) bool) bool { return slices.ContainsFunc(reports, matches) }
	c.expect(Input, anyReport(func(r *row.Event) bool { return strings.Contains(r.Input, question) }))

	var toolCalls []string
	for _, r := range reports {
		toolCalls = append(toolCalls, r.ToolCalls...)
	}
	switch {
	case call.ToolCallID != "":
		c.expect(ToolCall, len(toolCalls) == 1 && strings.Contains(toolCalls[0], "Paris") &&
			anyReport(func(r *row.Event) bool { return slices.Equal(r.ToolCallNames, []string{mock.Tool}) }))
	case len(toolCalls) > 0:
		c.errorf("the model called no tool, but the rows have %q", toolCalls)
	case !call.Embedding:
		c.expect(Output, anyReport(func(r *row.Event) bool { return strings.Contains(r.Output, mock.Answer) }))
	}

	if call.Streamed {
		c.expect(FirstToken, anyReport(hasFirstToken))
	}
}

// hasFirstToken reports whether a row's first token came after the provider's latency, and before the row's end.
func hasFirstToken(r *row.Event) bool {
	earliest := r.StartTime + row.Time(mock.Latency.Milliseconds())*row.Millisecond
	first := r.CompletionStartTime
	return first != nil && *first >= earliest && *first <= *r.EndTime
}

// tokensOf sorts a row's usage into the mock's kinds.
func tokensOf(r *row.Event) mock.Tokens {
	var tokens mock.Tokens
	kinds := map[usage.Quantity]*int{
		usage.Input:        &tokens.Input,
		usage.InputText:    &tokens.Input,
		usage.InputPart:    &tokens.Input,
		usage.OutputPart:   &tokens.Output,
		usage.CacheRead:    &tokens.CacheRead,
		usage.CacheWrite:   &tokens.CacheWrite,
		usage.CacheWrite5m: &tokens.CacheWrite,
		usage.CacheWrite1h: &tokens.CacheWriteHour,
		usage.InputAudio:   &tokens.InputAudio,
		usage.Output:       &tokens.Output,
		usage.OutputText:   &tokens.Output,
		usage.Reasoning:    &tokens.Reasoning,
		usage.OutputAudio:  &tokens.OutputAudio,
	}
	for _, entry := range r.UsageDetails {
		kind := kinds[usage.QuantityOf(entry.Key)]
		if kind != nil {
			*kind += int(entry.Value)
		}
	}
	// An embedding may report only its total.
	if r.Type == "EMBEDDING" && tokens.Input == 0 {
		total, _ := r.UsageDetails.Get(usage.TotalKey)
		tokens.Input = int(total)
	}
	return tokens
}

func costOf(r *row.Event) float64 {
	total, _ := r.CostDetails.Get(usage.TotalKey)
	return float64(total) / math.Pow10(row.MoneyScale)
}

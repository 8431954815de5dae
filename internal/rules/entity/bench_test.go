package entity

import (
	"fmt"
	"testing"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/pricing"
)

func BenchmarkTraceWithModelCalls(b *testing.B) {
	call := func(id, tokens string) string {
		return spanJSON(id, "root", 1, "gen_ai.operation.name", "chat", "gen_ai.request.model", "gpt-5",
			"gen_ai.response.id", "resp_"+id, "gen_ai.usage.input_tokens", tokens, "gen_ai.usage.output_tokens", "200",
			"gen_ai.usage.cache_read.input_tokens", "500", "input", "a question", "output", "an answer")
	}
	d := spanDelivery(&testing.T{}, spansKey, 1,
		call("a", "900"), spanJSON("tool", "root", 2, "gen_ai.tool.name", "search"),
		call("b", "1400"), spanJSON("root", "", 0))
	prices := pricing.Default()
	b.ReportAllocs()
	for b.Loop() {
		state, _ := Restore(spansKey, nil)
		input, err := Read(&d.Pointer, []byte(d.payload), func(row.Adjustments) {})
		if err != nil {
			b.Fatal(err)
		}
		state.Apply(Batch{Inputs: []Input{input}})
		drafts, _ := state.Fold(new(Stored))
		for i := range drafts {
			drafts[i].Price(prices, nil)
			drafts[i].Encode()
		}
	}
}

// BenchmarkOneMoreSpan adds a model call to a trace that is not cached.
func BenchmarkOneMoreSpan(b *testing.B) {
	for _, spans := range []int{10, 1000, 100_000} {
		b.Run(fmt.Sprint(spans, " spans"), func(b *testing.B) {
			f := traceOfCalls(&testing.T{}, spans, 32<<20)
			next := calls(f.t, spans, spans+1)
			b.ReportAllocs()
			for b.Loop() {
				f.handle(next)
				f.state, f.unstored = nil, nil
			}
		})
	}
}

package spanmap

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tracefold/tracefold/internal/rules/otlp"
)

// BenchmarkDecodeAndMap measures one generation span of 2.5 KB, alone in its payload.
func BenchmarkDecodeAndMap(b *testing.B) {
	input := `[{"role":"system","content":"Answer briefly."},{"role":"user","content":"` +
		strings.Repeat("where is my order ", 75) + `"}]`
	output := `{"role":"assistant","content":"` + strings.Repeat("it left the depot ", 30) + `"}`
	for scope, attributes := range map[string][]string{
		"langfuse-sdk": {
			"langfuse.environment", "production", "langfuse.observation.type", "generation",
			"langfuse.observation.input", input, "langfuse.observation.output", output,
			"langfuse.observation.metadata.shard", "north", "langfuse.observation.metadata.ticket", "48213",
			"langfuse.trace.name", "orders", "user.id", "u-7", "session.id", "s-9",
			"langfuse.observation.model.name", "small-model", "langfuse.observation.usage_details",
			`{"input":350,"output":120}`,
		},
		"genai": {
			"gen_ai.operation.name", "chat", "gen_ai.provider.name", "acme", "gen_ai.request.model", "small-model",
			"gen_ai.request.temperature", "0.2", "gen_ai.input.messages", input, "gen_ai.output.messages", output,
			"gen_ai.usage.input_tokens", "350", "gen_ai.usage.output_tokens", "120", "user.id", "u-7", "session.id",
			"s-9",
		},
	} {
		var pairs []string
		for i := 0; i < len(attributes); i += 2 {
			pairs = append(pairs, fmt.Sprintf(`{"key":%q,"value":{"stringValue":%q}}`, attributes[i], attributes[i+1]))
		}
		e, err := otlp.SplitJSON(fmt.Appendf(nil, `{"resourceSpans":[{"resource":{"attributes":[{"key":"service.name",
			"value":{"stringValue":"shop"}}]},
			"scopeSpans":[{"scope":{"name":%q,"version":"4.1.0"},"spans":[{"traceId":"%032d","spanId":"%016d",
			"parentSpanId":"%016d","name":"answer",
			"startTimeUnixNano":17e17,"endTimeUnixNano":17e17,
			"attributes":[%s]}]}]}]}`, scope, 1, 2, 3, strings.Join(pairs, ",")), 1<<20)
		if err != nil {
			b.Fatal(err)
		}
		b.Run(scope, func(b *testing.B) {
			b.ReportAllocs()
			b.SetBytes(int64(len(e.Traces[0].Payload)))
			for b.Loop() {
				spans, err := otlp.Decode(e.Traces[0].Payload)
				if err != nil || Map(&spans[0], arrived).Row.Type != typeGeneration {
					b.Fatal("no generation:", err)
				}
			}
		})
	}
}

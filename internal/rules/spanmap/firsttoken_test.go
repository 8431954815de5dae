package spanmap

import (
	"fmt"
	"testing"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/otlp"
)

func TestTimeToFirstToken(t *testing.T) {
	marks := func(name string) []otlp.Event {
		return []otlp.Event{
			{Name: "other", Time: started},
			{Name: name, Time: started + 1001*row.Millisecond},
			{Name: name, Time: started + 1500*row.Millisecond},
		}
	}
	for _, s := range []sample{
		{attributes: `{"gen_ai.response.time_to_first_chunk":1.0019}`},
		{attributes: `{"gen_ai.client.operation.time_to_first_chunk":"1.001"}`},
		{attributes: `{"gen_ai.server.time_to_first_token":1.001}`},
		{attributes: `{"gen_ai.server.time_to_first_token":1001,"gen_ai.system":"strands-agents"}`},
		{attributes: `{"gen_ai.server.time_to_first_token":1001}`, scope: "strands.telemetry.tracer"},
		{attributes: `{"gen_ai.latency.time_to_first_token":1.001}`},
		{attributes: `{"lk.response.ttft":1.001}`},
		{events: marks("First Token Stream Event")},
		{events: marks("gen_ai.content.completion.chunk")},
		{events: marks("ai.stream.firstChunk")},
	} {
		s.want = columns{"completion_start_time": "2026-02-03T04:05:07.001Z"}
		check(t, s)
	}
}

func TestNoTimeToFirstToken(t *testing.T) {
	for _, s := range []sample{
		{attributes: `{"gen_ai.server.time_to_first_token":0}`},
		{attributes: `{"lk.response.ttft":-1}`},
		{attributes: `{"gen_ai.response.time_to_first_chunk":"soon"}`},
		{events: []otlp.Event{{Name: "First Token Stream Event"}}},
	} {
		s.want = columns{"completion_start_time": "NULL"}
		check(t, s)
	}
}

func TestSecondsLoseNoMillisecond(t *testing.T) {
	for ms := 1; ms < 3000; ms++ {
		s := sample{attributes: fmt.Sprintf(`{"gen_ai.response.time_to_first_chunk":%d.%03d}`, ms/1000, ms%1000)}
		got := *Map(s.span(), arrived).Row.CompletionStartTime
		if got != started+row.Time(ms)*row.Millisecond {
			t.Fatalf("%s gives %d µs", s.attributes, got-started)
		}
	}
}

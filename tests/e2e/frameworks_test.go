//go:build !quick

package e2e

import (
	"fmt"
	"math"
	"net/http"
	"testing"

	"github.com/tracefold/tracefold/tests/frameworks"
)

// Package frameworks checks every field of the recordings against the rules. This shows that a server applies them.
func TestRecordedFrameworksAreChargedOnce(t *testing.T) {
	t.Parallel()
	c := sharedUp().tenant(t)
	recordings, err := frameworks.Load()
	noError(t, err)

	var want []string
	for _, recording := range recordings {
		var headers []string
		for name, value := range recording.Headers {
			headers = append(headers, name, value)
		}
		headers = append(headers, "Content-Type", "application/json")
		c.do(http.MethodPost, tracesPath, recording.Traces, headers...).expect(http.StatusOK)
		if recording.Logs != nil {
			c.do(http.MethodPost, logsPath, recording.Logs, headers...).expect(http.StatusOK)
		}

		for _, scenario := range recording.Scenarios {
			var allTokens int
			var dollars float64
			for _, call := range scenario.Calls {
				tokens, cost := recording.Charge(scenario, call)
				allTokens += tokens.Total()
				dollars += cost
			}
			want = append(want, fmt.Sprintf("%s|%d|%.0f", scenario.TraceID, allTokens, math.Round(dollars*1e9)))
		}
	}
	c.awaitRows(`SELECT trace_id, sum(usage_details['total']), round(toFloat64(sum(cost_details['total'])) * 1e9)
		FROM events_full FINAL WHERE $mine GROUP BY trace_id`, want...)
	// This instrumentation sends its prompts only as log events.
	c.awaitRows(`SELECT DISTINCT input LIKE '%weather in Paris%' FROM events_full FINAL
		WHERE $mine AND scope_name = 'opentelemetry.instrumentation.openai_v2'`, "1")
}

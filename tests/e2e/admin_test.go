//go:build !quick

package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/testenv"
)

type healthReport struct {
	Status, Version string
	Unstored        *float64 `json:"oldestUnstoredEventSeconds"`
	Unpropagated    *float64 `json:"oldestUnpropagatedEventSeconds"`
}

func TestTheAdminPortNeedsItsToken(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		const profile = "/debug/pprof/goroutine?debug=1"
		for _, node := range c.nodes {
			for _, path := range []string{"/metrics", "/health", "/ready"} {
				fetch(t, http.MethodGet, node.AdminURL+path, nil).expect(http.StatusOK)
			}
			headers := []string{"", "Bearer ", "Bearer " + c.AdminToken + "0", c.AdminToken, c.authorization}
			for _, header := range headers {
				fetch(t, http.MethodGet, node.AdminURL+profile, nil, "Authorization", header).
					expect(http.StatusUnauthorized, "admin token")
			}
			fetch(t, http.MethodGet, node.AdminURL+profile, nil, "Authorization", "Bearer "+c.AdminToken).
				expect(http.StatusOK, "goroutine profile")
		}
		for _, path := range []string{profile, "/metrics"} {
			c.authorized("Bearer "+c.AdminToken).do(http.MethodGet, path, nil).expect(http.StatusNotFound)
		}
	})
}

func TestHealthAndReady(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		for _, node := range c.apis {
			fetch(t, http.MethodGet, node.URL+"/api/public/ready", nil).expect(http.StatusOK, `"status":"OK"`)
			var report healthReport
			const strict = "?failIfEventPropagationStuck=true&failIfDatabaseUnavailable=true"
			fetch(t, http.MethodGet, node.URL+healthPath+strict, nil).expect(http.StatusOK).decode(&report)
			if report.Status != "OK" || report.Version == "" || report.Unstored == nil || report.Unpropagated == nil {
				t.Errorf("the report is %+v", report)
			}
		}
	})
}

func TestEveryStageHasMetrics(t *testing.T) {
	onOwnUp(t, nil, func(t *testing.T, c *tenant) {
		c.sendSpans(span{trace: traceID(1), id: spanID(1)}, span{trace: traceID(1), id: spanID(2)})
		c.postBatch(
			event("trace-create", 0, obj{"id": "t"}),
			event("span-create", 0, obj{"id": "s", "traceId": "t"}),
			event("score-create", 0, obj{"traceId": "t", "name": "n", "value": 1}),
			event("span-create", 0, obj{"traceId": "t"}),
		)
		c.settle(t)
		want := func(value float64, name string, labels ...string) {
			t.Helper()
			// A lag may be a second old, and is left out while Kafka is slow to tell it.
			testenv.Eventually(t, patience, func() error {
				if got, found := nodeMetric(t, c.nodes[0], name, labels...); !found || got != value {
					return fmt.Errorf("%s%s is %v (found: %t), want %v", name, labels, got, found, value)
				}
				return nil
			})
		}
		want(1, "tracefold_api_requests_total", ingestionPath, `status="207"`)
		want(2, "tracefold_api_events_total", `protocol="otlp"`, `outcome="accepted"`)
		want(3, "tracefold_api_events_total", `protocol="batch"`, `outcome="accepted"`)
		want(1, "tracefold_api_events_total", `outcome="refused"`)
		want(5, "tracefold_processor_events_total")
		want(5, "tracefold_writer_rows_total")
		for _, stage := range kafka.Names("").Stages() {
			label := `stage="` + stage.Name + `"`
			if stage.Name != kafka.Evaluators {
				c.awaitMetric(t, 1, "tracefold_stage_records_total", label)
			}
			names := []string{
				"stage_lag_records", "stage_lag_seconds", "stage_errors_total", "stage_retrying", "dead_letters_total",
			}
			for _, name := range names {
				want(0, "tracefold_"+name, label)
			}
		}
	})
}

//go:build !quick

package e2e

import (
	"net/http"
	"testing"
	"time"

	"github.com/tracefold/tracefold/testenv"
)

// This test times the default schedule, so it runs before the parallel ones and has the machine to itself.
func TestPropagationTakesUnderFifteenSeconds(t *testing.T) {
	for name, shared := range map[string]func() *installation{"up": sharedUp, "serve": sharedServe} {
		t.Run(name, func(t *testing.T) {
			c := shared().tenant(t)
			c.sendEvents(
				event("trace-create", 0, obj{"id": "t", "userId": "ada"}),
				event("span-create", 0, obj{"id": "s", "traceId": "t"}),
			)
			testenv.Eventually(t, 15*time.Second, func() error {
				return c.compareRows("SELECT span_id, user_id FROM events_full WHERE $mine",
					[]string{"t-t|ada", "s|ada"})
			})
		})
	}
}

func TestPropagationFillsEveryColumn(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		const tool = `{"tools":[{"type":"function","function":{"name":"weigh"}}]}`
		const call = `{"tool_calls":[{"id":"c1","type":"function","function":{"name":"weigh","arguments":"{}"}}]}`
		c.do(http.MethodPost, ingestionPath, obj{"batch": []obj{
			event("trace-create", 0, obj{
				"id":          "bake",
				"timestamp":   iso(0),
				"name":        "sourdough",
				"userId":      "ada",
				"sessionId":   "monday",
				"release":     "r4",
				"version":     "trace-v",
				"tags":        []string{"rye", "bread"},
				"public":      true,
				"environment": "kitchen",
				"input":       "flour",
				"output":      "loaf",
				"metadata":    obj{"oven": "trace's"},
			}),
			event("span-create", 0, obj{
				"id": "top", "traceId": "bake", "metadata": obj{"resourceAttributes": obj{"a": 1}},
			}),
			event("span-create", 0, obj{"id": "detached", "traceId": "bake", "parentObservationId": ""}),
			event("span-create", 0, obj{"id": "orphan", "traceId": "never-sent"}),
			event("generation-create", 0, obj{
				"id":                  "ask",
				"traceId":             "bake",
				"parentObservationId": "top",
				"name":                "recipe",
				"environment":         "pantry",
				"version":             "span-v",
				"startTime":           iso(time.Second),
				"completionStartTime": iso(2 * time.Second),
				"endTime":             iso(3 * time.Second),
				"level":               "WARNING",
				"statusMessage":       "slow",
				"promptName":          "baker",
				"promptVersion":       3,
				"input":               tool,
				"output":              call,
				"model":               "gpt-4o-mini",
				"modelParameters":     obj{"temperature": 0.5},
				"metadata":            obj{"oven": obj{"degrees": 230}},
				"usageDetails":        obj{"input": 40, "output": 2},
				"costDetails":         obj{"input": 0.5, "output": 0.25},
			}),
		}}, "X-Langfuse-Sdk-Name", "kneader", "X-Langfuse-Sdk-Version", "1.2.3").
			expect(http.StatusMultiStatus, `"errors":[]`)
		c.settle(t)

		for _, table := range eventTables {
			c.wantRows("SELECT span_id, parent_span_id, version, source, trace_name, user_id, tags, public, "+
				"model_parameters FROM "+table+" WHERE $mine",
				"t-bake||trace-v|ingestion-api-dual-write|sourdough|ada|['bread','rye']|true|{}",
				"top|t-bake|trace-v|otel-dual-write|sourdough|ada|['bread','rye']|true|{}",
				"detached||trace-v|ingestion-api-dual-write|sourdough|ada|['bread','rye']|true|{}",
				`ask|top|span-v|ingestion-api-dual-write|sourdough|ada|['bread','rye']|true|{"temperature":0.5}`,
				"orphan|t-never-sent||ingestion-api-dual-write|||[]|false|{}")
		}
		c.awaitRow("events_full WHERE $mine AND span_id = 't-bake'", columns{
			"trace_id":                          "bake",
			"name":                              "sourdough",
			"type":                              "SPAN",
			"environment":                       "kitchen",
			"start_time":                        micros(0),
			"input":                             "flour",
			"output":                            "loaf",
			"arrayStringConcat(metadata_names)": "oven",
			"metadata_values[1]":                "trace's",
		})
		modelID := c.sql("SELECT internal_model_id FROM observations FINAL WHERE $mine AND id = 'ask'")[0]
		c.do(http.MethodGet, modelsPath+"/"+modelID, nil).expect(http.StatusOK, `"modelName":"gpt-4o-mini"`)
		c.awaitRow("events_full WHERE $mine AND span_id = 'ask'", columns{
			"trace_id":                               "bake",
			"name":                                   "recipe",
			"type":                                   "GENERATION",
			"environment":                            "pantry",
			"level":                                  "WARNING",
			"status_message":                         "slow",
			"start_time":                             micros(time.Second),
			"completion_start_time":                  micros(2 * time.Second),
			"end_time":                               micros(3 * time.Second),
			"release":                                "r4",
			"session_id":                             "monday",
			"bookmarked":                             "false",
			"prompt_id":                              "",
			"prompt_name":                            "baker",
			"prompt_version":                         "3",
			"model_id":                               modelID,
			"provided_model_name":                    "gpt-4o-mini",
			"input":                                  tool,
			"output":                                 call,
			"mapSort(provided_usage_details)":        "{'input':40,'output':2}",
			"mapSort(usage_details)":                 "{'input':40,'output':2,'total':42}",
			"mapSort(provided_cost_details)":         "{'input':0.5,'output':0.25}",
			"mapSort(cost_details)":                  "{'input':0.5,'output':0.25,'total':0.75}",
			"mapKeys(tool_definitions)":              "['weigh']",
			"tool_call_names":                        "['weigh']",
			"JSONExtractString(tool_calls[1], 'id')": "c1",
			"metadata_names":                         "['oven','oven']",
			"arrayStringConcat(metadata_values, ' then ')": `{"degrees":230} then trace's`,
			"ingestion_api_key":                            c.project.PublicKey,
			"ingestion_sdk_name":                           "kneader",
			"ingestion_sdk_version":                        "1.2.3",
			"event_bytes > length(input) + length(output)": "1",
			"is_deleted":                                   "0",
			"is_app_root":                                  "false",
			"concat(experiment_id, experiment_name, service_name, service_version, scope_name)": "",
			"concat(scope_version, telemetry_sdk_name, telemetry_sdk_language)":                 "",
		})
		const copied = `usage_pricing_tier_id, usage_pricing_tier_name,
			toUnixTimestamp(created_at), toUnixTimestamp64Milli(event_ts)`
		c.wantRows("SELECT "+copied+" FROM events_full WHERE $mine AND span_id = 'ask'",
			c.sql("SELECT "+copied+" FROM observations FINAL WHERE $mine AND id = 'ask'")...)
	})
}

func TestTraceFieldsThatComeLate(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		want := func(rows ...string) {
			t.Helper()
			c.settle(t)
			for _, table := range eventTables {
				c.wantRows("SELECT span_id, trace_name, user_id, tags FROM "+table+" WHERE $mine", rows...)
			}
		}
		c.sendEvents(event("span-create", 0, obj{"id": "s", "traceId": "t"}))
		want("s|||[]")
		c.sendEvents(event("trace-create", 0, obj{"id": "t", "name": "walk", "userId": "guest"}))
		want("t-t|walk|guest|[]", "s|walk|guest|[]")
		c.sendEvents(event("trace-create", 3*week, obj{"id": "t", "userId": "ada", "tags": []string{"signed-in"}}))
		want("t-t|walk|ada|['signed-in']", "s|walk|ada|['signed-in']")
	})
}

func TestPropagationWithoutTheStagingRow(t *testing.T) {
	onOwnUp(t, nil, func(t *testing.T, c *tenant) {
		c.sendEvents(
			event("trace-create", 0, obj{"id": "t", "name": "walk", "input": "map"}),
			event("generation-create", 0, obj{
				"id": "s", "traceId": "t", "input": "where to?", "costDetails": obj{"total": 0.5},
			}),
		)
		c.settle(t)
		c.sql("TRUNCATE TABLE tracefold_staging")
		c.sendEvents(event("trace-create", time.Second, obj{"id": "t", "userId": "ada"}))
		c.settle(t)
		for _, table := range eventTables {
			c.wantRows("SELECT span_id, user_id, input, total_cost, ingestion_api_key FROM "+table+" WHERE $mine",
				"t-t|ada|map|0|"+c.project.PublicKey, "s|ada|where to?|0.5|"+c.project.PublicKey)
		}
	})
}

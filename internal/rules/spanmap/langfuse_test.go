package spanmap

import "testing"

func TestLangfuse(t *testing.T) {
	const python, labelled = `{"telemetry.sdk.language":"python"}`,
		`{"langfuse.observation.type":"span","langfuse.observation.prompt.name":"p"}`
	check(t,
		sample{
			scope: "langfuse-sdk", scopeVersion: "3.3.5", resource: python, attributes: labelled,
			want: columns{"type": "GENERATION", "prompt_name": "p"},
		},
		sample{scope: "langfuse-sdk", resource: python, attributes: labelled, want: columns{"type": "GENERATION"}},
		sample{
			scope: "langfuse-sdk", scopeVersion: "3.10.0", resource: python, attributes: labelled,
			want: columns{"type": "SPAN", "prompt_name": ""},
		},
		sample{
			failed:     true,
			attributes: `{"langfuse.observation.level":" Warn\n","langfuse.observation.status_message":"slow"}`,
			want:       columns{"level": "WARNING", "status_message": "slow"},
		},
		sample{failed: true, attributes: `{"langfuse.observation.level":"loud"}`, want: columns{"level": "ERROR"}},
		sample{
			attributes: `{"langfuse.public":"True","langfuse.internal.is_app_root":true}`,
			want:       columns{"public": "true", "is_app_root": "true"},
		},
		sample{attributes: `{"langfuse.trace.public":false,"langfuse.public":true}`, want: columns{"public": "false"}},
		sample{attributes: `{"model":"m","langfuse.prompt.version":"12th"}`, want: columns{"prompt_version": "12"}},
		sample{
			attributes: `{"model":"m","langfuse.prompt.version":65536}`,
			want:       columns{"prompt_version": "NULL", "adjusted": "number_dropped"},
		},
		sample{attributes: `{"langfuse.observation.model.parameters":"{\"n\":2,\"stream\":true,\"stop\":[\"x\"]}",` +
			`"gen_ai.request.seed":1}`,
			want: columns{"model_parameters": `{"n":2,"stream":"true","stop":"[\"x\"]"}`}},
		sample{
			attributes: `{"langfuse.observation.usage_details":"{\"prompt_tokens\":4,\"completion_tokens\":1}"}`,
			want:       columns{"provided_usage_details": "input=4 output=1 total=5"},
		},
		sample{
			attributes: `{"langfuse.observation.usage_details":{"images":2}}`,
			want:       columns{"provided_usage_details": "images=2"},
		},
		sample{
			attributes: `{"langfuse.observation.usage_details":"[1]","gen_ai.usage.total":9}`,
			want:       columns{"provided_usage_details": ""},
		},
		sample{
			attributes: `{"langfuse.observation.usage_details":"{","gen_ai.usage.total":9}`,
			want:       columns{"provided_usage_details": "total=9"},
		},
		sample{attributes: `{"langfuse.observation.cost_details":"{\"input\":\"1e-9\",\"refund\":-1e-12,` +
			`\"note\":\"free\",\"total\":1e9}"}`,
			want: columns{
				"provided_cost_details": "input=1000 refund=-1 total=999999999999000000",
				"adjusted":              "cost_dropped cost_clamped",
			}},
	)
}

func TestTags(t *testing.T) {
	for sent, want := range map[string]string{
		`["b","a",1,"b",[2,3]]`: "b|a|1|b|2,3", `"[\"x,y\",true]"`: "x,y|true", `" x , y,"`: "x|y|", `" one "`: " one ",
		`7`: "", `[]`: "",
	} {
		check(t, sample{attributes: `{"langfuse.trace.tags":` + sent + `}`, want: columns{"tags": want}})
	}
}

func TestCompletionStart(t *testing.T) {
	for sent, want := range map[string]string{
		`"2026-02-03T05:05:06.123456+01:00"`: "2026-02-03T04:05:06.123Z",
		`"\"2026-02-03T04:05:06Z\""`:         "2026-02-03T04:05:06Z",
		`"2026-02-03 04:05:06"`:              "2026-02-03T04:05:06Z",
		`"2026-02-03"`:                       "2026-02-03T00:00:00Z",
		`1500`:                               "1970-01-01T00:00:01.5Z",
		`1e300`:                              "2105-12-31T23:59:59.999Z",
		`"03/02/2026"`:                       "NULL",
	} {
		check(t,
			sample{
				attributes: `{"langfuse.observation.completion_start_time":` + sent + `}`,
				want:       columns{"completion_start_time": want},
			})
	}
}

func TestExperiment(t *testing.T) {
	check(t, sample{
		attributes: `{"langfuse.experiment.id":7,"langfuse.experiment.name":"n","langfuse.experiment.description":"d",
			"langfuse.experiment.dataset.id":"set",
			"langfuse.experiment.item.id":"i","langfuse.experiment.item.root_observation_id":"r",
			"langfuse.experiment.item.expected_output":0,
			"langfuse.experiment.item.version":"2026-01-01T00:00:00Z","langfuse.experiment.metadata.a":"key",
			"langfuse.experiment.metadata":"{\"a\":1,\"b\":{\"c\":2}}","langfuse.experiment.item.metadata.hard":true}`,
		want: columns{
			"experiment_id": "7", "experiment_name": "n", "experiment_description": "d", "experiment_dataset_id": "set",
			"experiment_item_id": "i", "experiment_item_root_span_id": "r", "experiment_item_expected_output": "0",
			"experiment_item_version":        "2026-01-01T00:00:00Z",
			"experiment_metadata_names":      "a|b.c",
			"experiment_metadata_values":     "key|2",
			"experiment_item_metadata_names": "hard", "experiment_item_metadata_values": "true",
		},
	}, sample{
		attributes: `{"langfuse.experiment.item.version":3}`,
		want:       columns{"experiment_item_version": "NULL", "adjusted": "time_dropped"},
	})
}

//go:build !quick

package e2e

import (
	"strings"
	"testing"

	"github.com/tracefold/tracefold/testenv"
)

func TestLangfuseSDKs(t *testing.T) {
	t.Parallel()
	// An SDK cannot tell the two installations apart, so the SDKs take turns.
	installations := []func() *installation{sharedUp, sharedServe}
	for i, name := range testenv.Clients {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := installations[i%len(installations)]().tenant(t)
			id := testenv.RunClient(t, name, c.sdkEnv())
			c.settle(t)
			for _, table := range eventTables {
				checkScenario(c, name, table, id)
			}
			scores := []string{"helpful|0.9|NUMERIC|API|" + id}
			if name == "js-v3" {
				scores = append(scores, "thumbs-up|1|NUMERIC|API|"+id)
			}
			c.wantRows("SELECT name, value, data_type, source, trace_id FROM scores FINAL WHERE $mine", scores...)
		})
	}
}

func TestLangfuseSDKsProvision(t *testing.T) {
	t.Parallel()
	for name, shared := range map[string]func() *installation{"python": sharedServe, "js": sharedUp} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			admin := shared().newOrganization(t)
			id := testenv.RunProgram(t, name, "provision", admin.sdkEnv())
			admin.awaitAudit(`action="delete a project"`, "project="+id, "outcome=done")
		})
	}
}

// checkScenario compares a table with what the programs in clients/ send.
func checkScenario(c *tenant, client, table, id string) {
	c.t.Helper()
	source := "otel"
	sdk := "javascript"
	tree := []string{"handle-order|SPAN|", "draft-reply|GENERATION|handle-order", "look-up-stock|SPAN|handle-order"}
	if strings.HasPrefix(client, "python") {
		sdk = "python"
	}
	if client == "python-v2" || client == "js-v3" {
		source = "ingestion-api-dual-write"
		tree = append(tree[1:], "checkout|SPAN|", "handle-order|SPAN|checkout")
		c.wantRows("SELECT id, name, user_id, session_id, tags FROM traces FINAL WHERE $mine",
			id+"|checkout|user-7|session-7|['beta','web']")
		c.wantRows("SELECT name, total_cost FROM observations FINAL WHERE $mine",
			`handle-order|\N`, "draft-reply|0.000036", `look-up-stock|\N`)
	}
	if client == "js-v3" {
		sdk = "langfuse-js"
	}
	spans := "(SELECT * FROM " + table + " WHERE $mine)"
	c.wantRows(`SELECT c.name, c.type, p.name
		FROM `+spans+" AS c LEFT JOIN "+spans+" AS p ON c.parent_span_id = p.span_id", tree...)
	c.wantRows(`SELECT DISTINCT trace_id, trace_name, user_id, session_id, arraySort(tags), environment, level, source,
			ingestion_api_key, ingestion_sdk_name, startsWith(span_id, 't-') OR end_time >= start_time,
				abs(now() - toDateTime(start_time)) < 600
		FROM `+spans,
		id+"|checkout|user-7|session-7|['beta','web']|default|DEFAULT|"+source+"|"+c.project.PublicKey+"|"+sdk+"|1|1")
	c.awaitRow(table+" WHERE $mine AND name = 'draft-reply'", columns{
		"provided_model_name":                                "gpt-4o-mini",
		"JSONExtractString(input, 1, 'role')":                "user",
		"JSONExtractString(input, 1, 'content')":             "Where is my order?",
		"output":                                             "Votre café est déjà en route 🚚",
		"metadata_values[indexOf(metadata_names, 'region')]": "eu",
		"provided_usage_details['input']":                    "120",
		"mapSort(usage_details)":                             "{'input':120,'output':30,'total':150}",
		"mapSort(cost_details)":                              "{'input':0.000018,'output':0.000018,'total':0.000036}",
		"total_cost":                                         "0.000036",
		"usage_pricing_tier_name":                            "Standard",
	})
}

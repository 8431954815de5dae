//go:build !quick

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/tracefold/tracefold/internal/embedded/datadir"
	"github.com/tracefold/tracefold/testenv"
)

// These tests read the feed of `up` as other services do: through --kafka-listen, with Confluent's Python client.

func TestTheDocsBillingConsumerHasTheTablesCosts(t *testing.T) {
	onOwnUp(t, []string{"--feed", "json", "--kafka-listen", "127.0.0.1:0"}, func(t *testing.T, c *tenant) {
		ledger := filepath.Join(t.TempDir(), "billing.db")
		follow := func() *testenv.Process {
			command := testenv.Billing(t, "follow", ledger, c.embedded.Dir.ConnectionFile())
			return testenv.StartProcess(t, "billing", command)
		}
		call := func(trace, tokens int, parent string) span {
			return span{trace: traceID(trace), id: spanID(2), parent: parent, name: "call", attributes: obj{
				"gen_ai.request.model": "cellar-1", "gen_ai.usage.input_tokens": tokens,
			}}
		}
		consumer := follow()
		model := c.setPrice("cellar", "", 0.001)
		c.sendSpans(call(1, 100, spanID(1)))
		c.sendEvents(
			event("trace-create", 0, obj{"id": "batch", "userId": "bob"}),
			event("generation-create", 0, obj{
				"id": "call", "traceId": "batch", "startTime": iso(0),
				"model": "cellar-1", "usageDetails": obj{"input": 200},
			}),
		)
		c.awaitBill(ledger, "=0.100000000000", "bob=0.200000000000")

		// The root names the customer late, and all that follows happens while the consumer is down.
		consumer.Kill()
		c.sendSpans(span{trace: traceID(1), id: spanID(1), name: "root", attributes: obj{"user.id": "ann"}})
		c.settle(t)
		c.setPrice("cellar", model, 0.003)
		c.Run(t, "reprice", "--model", "cellar", "--from", iso(-time.Hour), "--to", iso(time.Hour))
		follow()
		c.awaitBill(ledger, "ann=0.300000000000", "bob=0.600000000000")

		// The running consumer finds `up` again, at the same address and with the same password.
		before := c.connection()
		noError(t, c.embedded.Node.Stop())
		c.embedded.Node.Start()
		after := c.connection()
		if after.KafkaAddress != before.KafkaAddress || after.KafkaPassword != before.KafkaPassword {
			t.Errorf("the password or the address %s has changed", before.KafkaAddress)
		}
		c.do(http.MethodDelete, "/api/public/traces/batch", nil).expect(http.StatusOK)
		c.awaitBill(ledger, "ann=0.300000000000")
		c.wantRows("SELECT user_id, sum(total_cost) FROM events_core FINAL WHERE $mine GROUP BY user_id", "ann|0.3")
		if strings.Contains(c.embedded.Node.Log(), before.KafkaPassword) {
			t.Error("the log has the password")
		}
	})
}

func (c *tenant) connection() datadir.Connection {
	c.t.Helper()
	_, connection, err := c.embedded.Dir.Running()
	noError(c.t, err)
	return connection
}

// awaitBill waits until the consumer's report has just these lines, each given as "customer=cost".
func (c *tenant) awaitBill(ledger string, want ...string) {
	c.t.Helper()
	testenv.Eventually(c.t, patience, func() error {
		report, err := testenv.Billing(c.t, "report", ledger).CombinedOutput()
		var got []string
		for line := range bytes.Lines(report) {
			var charge struct{ Project, Customer, Cost string }
			if json.Unmarshal(line, &charge) == nil && charge.Project == c.project.ID {
				got = append(got, charge.Customer+"="+charge.Cost)
			}
		}
		if err != nil || strings.Join(got, " ") != strings.Join(want, " ") {
			time.Sleep(time.Second / 2) // Each try starts Python.
			return fmt.Errorf("the report is %s, want %s: %w", report, want, err)
		}
		return nil
	})
}

func TestConfluentsDeserializerReadsTheAvroFeed(t *testing.T) {
	registry := srfake.New()
	t.Cleanup(registry.Close)
	flags := []string{
		"--feed", "avro", "--feed-registry-url", registry.URL(), "--feed-fields", "metadata",
		"--kafka-listen", "127.0.0.1:0",
	}
	onOwnUp(t, flags, func(t *testing.T, c *tenant) {
		follow := func(topic string) *testenv.Process {
			command := testenv.AvroReader(t, c.connection(), registry.URL(), "tracefold.feed."+topic)
			return testenv.StartProcess(t, topic, command)
		}
		spans, scores := follow("spans"), follow("scores")
		c.sendSpans(span{trace: traceID(1), id: spanID(1), name: "café", attributes: obj{
			"gen_ai.request.model":               "cellar-1",
			"langfuse.observation.cost_details":  `{"total": 0.000000000007}`,
			"langfuse.observation.input":         "private",
			"langfuse.observation.metadata.plan": "gold",
		}})
		c.sendEvents(event("score-create", 0, obj{"id": "s", "traceId": traceID(1), "name": "stars", "value": 4.5}))
		key := func(id string) string {
			return fmt.Sprintf(`"key": {"project_id": %q, "trace_id": %q, "id": %q}`, c.project.ID, traceID(1), id)
		}
		awaitPrinted(t, spans, key(spanID(1)), `"name": "caf\u00e9"`, `"total_cost": "0.000000000007"`, `"input": null`,
			`"plan": "gold"`, `"start_time": "`+noon.Format(time.DateTime)+`+00:00"`)
		awaitPrinted(t, scores, key("s"), `"name": "stars"`, `"value": 4.5`)

		c.do(http.MethodDelete, "/api/public/traces/"+traceID(1), nil).expect(http.StatusOK)
		awaitPrinted(t, spans, key(spanID(1))+`, "value": null`)
		awaitPrinted(t, scores, key("s")+`, "value": null`)
	})
}

func awaitPrinted(t *testing.T, process *testenv.Process, phrases ...string) {
	t.Helper()
	testenv.Eventually(t, patience, func() error {
		printed := process.Log()
		for _, phrase := range phrases {
			if !strings.Contains(printed, phrase) {
				return fmt.Errorf("%s is not in %s", phrase, printed)
			}
		}
		return nil
	})
}

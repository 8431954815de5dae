//go:build !quick

package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/testenv"
)

// sendBulk sends so many MiB, in a request each. Request n goes to the trace that trace gives for it.
func (c *tenant) sendBulk(mebibytes int, trace func(n int) string) {
	c.t.Helper()
	for n := range mebibytes {
		var spans []span
		for i := range 4 {
			spans = append(spans, span{
				trace: trace(n), id: spanID(10 + 4*n + i), parent: spanID(1), name: "bulk",
				attributes: obj{"langfuse.observation.input": strings.Repeat("x", 256<<10)},
			})
		}
		c.sendSpans(spans...)
	}
}

func TestLanesKeepBulkOutOfTheWay(t *testing.T) {
	onOwnUp(t, nil, func(t *testing.T, c *tenant) {
		aLoneTenantStaysInTheMainLane(t, c)
		aGiantTraceHoldsUpNoOtherKey(t, c)
		aFloodMovesAndComesBack(t, c)
	})
}

func aLoneTenantStaysInTheMainLane(t *testing.T, c *tenant) {
	t.Helper()
	release := c.stall()
	c.sendBulk(20, func(n int) string { return traceID(100 + n) })
	release()
	c.settle(t)
	if moved := c.pointersIn(kafka.Names.Overflow); len(moved) > 0 {
		t.Errorf("%d pointers of the only tenant took the overflow lane", len(moved))
	}
}

func aGiantTraceHoldsUpNoOtherKey(t *testing.T, c *tenant) {
	t.Helper()
	giant := traceID(1)
	neighbour := 1000
	// 12 is a multiple of the partitions of both kinds of installation.
	home := func(trace string) int32 { return kafka.Home(kafka.RecordKey(c.project.ID, trace), 12) }
	for home(traceID(neighbour)) != home(giant) {
		neighbour++
	}
	release := c.stall()
	c.sendBulk(32, func(int) string { return giant })
	c.sendSpans(span{trace: traceID(neighbour), id: spanID(1), name: "small"})
	release()
	c.settle(t)
	// Block numbers count inserts. Most of the giant was sent before the small trace and must be stored after it.
	c.wantRows(fmt.Sprintf(`SELECT count(),
			countIf(_block_number > (SELECT _block_number FROM events_full WHERE $mine AND name = 'small')) > 40
		FROM events_full WHERE $mine AND trace_id = '%s'`, giant), "128|1")
	notOfGiant := func(p avro.Pointer) bool { return p.EntityID != giant }
	if slices.ContainsFunc(c.pointersIn(kafka.Names.Overflow), notOfGiant) {
		t.Error("more than the giant trace was moved")
	}
}

func aFloodMovesAndComesBack(t *testing.T, quiet *tenant) {
	t.Helper()
	flood := quiet.tenant(t)
	release := quiet.stall()
	quiet.sendSpans(span{trace: traceID(2), id: spanID(1)})
	flood.sendBulk(20, traceID)
	if got := flood.laneOf(true) + " " + quiet.laneOf(true); got != "overflow main" {
		t.Errorf("the flood and the quiet tenant take the lanes %s", got)
	}
	flood.awaitListed("overflow flood")
	release()
	flood.awaitLane("main", "main")
	flood.settle(t)
	flood.wantRows("SELECT count() FROM events_full WHERE $mine AND name = 'bulk'", "80")
}

func TestSettingsAndThrottlingMoveATenant(t *testing.T) {
	t.Parallel()
	inst := deploy(t, sharedServers())
	batch := inst.Project
	otlp := inst.NewProject(t)
	throttled := inst.NewProject(t)
	proxy := testenv.S3Proxy(t, inst.deployment.S3)
	inst.Env = append(inst.Env, "LANGFUSE_SECONDARY_INGESTION_QUEUE_ENABLED_PROJECT_IDS=other, "+batch.ID,
		"LANGFUSE_SECONDARY_OTEL_INGESTION_QUEUE_ENABLED_PROJECT_IDS="+otlp.ID)
	inst.serve(t, "api", "--s3-endpoint", "http://"+proxy.Addr)
	inst.as(t, batch).awaitLane("overflow", "main")
	inst.as(t, otlp).awaitLane("main", "overflow")
	inst.Run(t, "tenants", "pin", batch.ID, "main")
	inst.as(t, batch).awaitLane("main", "main")

	c := inst.as(t, throttled)
	c.awaitLane("main", "main")
	proxy.Set(testenv.SlowDown)
	refused := c.postExport(export{spans: []span{{trace: traceID(1), id: spanID(1)}}}).
		expect(http.StatusServiceUnavailable)
	if refused.header.Get("Retry-After") == "" || bytes.Contains(refused.body, []byte(proxy.Addr)) {
		t.Errorf("the refusal is %v %q", refused.header, refused.body)
	}
	proxy.Set(testenv.NoFault)
	if got := c.laneOf(false) + " " + inst.as(t, otlp).laneOf(false); got != "overflow main" {
		t.Errorf("the throttled tenant and another take the lanes %s", got)
	}
	c.awaitListed("overflow throttled")
}

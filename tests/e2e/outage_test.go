//go:build !quick

package e2e

import (
	"fmt"
	"net/http"
	"strconv"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/tracefold/tracefold/testenv"
)

const stuckCheck = healthPath + "?failIfEventPropagationStuck=true"

// awaitHealth waits until a probe has the status and the oldest unpropagated event is at least that old.
func (c *tenant) awaitHealth(path string, status int, seconds float64) (report healthReport) {
	c.t.Helper()
	testenv.Eventually(c.t, patience, func() error {
		got := fetch(c.t, http.MethodGet, c.URL+path, nil)
		got.decode(&report)
		if got.status != status || report.Unpropagated == nil || *report.Unpropagated < seconds {
			return fmt.Errorf("%s answers %d: %s", path, got.status, got.body)
		}
		return nil
	})
	return report
}

func TestClickHouseOutage(t *testing.T) {
	t.Parallel()
	inst := deploy(t, withOwnClickHouse(t), "LANGFUSE_EVENT_PROPAGATION_STUCK_THRESHOLD_MINUTES=0.05")
	inst.serve(t, allRoles, brisk...)
	c := inst.as(t, inst.Project)
	database := inst.deployment.ClickHouse
	traffic := startLoad(c)
	traffic.awaitMore(10)
	awaitWork(t, inst.nodes[0], "processor")

	database.Kill()
	traffic.awaitMore(30)
	first := c.awaitHealth(healthPath, http.StatusOK, 3)
	later := c.awaitHealth(stuckCheck, http.StatusServiceUnavailable, *first.Unpropagated+1)
	if later.Status != "Event propagation stuck" || *later.Unstored <= 3 {
		t.Errorf("the report says %q, with an age of %v", later.Status, *later.Unstored)
	}
	fetch(t, http.MethodGet, c.URL+healthPath+"?failIfDatabaseUnavailable=true", nil).
		expect(http.StatusServiceUnavailable, "Database")
	c.awaitMetric(t, 3, "tracefold_stage_lag_seconds", `stage="processor"`)
	c.awaitMetric(t, 30, "tracefold_stage_lag_records", `stage="processor"`)
	c.awaitMetric(t, 1, "tracefold_stage_errors_total")
	c.via(inst.serve(t, "api")).sendEvents(event("trace-create", 0, obj{"id": "by a node that started meanwhile"}))
	if refused := c.metric(t, "tracefold_api_requests_total", `status="503"`, "ingestion"); refused > 0 {
		t.Errorf("%v requests were refused", refused)
	}

	database.Start()
	traffic.stopAndCheck()
	c.wantRows("SELECT count() FROM traces FINAL WHERE $mine AND id = 'by a node that started meanwhile'", "1")
	c.awaitHealth(stuckCheck, http.StatusOK, 0)
}

func TestHealthSeesThatOnlyPropagationIsStuck(t *testing.T) {
	t.Parallel()
	inst := deploy(t, sharedServers(), "LANGFUSE_EVENT_PROPAGATION_STUCK_THRESHOLD_MINUTES=0.02")
	inst.serve(t, "api,processor,writer", brisk...)
	c := inst.as(t, inst.Project)
	c.sendEvents(event("span-create", 0, obj{"id": "s", "traceId": "t"}))
	c.awaitRows("SELECT id FROM observations WHERE $mine", "s")
	c.awaitHealth(healthPath+"?failIfQueueConsumptionStuck=true", http.StatusOK, 2)
	c.awaitHealth(stuckCheck, http.StatusServiceUnavailable, 2)
	inst.serve(t, "propagation", brisk...)
	c.awaitHealth(stuckCheck, http.StatusOK, 0)
	c.wantRows("SELECT span_id FROM events_full WHERE $mine", "s")
}

// wantRetry fails unless an answer is a 503 and says when to try again.
func (a answer) wantRetry(phrases ...string) {
	a.t.Helper()
	a.expect(http.StatusServiceUnavailable, phrases...)
	if seconds, err := strconv.Atoi(a.header.Get("Retry-After")); err != nil || seconds < 1 {
		a.t.Errorf("Retry-After is %q", a.header.Get("Retry-After"))
	}
}

// wantUnavailable sends by every route, and each must ask for the request again.
func (c *tenant) wantUnavailable() {
	c.t.Helper()
	spans := export{spans: []span{{trace: traceID(9), id: spanID(9), name: "refused"}}}
	c.postExport(spans).wantRetry()
	c.do(http.MethodPost, ingestionPath, obj{"batch": []obj{event("trace-create", 0, obj{"name": "refused"})}}).
		wantRetry()
	c.do(http.MethodPost, scoresPath, obj{"traceId": "t", "name": "refused", "value": 1}).
		wantRetry()
	_, err := c.exportGRPC(spans)
	wantCode(c.t, err, codes.Unavailable)
}

// insist sends spans until they are accepted, as an SDK does.
func (c *tenant) insist(spans ...span) {
	c.t.Helper()
	testenv.Eventually(c.t, patience, func() error {
		if got := c.postExport(export{spans: spans}); got.status != http.StatusOK {
			got.wantRetry()
			return fmt.Errorf("status %d", got.status)
		}
		return nil
	})
}

func TestS3Outage(t *testing.T) {
	t.Parallel()
	c, s3 := behindS3Proxy(t)
	c.sendSpans(span{trace: traceID(1), id: spanID(1), name: "before"})
	s3.Refuse()
	c.wantUnavailable()
	s3.Resume()
	c.insist(span{trace: traceID(2), id: spanID(2), name: "after"})
	c.settle(t)
	c.wantRows("SELECT name FROM events_full WHERE $mine", "before", "after")
	c.wantDeadLetters(0)
}

// One test has all that needs a Kafka of its own, because three brokers are slow to start.
func TestThreeBrokersAndTheirOutage(t *testing.T) {
	t.Parallel()
	servers := sharedServers()
	// Neither a busy machine nor the freeze should make the brokers give each other up.
	servers.Kafka = testenv.Kafka(t, testenv.ThreeBrokers(),
		testenv.KafkaProperty("broker.session.timeout.ms", "120000"),
		testenv.KafkaProperty("broker.heartbeat.interval.ms", "2000"),
		testenv.KafkaProperty("controller.quorum.request.timeout.ms", "30000"),
		testenv.KafkaProperty("controller.quorum.fetch.timeout.ms", "10000"))
	inst := deploy(t, servers, "TRACEFOLD_PARTITIONS=1")
	inst.wantReplicas(t, 3, "2")
	inst.serve(t, allRoles, brisk...)
	c := inst.as(t, inst.Project)
	c.insist(span{trace: traceID(1), id: spanID(1), name: "before"})

	freeze := func() {
		for i := range servers.Kafka.Brokers {
			servers.Kafka.Node(i).Freeze()
		}
	}
	thaw := func() {
		for i := range servers.Kafka.Brokers {
			servers.Kafka.Node(i).Thaw()
		}
	}
	freeze()
	c.wantUnavailable()
	fetch(t, http.MethodGet, c.URL+healthPath, nil).expect(http.StatusOK, `"oldestUnstoredEventSeconds":null`)
	fetch(t, http.MethodGet, c.URL+stuckCheck, nil).expect(http.StatusServiceUnavailable, "Kafka")
	thaw()
	c.insist(span{trace: traceID(2), id: spanID(2), name: "after"})
	// A request that was not acknowledged may have been stored all the same.
	c.awaitRows("SELECT name FROM events_full WHERE $mine AND name != 'refused'", "before", "after")

	c.wantSDKsToOutlast(freeze, thaw)
}

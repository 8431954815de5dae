//go:build !quick

package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/ops/status"
	"github.com/tracefold/tracefold/internal/ops/tenants"
	"github.com/tracefold/tracefold/testenv"
)

// awaitListed waits until `tenants list` shows the tenant's lane and reason, written as "overflow flood".
func (c *tenant) awaitListed(want string) {
	c.t.Helper()
	testenv.Eventually(c.t, patience, func() error {
		all := printed[[]tenants.Active](c, "tenants", "list")
		own := all[slices.IndexFunc(all, func(a tenants.Active) bool { return a.ProjectID == c.project.ID })]
		if own.Lane+" "+own.Reason != want || own.EventsPerSecond <= 0 {
			return fmt.Errorf("the tenant is listed as %+v, want %q", own, want)
		}
		return nil
	})
}

// laneOf returns the topic that a new trace of the tenant takes.
func (c *tenant) laneOf(overOTLP bool) string {
	c.t.Helper()
	id := traceID(int(time.Now().UnixNano()))
	if overOTLP {
		c.sendSpans(span{trace: id, id: spanID(1)})
	} else {
		c.sendEvents(event("trace-create", 0, obj{"id": id}))
	}
	isProbe := func(p avro.Pointer) bool { return p.EntityID == id }
	if slices.ContainsFunc(c.pointersIn(kafka.Names.Pointers), isProbe) {
		return "main"
	}
	if slices.ContainsFunc(c.pointersIn(kafka.Names.Overflow), isProbe) {
		return "overflow"
	}
	return "held"
}

// awaitLane waits until both protocols take the lanes given.
func (c *tenant) awaitLane(batch, otlp string) {
	c.t.Helper()
	testenv.Eventually(c.t, patience, func() error {
		gotBatch := c.laneOf(false)
		gotOTLP := c.laneOf(true)
		if gotBatch != batch || gotOTLP != otlp {
			time.Sleep(500 * time.Millisecond)
			return fmt.Errorf("events take the lane %s and spans %s, want %s and %s", gotBatch, gotOTLP, batch, otlp)
		}
		return nil
	})
}

func TestAQuotaAnswers429(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		c.wantComplaint("above zero", "tenants", "quota", c.project.ID, "0")
		c.wantComplaint("above zero", "tenants", "quota", c.project.ID, "1,000")
		c.wantComplaint("no project", "tenants", "quota", "absent", "5")
		other := c.tenant(t)
		if got := printed[tenants.Tenant](c, "tenants", "quota", c.project.ID, "0.1"); got.Quota != 0.1 {
			t.Errorf("the settings are %+v", got)
		}
		accepted := 0
		postUntil := func(status int) (got answer) {
			t.Helper()
			testenv.Eventually(t, patience, func() error {
				got = c.postExport(export{spans: []span{{trace: traceID(1), id: spanID(accepted)}}})
				if got.status == http.StatusOK {
					accepted++
				}
				if got.status != status {
					return fmt.Errorf("status %d, want %d", got.status, status)
				}
				return nil
			})
			return got
		}
		refusals := []answer{
			postUntil(http.StatusTooManyRequests), c.do(http.MethodPost, ingestionPath, obj{"batch": []obj{}}),
		}
		for _, refused := range refusals {
			refused.expect(http.StatusTooManyRequests, "quota")
			seconds, err := strconv.Atoi(refused.header.Get("Retry-After"))
			if err != nil || seconds < 1 || seconds > 30 {
				t.Errorf("Retry-After is %q", refused.header.Get("Retry-After"))
			}
		}
		for n := range 3 {
			other.sendSpans(span{trace: traceID(1), id: spanID(n)})
		}
		c.Run(t, "tenants", "quota", c.project.ID, "none")
		postUntil(http.StatusOK)
		c.settle(t)
		c.wantRows("SELECT count() FROM events_full WHERE $mine", fmt.Sprint(accepted))
	})
}

func TestAPinChoosesTheLane(t *testing.T) {
	onBoth(t, func(t *testing.T, c *tenant) {
		c.wantComplaint("main or overflow", "tenants", "pin", c.project.ID, "fast")
		out, err := testenv.Command(t, c.Env, "tenants", "pin", c.project.ID, "Overflow").CombinedOutput()
		noError(t, err)
		wantPhrases(t, string(out), "pinned to overflow", "operator action", "pin tenant")
		c.awaitLane("overflow", "overflow")
		c.awaitListed("overflow pinned")
		c.Run(t, "tenants", "unpin", c.project.ID)
		c.awaitLane("main", "main")
		c.settle(t)
		sent := len(c.pointersIn(kafka.Names.Pointers)) + len(c.pointersIn(kafka.Names.Overflow))
		c.wantRows("SELECT count() FROM events_full WHERE $mine", fmt.Sprint(sent))
	})
}

func TestAPausedTenantLosesNothing(t *testing.T) {
	onOwnServe(t, nil, func(t *testing.T, c *tenant) {
		stays := c.tenant(t)
		free := c.tenant(t)
		sendAll := func(n int, name string) {
			for _, sender := range []*tenant{c, stays, free} {
				sender.sendSpans(span{trace: traceID(1), id: spanID(n), name: name})
				sender.sendEvents(event("trace-create", time.Duration(n)*time.Second, obj{
					"id": "order", "tags": []string{name},
				}))
			}
		}
		wantStored := func(c *tenant) {
			t.Helper()
			c.awaitRows("SELECT name FROM events_full WHERE $mine AND source = 'otel'", "queued", "paused", "restarted")
			c.awaitRows("SELECT arrayJoin(tags) FROM traces FINAL WHERE $mine", "queued", "paused", "restarted")
		}
		// The processor is caught in a batch of its own, so that what follows is still queued at the pause.
		release := c.stall()
		free.sendEvents(event("score-create", 0, obj{"traceId": "order", "name": "n", "value": 1}))
		c.awaitMetric(t, 1, "tracefold_stage_retrying", `stage="processor"`)
		sendAll(1, "queued")
		c.Run(t, "tenants", "pause", c.project.ID)
		c.Run(t, "tenants", "pause", stays.project.ID)
		release()
		sendAll(2, "paused")
		c.awaitListed("held paused")
		c.restart(t)
		sendAll(3, "restarted")

		// Every offset is committed, though the paused tenants share partitions with the other.
		c.settle(t)
		wantStored(free)
		c.wantRows("SELECT span_id FROM events_full WHERE $mine")
		c.wantComplaint("is paused", c.replayArgs("1h", "now")...)

		c.Run(t, "tenants", "resume", c.project.ID)
		wantStored(c)
		c.wantRaw("order", "queued", "paused", "restarted")
		c.settle(t)
		stays.wantRows("SELECT span_id FROM events_full WHERE $mine")
		c.Run(t, "tenants", "resume", stays.project.ID)
		wantStored(stays)
	})
}

func TestAThrottleAcceptsAllAndStoresItLater(t *testing.T) {
	onOwnUp(t, nil, func(t *testing.T, c *tenant) {
		c.wantComplaint("above zero", "tenants", "throttle", c.project.ID, "0")
		other := c.tenant(t)
		// At this rate the first pointer overdraws the throttle for longer than the test takes.
		if got := printed[tenants.Tenant](c, "tenants", "throttle", c.project.ID, "0.001"); got.Throttle != 0.001 {
			t.Errorf("the settings are %+v", got)
		}
		for n := range 5 {
			c.sendSpans(span{trace: traceID(1 + n), id: spanID(1)})
		}
		other.sendSpans(span{trace: traceID(1), id: spanID(1)})
		other.awaitRows("SELECT count() FROM events_full WHERE $mine", "1")
		c.awaitHeld(4)
		c.awaitListed("held throttled")
		c.awaitRows("SELECT count() FROM events_full WHERE $mine", "1")

		c.Run(t, "tenants", "throttle", c.project.ID, "none")
		c.awaitRows("SELECT count() FROM events_full WHERE $mine", "5")
		c.awaitHeld(0)
	})
}

func (c *tenant) awaitHeld(want int64) {
	c.t.Helper()
	testenv.Eventually(c.t, patience, func() error {
		if got := printed[status.Overview](c, "status").HeldRecords; got != want {
			return fmt.Errorf("%d records are held, want %d", got, want)
		}
		return nil
	})
}

func TestABlockedTableHoldsBackNoOtherAcrossARestart(t *testing.T) {
	onOwnUp(t, nil, func(t *testing.T, c *tenant) {
		send := func(n int) {
			c.sendEvents(event("score-create", 0, obj{"id": fmt.Sprint(n), "traceId": "t", "name": "n", "value": n}))
			c.sendSpans(span{trace: traceID(n), id: spanID(1)})
		}
		c.Run(t, "connectors", "stop", kafka.Writer(row.Scores))
		c.restart(t)
		send(1)
		send(2)
		c.awaitRows("SELECT count() FROM events_full WHERE $mine", "2")
		c.awaitHeld(2)
		c.wantRows("SELECT id FROM scores WHERE $mine")

		c.Run(t, "connectors", "resume", kafka.Writer(row.Scores))
		c.awaitRows("SELECT id FROM scores FINAL WHERE $mine", "1", "2")

		// After a restart an update needs its stored row. Its pointer must wait, and not go round and round.
		c.settle(t)
		c.restart(t)
		c.sql("RENAME TABLE scores TO scores_aside")
		passedOn := len(c.pointersIn(kafka.Names.Overflow))
		c.sendEvents(event("score-create", time.Second, obj{"id": "1", "traceId": "t", "name": "n", "value": 9}))
		c.awaitHeld(1)
		c.sendSpans(span{trace: traceID(3), id: spanID(1)})
		c.awaitRows("SELECT count() FROM events_full WHERE $mine", "3")
		c.sql("RENAME TABLE scores_aside TO scores")
		c.awaitRows("SELECT value FROM scores FINAL WHERE $mine", "9", "2")
		if released := len(c.pointersIn(kafka.Names.Overflow)) - passedOn; released != 1 {
			t.Errorf("the update was released %d times", released)
		}
	})
}

//go:build !quick

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestWhatIsTooLargeToRepeatStaysOnTheTrace(t *testing.T) {
	onBoth(t, func(_ *testing.T, c *tenant) {
		c.sendEvents(
			event("trace-create", 0, obj{
				"id":        "t",
				"userId":    strings.Repeat("u", 5000),
				"sessionId": "s",
				"metadata":  obj{"m": strings.Repeat("m", 70_000)},
			}),
			event("span-create", 0, obj{"id": "o", "traceId": "t"}),
		)
		c.awaitRows(`SELECT span_id, length(user_id), session_id, arrayMap(length, metadata_values)
			FROM events_full WHERE $mine`, "t-t|0|s|[70000]", "o|0|s|[]")
		c.wantRows("SELECT length(user_id) FROM traces FINAL WHERE $mine", "5000")
	})
}

func TestAPublicKeyAloneHasTighterLimits(t *testing.T) {
	onBoth(t, func(_ *testing.T, c *tenant) {
		visitor := c.authorized("Bearer " + c.project.PublicKey)
		ancient := obj{"name": "n", "value": 1, "traceId": "t", "timestamp": "1999-01-01T00:00:00Z"}
		visitor.do(http.MethodPost, scoresPath, ancient).expect(http.StatusBadRequest, "within 5 years")
		c.do(http.MethodPost, scoresPath, ancient).expect(http.StatusOK)
		long := obj{"name": "n", "value": 1, "traceId": "t", "comment": strings.Repeat("c", 1<<20)}
		visitor.do(http.MethodPost, scoresPath, long).expect(http.StatusRequestEntityTooLarge, "1048576")
		c.do(http.MethodPost, scoresPath, long).expect(http.StatusOK)
	})
}

func TestAProjectCannotFillTheCatalog(t *testing.T) {
	t.Parallel()
	inst := startUp(t)
	c := inst.as(t, inst.Project)
	create := func(i, size int) answer {
		return c.do(http.MethodPost, "/api/public/score-configs", obj{
			"name": fmt.Sprint("n", i), "dataType": "NUMERIC", "description": strings.Repeat("d", size),
		})
	}
	create(0, 70_000).expect(http.StatusRequestEntityTooLarge, "65536")
	for i := range 34 {
		create(i, 60_000).expect(http.StatusOK)
	}
	create(35, 65_000)
	create(36, 65_000).expect(http.StatusTooManyRequests, "an hour")
}

func TestARefusedTombstoneDoesNotStopPropagation(t *testing.T) {
	t.Parallel()
	inst := startUp(t, brisk...)
	c := inst.as(t, inst.Project)
	c.sql("ALTER TABLE events_full ADD CONSTRAINT named CHECK name != ''")
	c.sendEvents(event("span-update", time.Minute, obj{"id": "o", "name": "n"}))
	c.awaitRows("SELECT trace_id FROM events_full WHERE $mine", "o")
	c.sendEvents(event("span-create", 0, obj{"id": "o", "traceId": "t"}))
	for _, table := range eventTables {
		c.awaitRows("SELECT trace_id FROM "+table+" WHERE $mine", "t")
	}
}

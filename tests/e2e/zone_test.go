//go:build !quick

package e2e

import (
	"testing"
	"time"

	"github.com/tracefold/tracefold/propagation/backfill"
	"github.com/tracefold/tracefold/testenv"
)

// In Newfoundland's summer, July begins at 02:30 UTC. The times of this test are on one day in UTC, and in two of the
// server's days and months.
func TestAServerInAnotherTimeZone(t *testing.T) {
	t.Parallel()
	const june = "2025-07-01T02:29:59Z"
	const july = "2025-07-01T02:30:00Z"
	servers := sharedServers()
	servers.ClickHouse = testenv.ClickHouseIn(t, "America/St_Johns")
	inst := deploy(t, servers)
	inst.serve(t, allRoles, brisk...)
	c := inst.as(t, inst.Project)
	c.wantRows("SELECT timezone()", "America/St_Johns")

	send := func(at time.Duration, name, start string) {
		score := event("score-create", at, obj{"id": "s", "traceId": "t", "name": "quality", "value": 1})
		score["timestamp"] = start
		c.sendEvents(
			event("trace-create", at, obj{"id": "t", "name": name, "timestamp": start}),
			event("span-create", at, obj{"id": "o", "traceId": "t", "name": name, "startTime": start}),
			score)
		inst.settle(t)
	}
	send(time.Second, "first", july)
	// After a restart the stored rows have to be looked up.
	inst.restart(t)
	send(0, "earlier", june)
	inst.restart(t)
	c.sendEvents(event("trace-create", 2*time.Second, obj{"id": "t", "userId": "ada", "timestamp": june}))
	inst.settle(t)

	for _, table := range []string{"traces", "observations", "scores"} {
		c.wantRows("SELECT count() FROM "+table+" FINAL", "1")
	}
	c.wantRows("SELECT toYYYYMM(timestamp), name FROM traces FINAL", "202506|first")
	c.awaitRows("SELECT span_id, trace_name, user_id FROM events_full FINAL ORDER BY span_id",
		"o|first|ada", "t-t|first|ada")

	buckets := map[string]string{"hour": "2025-07-01T02:00:00Z", "day": "2025-07-01", "month": "2025-07-01"}
	for granularity, bucket := range buckets {
		c.metrics(obj{
			"timeDimension": obj{"granularity": granularity},
			"fromTimestamp": "2025-07-01T02:00:00Z", "toTimestamp": "2025-07-01T02:59:00Z",
		}).want(bucket, "data.*.time_dimension")
	}

	folder := t.TempDir()
	c.Run(t, "export", folder, "--project", c.project.ID, "--source", "both",
		"--from", "2025-07-01", "--to", "2025-07-02")
	files := collectFolder(t, folder, c.project.ID)
	files.want(t, "traces", "id, timestamp::TIMESTAMP", "t|2025-07-01 02:29:59")
	files.want(t, "observations", "id", "o")
	files.want(t, "observations_v2", "id", "o", "t-t")

	// The history crosses the end of a month in the server's zone.
	c.addHistory(10)
	if report := printed[backfill.Report](c, "backfill"); !report.Agree {
		t.Errorf("the backfill reports %+v", report)
	}
	c.wantRows("SELECT count(), uniq(user_id) FROM events_full FINAL WHERE project_id = 'old'", "40|10")
}

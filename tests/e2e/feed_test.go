//go:build !quick

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/testenv"
)

// feedReader keeps the highest version of each key, as a consumer must.
type feedReader struct {
	*tenant
	kept map[string]feedEntry
}

// feedEntry is a key with its version. Its name is nil after a tombstone.
type feedEntry struct {
	Project string `json:"project_id"`
	Trace   string `json:"trace_id"`
	ID      string
	Name    *string
	version int64
}

// read takes in all that the feed has now, and returns the rows that the reader then has.
func (r *feedReader) read() (rows []string) {
	for kind, topic := range map[string]func(kafka.Names) string{
		"span": kafka.Names.FeedSpans, "score": kafka.Names.FeedScores,
	} {
		for _, record := range r.records(r.t, topic) {
			var entry feedEntry
			noError(r.t, json.Unmarshal(record.Key, &entry))
			if record.Value != nil {
				noError(r.t, json.Unmarshal(record.Value, &entry))
			}
			entry.version, _ = strconv.ParseInt(string(record.Headers[0].Value), 10, 64)
			if key := kind + string(record.Key); entry.version > r.kept[key].version {
				r.kept[key] = entry
			}
		}
	}
	for _, entry := range r.kept {
		if entry.Name != nil {
			rows = append(rows, entry.Project+"/"+entry.Trace+"/"+entry.ID+"/"+*entry.Name)
		}
	}
	slices.Sort(rows)
	return rows
}

// want waits until the tables have rows of exactly these names, and the reader has exactly those rows.
func (r *feedReader) want(names ...string) {
	r.t.Helper()
	r.awaitTables(names...)
	testenv.Eventually(r.t, patience, func() error {
		return r.compareRows(`
			SELECT concat(project_id, '/', trace_id, '/', span_id, '/', name) FROM events_full FINAL
			UNION ALL SELECT concat(project_id, '/', ifNull(trace_id, ''), '/', id, '/', name) FROM scores FINAL`,
			r.read())
	})
}

func (r *feedReader) awaitTables(names ...string) {
	r.t.Helper()
	r.awaitRows("SELECT name FROM events_full FINAL UNION ALL SELECT name FROM scores FINAL", names...)
}

// The feed is switched on by one process, and followed by another that has no flag for it.
func TestTheFeedFollowsTheTables(t *testing.T) {
	t.Parallel()
	servers := sharedServers()
	database, operator := testenv.ClickHouseWithBackups(t)
	servers.ClickHouse = database
	inst := deploy(t, servers)
	stages := inst.serve(t, allRoles, brisk...)
	c := inst.as(t, inst.Project)
	other := inst.tenant(t)
	reader := &feedReader{tenant: c, kept: map[string]feedEntry{}}
	operated := testenv.OpenClickHouse(t, operator)
	exec := func(statement string) { noError(t, operated.Exec(t.Context(), statement)) }

	c.sendSpans(span{trace: traceID(1), id: spanID(1), name: "history"})
	reader.awaitTables("history")
	c.wantComplaint("the feed is off", "feed", "resend")
	inst.serve(t, "feed", "--feed", "JSON")
	wantPhrases(t, inst.Run(t, "feed", "resend", "--project", c.project.ID, "--from", "1h"), "Sent 1 row")
	reader.want("history")

	// Both protocols, and rows that then change their time, their trace and their name.
	c.sendSpans(span{trace: traceID(2), id: spanID(2), name: "otlp"},
		span{trace: traceID(3), id: spanID(3), name: "expired", start: -20 * 24 * time.Hour})
	c.sendEvents(
		event("span-update", time.Second, obj{"id": "o", "name": "observation"}),
		event("score-create", 0, obj{"id": "s", "sessionId": "chat", "name": "score", "value": 1}))
	other.sendSpans(span{trace: traceID(2), id: spanID(2), name: "other"})
	reader.want("history", "otlp", "expired", "observation", "score", "other")
	c.sendSpans(span{trace: traceID(2), id: spanID(2), name: "moved", start: time.Hour})
	c.sendEvents(
		event("span-create", 0, obj{"id": "o", "traceId": "t", "startTime": iso(0)}),
		event("score-create", time.Second, obj{"id": "s", "traceId": "t", "name": "renamed", "value": 2}))
	reader.want("history", "moved", "expired", "observation", "renamed", "other")

	// A row that no event brings back is lost with a restore.
	exec("BACKUP DATABASE tracefold TO File('feed')")
	exec(fmt.Sprintf(`INSERT INTO tracefold.traces (project_id, id, name, timestamp, event_ts)
		VALUES ('%s', 'old', 'backfilled', now() - 3600, now() - 3600)`, c.project.ID))
	inst.Run(t, "backfill")
	reader.want("history", "moved", "expired", "observation", "renamed", "other", "backfilled")
	noError(t, stages.Stop())
	exec("DROP DATABASE tracefold SYNC")
	exec("RESTORE DATABASE tracefold FROM File('feed')")
	inst.Run(t, "migrate")
	stages.Start()
	inst.awaitStatus(t, "GAP: ClickHouse has gone back in time")
	inst.Run(t, "recover")
	reader.want("history", "moved", "expired", "observation", "renamed", "other")

	// While the feed is off, a trace is deleted, and a span and a score move to another trace.
	c.sendSpans(span{trace: traceID(5), id: spanID(5), name: "deleted"})
	c.sendEvents(
		event("span-update", 0, obj{"id": "w", "name": "wanderer"}),
		event("score-create", 0, obj{"id": "l", "sessionId": "chat", "name": "leaver", "value": 1}))
	reader.want("history", "moved", "expired", "observation", "renamed", "other", "deleted", "wanderer", "leaver")
	inst.serve(t, "feed", "--feed", "off")
	c.do(http.MethodDelete, "/api/public/traces/"+traceID(5), nil).expect(http.StatusOK)
	c.sendEvents(
		event("span-update", time.Second, obj{"id": "w", "traceId": "t", "name": "arrived"}),
		event("score-create", time.Second, obj{"id": "l", "traceId": "t", "name": "left", "value": 2}))
	reader.awaitTables("history", "moved", "expired", "observation", "renamed", "other", "arrived", "left")
	inst.serve(t, "feed", "--feed", "json")
	inst.Run(t, "feed", "resend")
	reader.want("history", "moved", "expired", "observation", "renamed", "other", "arrived", "left")

	// Ingestion and deletions go on beside a stopped feed, and all that it has yet to publish is lost with Kafka.
	inst.stopStage(t, kafka.Feed)
	c.sendSpans(span{trace: traceID(4), id: spanID(4), name: "unpublished"})
	c.do(http.MethodDelete, "/api/public/traces/t", nil).expect(http.StatusOK)
	inst.Run(t, "projects", "delete", other.project.ID, "--yes")
	inst.Run(t, "projects", "retention", c.project.ID, "10")
	reader.awaitTables("history", "moved", "unpublished")
	inst.awaitStatus(t, "feed is stopped")
	names, client := inst.kafka(t)
	answers, err := kadm.NewClient(client).DeleteTopics(t.Context(), names.FeedTopics()...)
	noError(t, errors.Join(err, answers.Error()))
	inst.Run(t, "recover")
	inst.Run(t, "connectors", "resume", kafka.Feed)
	reader.want("history", "moved", "unpublished")
}

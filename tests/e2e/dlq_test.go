//go:build !quick

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/deadletter"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

// openLetters waits for the pipeline, and lists the dead letters.
func (c *tenant) openLetters(filter ...string) []deadletter.Entry {
	c.t.Helper()
	c.settle(c.t)
	return printed[[]deadletter.Entry](c, append([]string{"dlq", "list"}, filter...)...)
}

func (c *tenant) wantOpenLetters(count int, filter ...string) []deadletter.Entry {
	c.t.Helper()
	letters := c.openLetters(filter...)
	if len(letters) != count {
		c.t.Fatalf("there are %d open letters, want %d: %+v", len(letters), count, letters)
	}
	return letters
}

// refuseRows has ClickHouse refuse the rows of tables that fail a check.
func (c *tenant) refuseRows(check string, tables ...string) (mend func()) {
	for _, table := range tables {
		c.sql("ALTER TABLE " + table + " ADD CONSTRAINT picky CHECK " + check)
	}
	return func() {
		for _, table := range tables {
			c.sql("ALTER TABLE " + table + " DROP CONSTRAINT picky")
		}
	}
}

func TestTheDeadLetterQueue(t *testing.T) {
	onOwnUp(t, nil, func(t *testing.T, c *tenant) {
		lettersAreListedAndResolved(t, c)
		for _, cold := range []bool{false, true} {
			refusedRowsAreStoredWhole(t, c, cold)
		}
	})
}

func lettersAreListedAndResolved(t *testing.T, c *tenant) {
	t.Helper()
	other := c.tenant(t)
	_, client := c.kafka(t)
	counter := deadletter.NewCounter(c.cluster(t), client)
	wantCount := func(want int) {
		t.Helper()
		counts, err := counter.Count(t.Context())
		if noError(t, err); counts[kafka.Writer(row.Scores)] != want {
			t.Errorf("the counts are %v, want %d of scores", counts, want)
		}
	}
	mend := c.refuseRows("name != 'bad'", row.Scores)
	for _, sender := range []*tenant{c, other} {
		sender.sendEvents(event("score-create", 0, obj{
			"id": "s\x1b[2J", "traceId": "t", "name": "bad", "value": 1, "comment": "keep me",
		}))
		c.settle(t)
	}
	// A stage that crashes before its commit writes its letter twice.
	c.produce(c.cluster(t).DeadLetters(), nil, c.records(t, kafka.Names.DeadLetters)[0].Value)
	c.produce(c.cluster(t).Pointers(), nil, []byte("a stray line"))
	c.wantOpenLetters(3)
	wantCount(2)
	stray := fmt.Sprint(c.wantOpenLetters(1, "--stage", "processor")[0].ID)
	first := c.wantOpenLetters(1, "--project", c.project.ID)[0]
	c.deleteRawEvents()
	shown := c.Run(t, "dlq", "show", fmt.Sprint(first.ID))
	wantPhrases(t, shown, "writer-scores", "469", "keep me", c.project.ID)
	if first.Events != 1 || strings.Contains(shown+c.Run(t, "dlq"), "\x1b") {
		t.Errorf("the letter is %+v, shown as %q", first, shown)
	}

	c.wantComplaint("--all", "dlq", "discard")
	c.wantComplaint("--stage must be", "dlq", "discard", "--stage", "writer")
	c.wantComplaint("no open dead letter with the id 99", "dlq", "discard", stray, "99")
	c.wantComplaint("can only be discarded", "dlq", "replay", stray)
	c.Run(t, "dlq", "replay", fmt.Sprint(first.ID))
	if again := c.wantOpenLetters(1, "--project", c.project.ID)[0]; again.ID <= first.ID {
		t.Errorf("a letter that failed again has the id %d after %d", again.ID, first.ID)
	}
	c.wantComplaint("no open dead letter", "dlq", "show", fmt.Sprint(first.ID))
	wantCount(2)

	mend()
	c.Run(t, "dlq", "discard", "--project", other.project.ID)
	c.Run(t, "dlq", "replay", "--stage", "writer-scores")
	c.Run(t, "dlq", "discard", "--all")
	c.wantOpenLetters(0)
	wantCount(0)
	c.wantRows("SELECT comment FROM scores FINAL WHERE $mine", "keep me")
	other.wantRows("SELECT id FROM scores WHERE $mine")
	if left := c.records(t, kafka.Names.DeadLetters); len(left) != 1 || len(left[0].Value) > 0 {
		t.Errorf("the topic keeps %d records, want one resolution", len(left))
	}
	objects, prefix := c.objects(t)
	for key, err := range objects.List(t.Context(), raw.Store{Prefix: prefix}.Folder(raw.Dead)) {
		t.Errorf("the copy %s is left: %v", key, err)
	}

	// A letter whose events were missing stays until they are back.
	lost := avro.Pointer{
		ProjectID: c.project.ID, Kind: avro.KindTrace, EntityID: "lost", Events: 1, Arrival: row.TimeOf(time.Now()),
	}
	object := raw.Object{Key: raw.Store{Prefix: prefix}.NewKey(raw.Events, c.project.ID, time.Now())}
	object.Add(&lost, fmt.Appendf(nil,
		`[{"id": "e", "type": "trace-create", "timestamp": %q, "body": {"id": "lost", "name": "found"}}]`, iso(0)))
	c.produce(c.cluster(t).Pointers(), kafka.RecordKey(c.project.ID, "lost"), avro.Pointers.Append(nil, &lost))
	c.wantOpenLetters(1)
	c.wantComplaint("restore it", "dlq", "replay", "--all")
	noError(t, objects.Put(t.Context(), object.Key, object.Data))
	c.Run(t, "dlq", "replay", "--all")
	c.wantOpenLetters(0)
	c.wantRows("SELECT name FROM traces WHERE $mine", "found")
}

// refusedRowsAreStoredWhole sends the same requests as several tenants. ClickHouse refuses some of the rows of all
// but the first, each at another point of their way, and in the end all must have the same rows.
func refusedRowsAreStoredWhole(t *testing.T, c *tenant, cold bool) {
	t.Helper()
	control := c.tenant(t)
	victims := map[string]*tenant{}
	checks := map[string][]string{}
	all := []*tenant{control}
	for name, tables := range map[string][]string{
		"by the writers": {row.Traces, row.Observations, row.Scores, row.EventsFull},
		"in staging":     {row.Staging},
		"in events_full": {row.EventsFull},
		"in events_core": {"events_core"},
		"as summaries":   {row.Summaries},
	} {
		victims[name] = c.tenant(t)
		all = append(all, victims[name])
		for _, table := range tables {
			checks[table] = append(checks[table], "project_id != '"+victims[name].project.ID+"'")
		}
	}
	send := func(events []obj, spans ...span) {
		for _, sender := range all {
			sender.sendEvents(events...)
			sender.sendSpans(spans...)
		}
		if c.settle(t); cold {
			c.restart(t)
		}
	}
	ids := []string{"quiet", "updated"}
	var created, refused, later []obj
	var createdSpans, refusedSpans []span
	for n, id := range ids {
		created = append(created,
			event("trace-create", 0, obj{"id": id, "name": "first", "timestamp": iso(0)}),
			event("span-create", 0, obj{"id": id + "-still", "traceId": id, "startTime": iso(0)}),
			event("generation-create", 0, obj{
				"id": id + "-moves", "traceId": id, "startTime": iso(0), "input": "question",
			}),
			event("score-create", 0, obj{"id": id, "traceId": id, "name": "taste", "value": 1}))
		refused = append(refused,
			event("trace-create", time.Second, obj{"id": id, "userId": "ada", "metadata": obj{"a": 1}}),
			event("generation-update", time.Second, obj{
				"id": id + "-moves", "startTime": iso(-24 * time.Hour), "output": "answer",
			}),
			event("span-create", time.Second, obj{
				"id": id + "-new", "traceId": id, "startTime": iso(0), "input": "new",
			}),
			event("score-create", time.Second, obj{
				"id": id, "traceId": id, "name": "smell", "value": 2, "comment": "why",
			}))
		createdSpans = append(createdSpans,
			span{trace: traceID(n), id: spanID(2), parent: spanID(1), name: "still"},
			span{trace: traceID(n), id: spanID(3), parent: spanID(1), name: "moves"})
		refusedSpans = append(refusedSpans,
			span{trace: traceID(n), id: spanID(1), name: "root", attributes: obj{"user.id": "bo"}},
			span{trace: traceID(n), id: spanID(3), parent: spanID(1), name: "moved", start: time.Hour})
	}
	later = append(later,
		event("trace-create", time.Minute, obj{"id": "updated", "metadata": obj{"b": 2}}),
		event("generation-update", time.Minute, obj{"id": "updated-moves", "level": "WARNING"}),
		event("span-update", time.Minute, obj{"id": "updated-new", "output": "late"}),
		event("score-create", time.Minute, obj{"id": "updated", "traceId": "updated", "name": "smell", "value": 3}))

	send(created, createdSpans...)
	var mends []func()
	for table, conditions := range checks {
		check := strings.Join(conditions, " AND ")
		if slices.Contains(eventTables, table) {
			check += " OR is_deleted = 1"
		}
		mends = append(mends, c.refuseRows(check, table))
	}
	send(refused, refusedSpans...)
	for name, victim := range victims {
		if len(printed[[]deadletter.Entry](c, "dlq", "list", "--project", victim.project.ID)) == 0 {
			t.Errorf("rows that were refused %s left no letter", name)
		}
	}
	for _, mend := range mends {
		mend()
	}
	send(later, span{trace: traceID(1), id: spanID(4), parent: spanID(1), name: "late"})
	c.deleteRawEvents()
	c.Run(t, "dlq", "replay", "--all")
	c.wantOpenLetters(0)
	const differing = "project_id, created_at, updated_at, event_ts, blob_storage_file_path, ingestion_api_key"
	for query, want := range control.snapshot(differing) {
		for name, victim := range victims {
			if err := victim.compareRows(query, want); err != nil {
				t.Errorf("refused %s, cold %v: %v", name, cold, err)
			}
		}
	}
}

//go:build !quick

package purge

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/pipeline/media"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/rules/entity"
	"github.com/tracefold/tracefold/internal/rules/spanlogs"
)

// allTraces lists the traces that any of three tables shows.
const allTraces = `SELECT DISTINCT id FROM (SELECT id FROM traces UNION ALL SELECT trace_id FROM events_full
	UNION ALL SELECT trace_id FROM events_core) ORDER BY id`

func TestErasureLeavesNothingInPartsOrInTheJournal(t *testing.T) {
	f := newFixture(t)
	f.eraseAtOnce()
	odd := []string{strings.Repeat("'", 700), `\'); DROP TABLE traces; --`, "nul\x00tab\t{p0:String}", "\xff\xfe"}
	traces := []trace{
		{project: "p", id: "stays", user: "bob", session: "shared"},
		{project: "p", id: "a1", user: "ann@example.com", session: "own"},
		{project: "p", id: "a2", user: "ann@example.com", session: "shared"},
		{project: "other", id: "other", user: "ann@example.com", session: "own"},
	}
	for _, id := range odd {
		traces = append(traces, trace{project: "p", id: id})
	}
	f.insertTraces(traces...)
	f.insertScore(row.Score{ID: "of-trace", TraceID: new("a1")})
	f.insertScore(row.Score{ID: "of-own", SessionID: new("own")})
	f.insertScore(row.Score{ID: "of-shared", SessionID: new("shared")})
	f.check(clickhouse.Insert(t.Context(), f.admin, row.Summaries, []*row.Summary{{
		Key:       entity.Key{ProjectID: "p", Kind: avro.KindSpans, ID: "a1"}.Hash(),
		ProjectID: "p", Kind: avro.KindSpans, ID: "a1",
	}}))
	f.check(f.Sync(t.Context()))
	user := must(f.DeleteUsers(t.Context(), "p", "ann@example.com"))
	oddOnes := must(f.DeleteTraces(t.Context(), "p", append(odd, "never-sent")...))
	f.start()

	status := f.awaitState("p", user, deletion.StateErased)
	wantMatched := deletion.Matched{Traces: 2, Scores: 2, Sessions: 1, SharedSessions: 1}
	if status.Matched != wantMatched || status.RowsRemoved != 9 {
		t.Errorf("the user's deletion reports %+v", status)
	}
	if status := f.awaitState("p", oddOnes, deletion.StateErased); status.Matched.Traces != len(odd) {
		t.Errorf("the odd ids have matched %+v", status.Matched)
	}
	f.want(allTraces+showHidden, "other stays")
	f.want("SELECT id FROM scores"+showHidden, "of-shared")
	f.want("SELECT count() FROM tracefold_summaries"+showHidden, "0")
	f.want("SELECT count() FROM system.parts WHERE database = currentDatabase() AND table = 'events_full' "+
		"AND NOT active AND NOT startsWith(name, 'patch')", "0")
	f.want("SELECT countIf(NOT is_done OR command LIKE '%DROP%') FROM system.mutations "+
		"WHERE database = currentDatabase()", "0")
	f.eventually(func() error {
		for key, err := range f.bucket.List(t.Context(), "") {
			if data, _ := f.bucket.Get(t.Context(), must(key, err), 0, -1); bytes.Contains(data, []byte("ann@")) {
				return fmt.Errorf("%s names the user", key)
			}
		}
		return nil
	})
	if _, err := f.Journal().Find(t.Context(), "other", user); !errors.Is(err, deletion.ErrNotFound) {
		t.Errorf("another project finds the deletion: %v", err)
	}

	// The scores of a shared session go with its last user.
	must(f.DeleteUsers(t.Context(), "p", "bob"))
	f.await("SELECT count() FROM scores", "0")
}

func TestErasureFindsRangesThatNoPointerLeadsTo(t *testing.T) {
	f := newFixture(t)
	f.eraseAtOnce()
	ann := func(id string) trace { return trace{project: "p", id: id, user: "ann"} }
	bob := func(id string) trace { return trace{project: "p", id: id, user: "bob"} }
	whole := f.putObject(raw.Events, ann("acknowledged"), bob("b1"))
	lostTail := f.putObject(raw.Events, bob("b2"), ann("tail"))
	unacknowledged := f.putObject(raw.Events, ann("unacknowledged"), bob("b3"))
	orphan := f.putObject(raw.Dead, ann("orphan"))
	unrelated := f.putObject(raw.Events, bob("stored"))
	unrelated[0].Kind = avro.KindSpans
	f.producePointers(whole[0], whole[1], lostTail[0], unrelated[0])
	f.commitPointers()
	f.insertSummary(unrelated[0])
	hour := time.Now().UTC().Format(raw.HourLayout)
	oldOrphan := f.Raw.Folder(raw.Dead) + hour + "/p/format-1"
	f.check(f.bucket.Put(t.Context(), oldOrphan, []byte("x")))
	f.check(f.bucket.Put(t.Context(), f.Raw.Folder(raw.Events)+hour+"/p/format-1", []byte("x")))
	f.check(f.Sync(t.Context()))
	id := must(f.DeleteUsers(t.Context(), "p", "ann"))
	f.start()

	status := f.awaitState("p", id, deletion.StateErased)
	if _, read := f.bucket.read.Load(unrelated[0].Object); read {
		t.Error("an object was read although its pointers cover it")
	}
	gone := []*avro.Pointer{whole[0], lostTail[1], unacknowledged[0], orphan[0]}
	all := slices.Concat(whole, lostTail, unacknowledged, orphan, unrelated)
	var erased int64
	for i, frame := range must(f.Raw.Read(t.Context(), all)) {
		if frame.Blanked() != slices.Contains(gone, all[i]) {
			t.Errorf("for the trace %s, blanked is %v", all[i].EntityID, frame.Blanked())
		}
		if frame.Blanked() {
			erased += all[i].Length
		}
	}
	if status.RawBytesErased != erased || status.Matched.Traces != len(gone) || status.UnsearchedObjects != 1 {
		t.Errorf("the deletion reports %+v, and has erased %d bytes", status, erased)
	}
	if _, err := f.bucket.Stat(t.Context(), oldOrphan); err == nil {
		t.Error("a copy without a letter and without an index is still there")
	}
}

func TestLogEventsThatWaitForAnObservationGoWithTheirTrace(t *testing.T) {
	f := newFixture(t)
	for _, id := range []string{"gone", "stays"} {
		observation := entity.Key{ProjectID: "p", Kind: avro.KindObservation, ID: "in-" + id}
		records := entity.Key{ProjectID: "p", Kind: entity.KindLogRecords, ID: id}
		index := spanlogs.Indexes.Append(nil, &spanlogs.Index{TraceID: id, First: 1000, Newest: 1000})
		f.check(clickhouse.Insert(t.Context(), f.admin, row.Summaries, []*row.Summary{
			{Key: observation.Hash(), ProjectID: "p", Kind: avro.KindObservationLogs, ID: observation.ID, Data: index},
			{Key: records.Hash(), ProjectID: "p", Kind: records.Kind, ID: id, SubKey: "observation/" + observation.ID},
		}))
	}
	f.check(f.Sync(t.Context()))
	id := must(f.DeleteTraces(t.Context(), "p", "gone"))
	f.start()
	f.awaitState("p", id, deletion.StateChecked)
	f.want("SELECT id FROM tracefold_summaries ORDER BY id", "in-stays stays")
}

func TestABlockedWriterDelaysOnlyTheLastCheck(t *testing.T) {
	f := newFixture(t)
	f.writersPaused.Store(true)
	f.produce(f.Names.Rows(row.EventsFull), []byte("a row on its way"))
	f.insertTraces(trace{project: "p", id: "first"}, trace{project: "q", id: "second"})
	f.insertTraces(trace{project: "p", id: "stays"})
	f.check(f.Sync(t.Context()))
	f.start()
	first := must(f.DeleteTraces(t.Context(), "p", "first"))
	f.awaitState("p", first, deletion.StateRemoved)
	f.awaitState("q", must(f.DeleteTraces(t.Context(), "q", "second")), deletion.StateRemoved)
	f.want(allTraces, "stays")

	f.insertTraces(trace{project: "p", id: "first"})
	f.awaitState("p", first, deletion.StateRemoved)
	f.writersPaused.Store(false)
	f.awaitState("p", first, deletion.StateChecked)
	f.want(allTraces, "stays")
}

func TestAFailingRequestIsSetAsideAlone(t *testing.T) {
	f := newFixture(t)
	const tenants = 100
	var traces []trace
	for n := range tenants {
		traces = append(traces, trace{project: fmt.Sprint("tenant-", n), id: "t"})
	}
	f.insertTraces(traces...)
	must(f.media.Overflow(t.Context(), media.Link{ProjectID: "tenant-37", TraceID: "t", Field: "input"}, "a long text"))
	f.bucket.undeletable.Store(new("tenant-37/used-by"))
	f.check(f.Sync(t.Context()))
	ids := map[string]string{}
	for _, trace := range traces {
		ids[trace.project] = must(f.DeleteTraces(t.Context(), trace.project, trace.id))
	}
	f.start()

	failing := f.awaitState("tenant-37", ids["tenant-37"], deletion.StateFailing)
	if !strings.Contains(failing.Error, "access denied") || failing.RemovedAt != nil {
		t.Errorf("the failing request reports %+v", failing)
	}
	for projectID, id := range ids {
		if projectID != "tenant-37" {
			f.awaitState(projectID, id, deletion.StateChecked)
		}
	}
	f.want(allTraces, "")
	if shown := f.Catalog.Deletions.Failures(); shown.Count != 1 || shown.Oldest[0].ID != failing.ID {
		t.Errorf("the catalog shows %+v", shown)
	}
	f.bucket.undeletable.Store(nil)
	f.awaitState("tenant-37", failing.ID, deletion.StateChecked)
}

func TestNoMutationsPileUp(t *testing.T) {
	f := newFixture(t)
	f.insertTraces(trace{project: "p", id: "t"})
	f.exec("SYSTEM STOP MERGES traces")
	for range clickhouse.MaxPendingMutations {
		f.exec("ALTER TABLE traces DELETE WHERE id = 'another' SETTINGS mutations_sync = 0")
	}
	f.check(f.Sync(t.Context()))
	id := must(f.DeleteTraces(t.Context(), "p", "t"))
	f.start()
	f.awaitState("p", id, deletion.StateFailing)
	f.want("SELECT count() FROM events_core", "0")
	f.want("SELECT count() FROM system.mutations WHERE database = currentDatabase()",
		fmt.Sprint(clickhouse.MaxPendingMutations))
	f.exec("SYSTEM START MERGES traces")
	f.awaitState("p", id, deletion.StateChecked)
	f.want(allTraces, "")
}

func TestARewriteThatKeepsFailingIsKilled(t *testing.T) {
	f := newFixture(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	c, events, partitions := clickHouse{f.admin}, tableNamed(row.EventsFull), []string{"202603"}
	f.exec("ALTER TABLE events_full MODIFY SETTING min_bytes_for_wide_part = 0")
	f.exec(`INSERT INTO events_full (project_id, span_id, start_time)
		SELECT 'p', toString(number), '2026-03-15' FROM numbers(100)`)

	// A delete between the two steps of a rewrite leaves a part with both a mask and a patch.
	f.check(c.deleteWhere(ctx, events, "span_id = '1'"))
	f.check(c.mutate(ctx, events.name, "APPLY PATCHES", partitions))
	f.check(c.deleteWhere(ctx, events, "span_id = '2'"))
	f.check(c.mutate(ctx, events.name, "APPLY DELETED MASK", partitions))

	f.check(c.Rewrite(ctx, events.name, partitions))
	f.want(`SELECT rows FROM system.parts
		WHERE database = currentDatabase() AND table = 'events_full' AND partition_id = '202603' AND active`, "98")
	f.check(clickHouse{f.limited}.killFailedRewrites(ctx, events.name))
}

func TestObservedDeletionsMarkAtOnceAndLeaveRowsForAWhile(t *testing.T) {
	f := newFixture(t)
	f.insertTraces(trace{project: "p", id: "left"})
	f.insertScore(row.Score{ID: "of-left", TraceID: new("left")})
	f.exec("INSERT INTO dataset_run_items_rmt (project_id, id) VALUES ('p', 'gone'), ('p', 'stays')")
	f.check(f.Sync(t.Context()))
	f.check(f.Observe(t.Context(), "p", deletion.Observed{Traces: []string{"left"}, LeaveRowsFor: time.Hour}))
	f.check(f.Observe(t.Context(), "p", deletion.Observed{RunItems: []string{"gone"}}))
	f.start()
	f.await("SELECT id FROM dataset_run_items_rmt", "stays")
	digest := deletion.DigestSQL(avro.KindScore, "'of-left'")
	f.await("SELECT count() > 0 FROM tracefold_deletions WHERE digest = "+digest, "1")
	f.want(allTraces, "left")
}

//go:build !quick

package purge

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
)

// backUp copies tables, and returns a function that puts the copies back.
func (f *fixture) backUp(names ...string) (restore func()) {
	for _, name := range names {
		f.exec("CREATE TABLE backup_" + name + " ENGINE = Memory AS SELECT * FROM " + name)
	}
	return func() {
		for _, name := range names {
			f.exec("TRUNCATE TABLE " + name)
			f.exec("INSERT INTO " + name + " SELECT * FROM backup_" + name)
		}
	}
}

func (f *fixture) wantDeleted(traces ...deletion.Trace) {
	f.t.Helper()
	deleted := must(f.Deleted(f.t.Context(), traces))
	for _, trace := range traces {
		if !deleted[trace] {
			f.t.Errorf("a stage would store %v", trace)
		}
	}
}

func TestDeletionsOutliveClickHouseAndKafka(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	f.eraseAtOnce()
	f.insertTraces(
		trace{project: "p", id: "stays"},
		trace{project: "p", id: "by-id"},
		trace{project: "p", id: "by-user", user: "ann", session: "anns"},
		trace{project: "doomed", id: "by-project"},
		trace{project: "brief", id: "by-retention", age: 100 * time.Hour},
	)
	f.insertScore(row.Score{ID: "by-id"})
	f.insertScore(row.Score{ID: "by-session", SessionID: new("anns")})
	f.insertScore(row.Score{ID: "stays"})
	f.check(f.Sync(ctx))
	restoreAll := f.backUp(deletion.Markers, row.Traces, row.EventsFull, row.Scores)

	ids := []string{
		must(f.DeleteTraces(ctx, "p", "by-id")),
		must(f.DeleteUsers(ctx, "p", "ann")),
		must(f.DeleteScores(ctx, "p", "by-id")),
	}
	must(f.DeleteProject(ctx, "doomed"))
	f.check(f.SetRetention(ctx, "brief", 2))
	stop := f.start()
	for _, id := range ids {
		f.awaitState("p", id, deletion.StateErased)
	}
	f.await(allTraces, "stays")
	stop()

	// A stage is the first to look, with nothing but the bucket left.
	restoreAll()
	f.newKafka()
	f.wantDeleted(
		deletion.Trace{ProjectID: "p", ID: "by-id"},
		deletion.Trace{ProjectID: "p", ID: "by-user"},
		deletion.Trace{ProjectID: "doomed", ID: "by-project"},
	)
	if f.CheckReadable(ctx, "p") == nil || f.CheckReadable(ctx, "brief") != nil {
		t.Error("reads must wait in the project whose deleted rows are back, and only there")
	}
	if days, _ := f.Catalog.Deletions.Retention.Get("brief"); days != 2 {
		t.Errorf("the retention is %d days", days)
	}
	f.insertTraces(trace{project: "p", id: "returned", user: "ann", age: -2 * time.Minute})
	stop = f.start()
	f.await(allTraces, "returned stays")
	f.await("SELECT id FROM scores", "stays")
	f.eventually(func() error { return f.CheckReadable(ctx, "p") })

	// One table is restored by itself.
	f.exec("CREATE TABLE restored AS traces")
	f.exec("INSERT INTO restored SELECT * FROM backup_traces UNION ALL SELECT * FROM traces")
	f.exec("EXCHANGE TABLES restored AND traces")
	f.await(allTraces, "returned stays")
	stop()

	// Rows that are put back into a table are found when an operator says so.
	f.exec("INSERT INTO events_full SELECT * FROM backup_events_full")
	f.check(Restore(ctx, f.Config))
	f.want(allTraces, "returned stays")

	f.check(f.CheckBucket(ctx))
	f.Raw.Prefix = "mistyped/"
	if f.CheckBucket(ctx) == nil {
		t.Error("another prefix passes for the installation's")
	}
}

func TestDeletionsOfTheFirstReleaseMoveToTheBucket(t *testing.T) {
	f := newFixture(t)
	f.insertTraces(trace{project: "p", id: "stays"}, trace{project: "p", id: "queued", user: "ann"})
	f.exec("INSERT INTO tracefold_deletions " +
		"SELECT 'p', substring(SHA256('trace\\0erased'), 1, 16), '2105-12-31 23:59:59'")
	f.check(f.Catalog.Deletions.Projects.Put(t.Context(), "doomed", time.Now()))
	f.check(f.Catalog.Deletions.Retention.Put(t.Context(), "brief", 30))
	user := avro.Target{Kind: avro.KindUser, ID: "ann", Through: deletion.Now()}
	old := avro.Deletion{ProjectID: "p", Targets: []avro.Target{user}}
	f.check(f.SubmitRecord(t.Context(), &kgo.Record{Value: avro.Deletions.Append(nil, &old), Timestamp: time.Now()}))
	stop := f.start()
	f.await(allTraces, "stays")
	stop()

	f.exec("TRUNCATE TABLE tracefold_deletions")
	f.newKafka()
	f.wantDeleted(
		deletion.Trace{ProjectID: "p", ID: "erased"},
		deletion.Trace{ProjectID: "p", ID: "queued"},
		deletion.Trace{ProjectID: "doomed", ID: "any"},
	)
	if f.Expired("brief") < 0 {
		t.Error("the retention is lost")
	}
}

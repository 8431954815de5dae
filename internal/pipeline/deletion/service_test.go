package deletion

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// memoryTopic is a catalog.Topic.
type memoryTopic struct {
	mu      sync.Mutex
	records []*kgo.Record
}

func (*memoryTopic) Name() string                         { return "catalog" }
func (*memoryTopic) Close()                               {}
func (*memoryTopic) Start(context.Context) (int64, error) { return 0, nil }

func (*memoryTopic) UntilRemade(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithCancel(ctx)
}

func (m *memoryTopic) all() []*kgo.Record {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.records
}

func (m *memoryTopic) End(context.Context) (int64, error) { return int64(len(m.all())), nil }

func (m *memoryTopic) Append(_ context.Context, records []*kgo.Record) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, record := range records {
		record.Offset = int64(len(m.records))
		m.records = append(m.records, record)
	}
	return nil
}

func (m *memoryTopic) Follow(ctx context.Context, offset int64, f func([]*kgo.Record) error) error {
	for range pace.Every(ctx, time.Millisecond) {
		records := m.all()[offset:]
		if err := f(records); err != nil {
			return err
		}
		offset += int64(len(records))
	}
	return ctx.Err()
}

// memoryMarkers is a MarkerTable for one goroutine. It files each Through under the rest of its marker.
type memoryMarkers map[Marker]row.Time

func (m memoryMarkers) Insert(_ context.Context, markers []Marker) error {
	for _, marker := range markers {
		key := Marker{ProjectID: marker.ProjectID, Digest: marker.Digest}
		m[key] = max(m[key], marker.Through)
	}
	return nil
}

func (m memoryMarkers) InsertIfReached(ctx context.Context, checkpoint row.Time, markers []Marker) error {
	if m[Marker{Digest: checkpointDigest}] < checkpoint {
		return nil
	}
	return m.Insert(ctx, markers)
}

func (m memoryMarkers) Read(_ context.Context, wanted []Marker) (found []Marker, err error) {
	for _, marker := range wanted {
		if through, stored := m[marker]; stored {
			found = append(found, Marker{marker.ProjectID, marker.Digest, through})
		}
	}
	return found, nil
}

func (memoryMarkers) Each(context.Context, func(Marker) error) error { return nil }

func mustSucceed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startService is a process that starts with an empty catalog.
func startService(t *testing.T, bucket objstore.Store, markers MarkerTable) *Service {
	catalogStore := raw.Store{Objects: new(objstore.Memory)}
	current, err := catalog.OpenTopic(t.Context(), new(memoryTopic), catalogStore, slog.New(slog.DiscardHandler))
	mustSucceed(t, err)
	t.Cleanup(current.Close)
	return New(current, raw.Store{Objects: bucket}, markers)
}

func requestsIn(t *testing.T, journal Journal, folder Folder) (all []*Request, unreadable []error) {
	unreadable, err := journal.EachPage(t.Context(), folder, func(page []*Request) error {
		all = append(all, page...)
		return nil
	})
	mustSucceed(t, err)
	return all, unreadable
}

func TestReadsWaitFromARestoreUntilTheRowsAreRemovedAgain(t *testing.T) {
	ctx := t.Context()
	bucket := new(objstore.Memory)
	markers := memoryMarkers{}
	s := startService(t, bucket, markers)
	mustSucceed(t, s.Sync(ctx))
	backup := maps.Clone(markers)
	_, err := s.DeleteTraces(ctx, "p", "gone")
	mustSucceed(t, err)
	mustSucceed(t, s.Commit(ctx))
	mustSucceed(t, s.CheckReadable(ctx, "p"))

	// Another process is the first to see the restored table.
	s = New(s.Catalog, s.Raw, backup)
	if err := s.CheckReadable(ctx, "p"); !errors.Is(err, ErrRestoring) {
		t.Errorf("before the markers are back, a read gets %v", err)
	}
	mustSucceed(t, s.CheckReadable(ctx, "without-deletions"))
	deleted, err := s.Deleted(ctx, []Trace{{"p", "gone"}, {"p", "stays"}})
	mustSucceed(t, err)
	if !deleted[Trace{"p", "gone"}] || deleted[Trace{"p", "stays"}] {
		t.Errorf("after the restore, deleted is %v", deleted)
	}

	s = New(s.Catalog, s.Raw, backup)
	inbox, _ := requestsIn(t, s.Journal(), Inbox)
	for _, request := range inbox {
		if err := s.CheckReadable(ctx, "p"); !errors.Is(err, ErrRestoring) {
			t.Errorf("before the rows of the %s request are removed, a read gets %v", request.Origin, err)
		}
		mustSucceed(t, s.ResumeReads(ctx, request))
	}
	mustSucceed(t, s.CheckReadable(ctx, "p"))
}

func TestOnlyATableWithANewIDCountsAsRestored(t *testing.T) {
	s := startService(t, new(objstore.Memory), memoryMarkers{})
	_, err := s.DeleteTraces(t.Context(), "p", "gone")
	mustSucceed(t, err)
	for i, step := range []struct {
		ids      []string
		requests int
	}{
		{[]string{"a", "b"}, 1},
		{[]string{"b"}, 1},
		{[]string{"a", "c"}, 2},
		// Replicas may answer in turn.
		{[]string{"a", "b"}, 2},
	} {
		mustSucceed(t, s.NoteTables(t.Context(), step.ids))
		if inbox, _ := requestsIn(t, s.Journal(), Inbox); len(inbox) != step.requests {
			t.Errorf("after step %d there are %d requests", i, len(inbox))
		}
	}
}

func TestALostCatalogIsRepairedFromTheBucket(t *testing.T) {
	ctx := t.Context()
	bucket := new(objstore.Memory)
	s := startService(t, bucket, memoryMarkers{})
	_, traceErr := s.DeleteTraces(ctx, "marked", "t")
	_, projectErr := s.DeleteProject(ctx, "deleted")
	mustSucceed(t, errors.Join(traceErr, projectErr, s.SetRetention(ctx, "brief", 3)))
	mustSucceed(t, errors.Join(s.SetRetention(ctx, "lifted", 3), s.SetRetention(ctx, "lifted", 0)))

	s = startService(t, bucket, memoryMarkers{})
	mustSucceed(t, s.Sync(ctx))
	for projectID, want := range map[string]bool{"marked": true, "deleted": true, "brief": true, "lifted": false} {
		if s.Concerns(projectID) != want {
			t.Errorf("for the project %s, Concerns is not %v", projectID, want)
		}
	}
}

func TestTheJournalIsReadInOrderPastADamagedObject(t *testing.T) {
	journal := Journal{raw.Store{Objects: new(objstore.Memory)}}
	var want []string
	for n := range 2*pageSize + 1 {
		request := NewRequest("p", OriginSender, NewTarget(avro.KindTrace, fmt.Sprint(n), Forever))
		mustSucceed(t, journal.Put(t.Context(), Open, request))
		want = append(want, request.ID)
	}
	mustSucceed(t, journal.store.Objects.Put(t.Context(), journal.key(Open, "p", "0"), []byte("damaged")))
	all, unreadable := requestsIn(t, journal, Open)
	sameID := func(request *Request, id string) bool { return request.ID == id }
	if !slices.EqualFunc(all, want, sameID) || len(unreadable) != 1 {
		t.Errorf("got %d requests, and as unreadable %v", len(all), unreadable)
	}
}

func TestStatus(t *testing.T) {
	found := Target{Kind: avro.KindTrace, Found: true}
	sessions := []Target{{Kind: KindUserSession}, {Kind: KindUserSession}, {Kind: KindSession}}
	for name, test := range map[string]struct {
		request Request
		state   string
		matched Matched
	}{
		"an id that was never sent": {Request{Targets: []Target{{Kind: avro.KindTrace}}}, StateAccepted, Matched{}},
		"with children": {
			Request{Removed: 1, Targets: []Target{found}, ChildTraces: 5, ChildScores: 2},
			StateRemoved, Matched{Traces: 6, Scores: 2},
		},
		"sessions before removal": {Request{Targets: sessions}, StateAccepted, Matched{Sessions: 1}},
		"sessions afterwards": {
			Request{Removed: 1, Checked: 2, Targets: sessions},
			StateChecked, Matched{Sessions: 1, SharedSessions: 1},
		},
		"failing": {Request{Removed: 1, Checked: 2, Failures: 1}, StateFailing, Matched{}},
		"erased":  {Request{Removed: 1, Checked: 2, Erased: 3}, StateErased, Matched{}},
	} {
		if got := test.request.Status(); got.State != test.state || got.Matched != test.matched {
			t.Errorf("%s: got %s and %+v", name, got.State, got.Matched)
		}
	}
}

func TestLateEventsMakeOneRequestForEachProject(t *testing.T) {
	trace := []Target{NewTarget(avro.KindTrace, "t", Forever)}
	subjects := subjectsOfTraces([]Trace{{"b", "t"}, {"a", "t"}, {"b", "t"}, {"untouched", "t"}})
	results := []Result{{Targets: trace}, {Targets: trace}, {Targets: trace, Unmarked: true}, {}}
	var got []string
	for _, request := range lateRequests(subjects, results) {
		got = append(got, fmt.Sprint(request.ProjectID, " ", len(request.Targets), " ", request.Repeat))
	}
	if want := []string{"b 1 false", "a 1 true"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestALateWriteOfAnObservationHasItsDeletedTraceRemovedAgain(t *testing.T) {
	ctx := t.Context()
	s := startService(t, new(objstore.Memory), memoryMarkers{})
	_, err := s.DeleteTraces(ctx, "p", "gone")
	mustSucceed(t, err)
	writeIn := func(traceID string) Write {
		var state entity.MergedSummary
		state.TraceID = traceID
		state.Created = Now()
		state.Newest = state.Created
		summary := row.Summary{ProjectID: "p", Kind: avro.KindObservation, ID: "in " + traceID}
		summary.Data = entity.MergedSummaries.Append(nil, &state)
		return Write{Write: &avro.Write{Summaries: []row.Summary{summary}}}
	}
	deleted, err := s.DeletedWrites(ctx, []Write{writeIn("stays"), writeIn("gone")})
	mustSucceed(t, err)
	if !slices.Equal(deleted, []bool{false, true}) {
		t.Errorf("deleted is %v", deleted)
	}

	var got []string
	inbox, _ := requestsIn(t, s.Journal(), Inbox)
	for _, request := range inbox {
		for _, target := range request.Targets {
			if request.Origin == OriginLate {
				got = append(got, target.Kind+" "+target.ID)
			}
		}
	}
	if want := []string{"observation in gone", "trace gone"}; !slices.Equal(got, want) {
		t.Errorf("the new request names %q, want %q", got, want)
	}
}

// interruptedStore calls a function after its next Put.
type interruptedStore struct {
	objstore.Memory
	afterPut func()
}

func (s *interruptedStore) Put(ctx context.Context, key string, data []byte) error {
	err := s.Memory.Put(ctx, key, data)
	if interrupt := s.afterPut; interrupt != nil {
		s.afterPut = nil
		interrupt()
	}
	return err
}

func TestARetentionThatWasLiftedLastStaysLifted(t *testing.T) {
	ctx := t.Context()
	bucket := new(interruptedStore)
	s := startService(t, bucket, memoryMarkers{})
	bucket.afterPut = func() { mustSucceed(t, s.SetRetention(ctx, "p", 3)) }
	mustSucceed(t, errors.Join(s.SetRetention(ctx, "p", 0), s.repairCatalog(ctx)))
	if days, set := s.Catalog.Deletions.Retention.Get("p"); set {
		t.Errorf("a retention of %d days has come back", days)
	}
}

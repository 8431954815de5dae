package purge

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

func TestABarrierWaitsForTheWritersAndThenForWhatTheyHaveSent(t *testing.T) {
	at := func(committed, end int64) positions {
		return positions{"stage": {0: {Committed: committed, End: end}}}
	}
	b := new(barrier)
	for i, moment := range []struct {
		writers, followers positions
		passed             bool
	}{
		{at(3, 5), at(7, 7), false},
		{at(4, 9), at(7, 7), false},
		// The writer is through, and has sent two notices. What has come since does not count.
		{at(5, 20), at(7, 9), false},
		{at(5, 30), at(8, 15), false},
		{at(5, 30), at(9, 25), true},
	} {
		b.advance(moment.writers, moment.followers)
		if b.passed.Load() != moment.passed {
			t.Fatalf("at moment %d, passed is %v", i, b.passed.Load())
		}
	}
}

func TestOneProjectCannotFillARound(t *testing.T) {
	q := newQueue()
	for range 100 {
		q.add(deletion.NewRequest("busy", deletion.OriginSender, make([]deletion.Target, 1000)...))
	}
	q.add(deletion.NewRequest("quiet", deletion.OriginSender, deletion.Target{}))
	claimed := q.claim(step{ready: readyForRemoval, maxTargets: removalTargets}, false, time.Now())
	if !slices.ContainsFunc(claimed, func(e *entry) bool { return e.ProjectID == "quiet" }) || len(claimed) > 20 {
		t.Errorf("the round has %d requests, and should have few, with the quiet project's among them", len(claimed))
	}
}

func TestWhichStepsARequestIsReadyFor(t *testing.T) {
	now := time.Now()
	ago := func(d time.Duration) row.Time { return row.TimeOf(now.Add(-d)) }
	passed := new(barrier)
	passed.passed.Store(true)
	gone := new(leftovers)
	gone.gone.Store(true)
	type request = deletion.Request
	removed := request{Removed: ago(time.Second)}
	heldUp := request{Removed: ago(time.Hour)}
	checked := request{Removed: ago(time.Second), Checked: ago(0)}
	for name, test := range map[string]struct {
		request  request
		progress progress
		want     string
	}{
		"new":                      {want: "finish a deletion"},
		"left to Langfuse":         {request: request{NotBefore: ago(-time.Hour)}, want: "mark a deletion"},
		"left to Langfuse, marked": {request{NotBefore: ago(-time.Hour)}, progress{marked: true}, ""},
		"before its barrier":       {removed, progress{barrier: new(barrier)}, ""},
		"past its barrier":         {removed, progress{barrier: passed}, "finish a recheck"},
		"held up by a writer":      {heldUp, progress{}, "finish an erasure"},
		"held up, and erased once": {heldUp, progress{erasedEarly: true}, ""},
		"checked after that":       {checked, progress{erasedEarly: true}, "finish an erasure"},
		"with old parts":           {checked, progress{leftovers: new(leftovers)}, ""},
		"without old parts":        {checked, progress{leftovers: gone}, "close a deletion"},
	} {
		var ready []string
		for _, s := range new(Purger).steps() {
			if s.ready(newEntry(&test.request, test.progress), now) {
				ready = append(ready, s.action)
			}
		}
		if got := strings.Join(ready, ", "); got != test.want {
			t.Errorf("%s: ready for %q, want %q", name, got, test.want)
		}
	}
}

func TestAParentTakesAStepAfterItsChildren(t *testing.T) {
	q := newQueue()
	q.add(&deletion.Request{ID: "parent"})
	q.add(&deletion.Request{ID: "child", Parent: "parent"})
	always := step{
		ready:      func(*entry, time.Time) bool { return true },
		waitsFor:   func(*entry) bool { return true },
		maxTargets: removalTargets,
	}
	for _, want := range []string{"child", "parent"} {
		claimed := q.claim(always, false, time.Now())
		if len(claimed) != 1 || claimed[0].ID != want {
			t.Fatalf("%d requests were claimed, and it should be only the %s", len(claimed), want)
		}
		q.remove(want)
	}
}

func TestErasureWaitsForItsOldestRequestAndThenTakesAll(t *testing.T) {
	now := time.Now()
	q := newQueue()
	q.add(&deletion.Request{ID: "new", Received: row.TimeOf(now), Checked: 1})
	q.add(&deletion.Request{ID: "old", Received: row.TimeOf(now.Add(-time.Hour)), Checked: 1})
	erasure := step{ready: readyForErasure, delay: 2 * time.Hour, maxTargets: erasureTargets}
	early := q.claim(erasure, false, now)
	due := q.claim(erasure, false, now.Add(time.Hour))
	if len(early) != 0 || len(due) != 2 {
		t.Errorf("%d requests were claimed early, and %d when one was due", len(early), len(due))
	}
}

func TestWhichEventsErasureReads(t *testing.T) {
	for name, test := range map[string]struct {
		kind                               string
		stored, applied, deletesUser, want bool
	}{
		"an entity that was never stored":       {kind: avro.KindSpans, applied: true, want: true},
		"run items":                             {kind: avro.KindRunItems, stored: true, applied: true, want: true},
		"queued spans, when no user is deleted": {kind: avro.KindSpans, stored: true},
		"queued spans":                          {kind: avro.KindSpans, stored: true, deletesUser: true, want: true},
		"stored spans":                          {avro.KindSpans, true, true, true, false},
		"a stored trace's events":               {avro.KindTrace, true, true, true, true},
	} {
		c := checker{deletesUsers: map[string]bool{"p": test.deletesUser}}
		subject := deletion.Subject{Key: entity.Key{ProjectID: "p", Kind: test.kind}}
		if test.stored {
			subject.State.Newest = 1
		}
		if c.mustRead(&subject, candidate{applied: test.applied}) != test.want {
			t.Errorf("%s: mustRead is not %v", name, test.want)
		}
	}
}

func TestErasureReadsQueuedEventsThatMayNameATraceForTheFirstTime(t *testing.T) {
	for name, test := range map[string]struct {
		kind, traceID string
		applied, want bool
	}{
		"an observation without a trace": {kind: avro.KindObservation, traceID: "own", want: true},
		"a score without a trace":        {kind: avro.KindScore, want: true},
		"an observation in a trace":      {kind: avro.KindObservation, traceID: "trace"},
		"an event that has been applied": {kind: avro.KindObservation, traceID: "own", applied: true},
	} {
		subject := deletion.Subject{
			Key:   entity.Key{ProjectID: "p", Kind: test.kind, ID: "own"},
			State: entity.DeletionInfo{TraceID: test.traceID, Newest: 1},
		}
		if new(checker).mustRead(&subject, candidate{applied: test.applied}) != test.want {
			t.Errorf("%s: mustRead is not %v", name, test.want)
		}
	}
}

func TestErasurePassesOverOnlyTheHoursThatItHasDeleted(t *testing.T) {
	arrival := time.Date(2030, 1, 2, 12, 30, 0, 0, time.UTC)
	midnight := row.TimeOf(arrival.Truncate(24 * time.Hour))
	var store raw.Store
	pointer := &avro.Pointer{ProjectID: "p", Object: store.NewObject(raw.Events, "p", arrival).Key}
	purger := &Purger{Config: Config{Service: deletion.New(nil, store, nil)}}
	for name, test := range map[string]struct {
		expired row.Time
		want    bool
	}{
		"nothing had expired":        {-1, false},
		"the day before had expired": {midnight - 1, false},
		"its day had expired":        {row.TimeOf(midnight.Std().Add(24*time.Hour)) - 1, true},
		"its project was deleted":    {deletion.Forever, true},
	} {
		pass := eventsPass{
			checker: &checker{round: &round{Purger: purger}},
			expired: map[string]row.Time{"p": test.expired},
		}
		if pass.wentWithItsHour(pointer) != test.want {
			t.Errorf("%s: wentWithItsHour is not %v", name, test.want)
		}
	}
}

// partitionPerID is a Tables in which every key has a row, in a partition that is named by its id.
type partitionPerID struct {
	Tables
	rewritten []string
}

func (*partitionPerID) Search(_ context.Context, _ string, keys []entity.Key, _ bool) (hits []Hit, err error) {
	for _, key := range keys {
		hits = append(hits, Hit{Key: key, Partition: key.ID})
	}
	return hits, nil
}

func (p *partitionPerID) Rewrite(_ context.Context, _ string, partitions []string) error {
	p.rewritten = append(p.rewritten, partitions...)
	return nil
}

func TestErasureCoversTheSummariesThatAnotherRequestHasRemoved(t *testing.T) {
	fake := new(partitionPerID)
	service := deletion.New(nil, raw.Store{Objects: new(objstore.Memory)}, nil)
	open := func(projectID, scoreID string) *deletion.Request {
		request := deletion.NewRequest(projectID, deletion.OriginLate, deletion.NewTarget(avro.KindScore, scoreID, 1))
		if err := service.Journal().Put(t.Context(), deletion.Open, request); err != nil {
			t.Fatal(err)
		}
		return request
	}
	open("p", "wanted")
	open("another", "foreign")
	r := round{
		Purger: &Purger{Config: Config{Service: service, Stores: Stores{Tables: fake}}},
		tasks:  []*task{newTask(open("p", "own"), progress{})},
	}
	if err := r.rewriteOthersMembers(t.Context()); err != nil || fmt.Sprint(fake.rewritten) != "[wanted]" {
		t.Errorf("it has rewritten %q, with the error %v", fake.rewritten, err)
	}
}

func TestLeftovers(t *testing.T) {
	at := func(start, committed, end int64) positions {
		return positions{"writer": {0: {Start: start, Committed: committed, End: end}}}
	}
	left := leftovers{parts: map[string]bool{"old": true}, writers: at(0, 5, 5)}
	for name, test := range map[string]struct {
		parts   []string
		writers positions
		want    bool
	}{
		"an old part is left":          {[]string{"old", "newer"}, at(5, 9, 9), true},
		"a stored record is left":      {nil, at(4, 9, 9), true},
		"only later things are left":   {[]string{"newer"}, at(5, 9, 9), false},
		"the topic has been recreated": {nil, at(0, 0, 0), false},
	} {
		if left.anyIn(test.parts, test.writers) != test.want {
			t.Errorf("%s: anyIn is not %v", name, test.want)
		}
	}
}

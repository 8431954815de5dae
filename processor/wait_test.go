package processor

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
	"github.com/tracefold/tracefold/internal/rules/otlp"
)

// The services that send spans in these tests.
const (
	userOnRoot = iota + 1
	userOnAllSpans
	unknownService
)

// agentSpan returns the pointer to one span, as the API makes it. The span "root" has no parent.
func (w *world) agentSpan(service uint64, traceID, spanID string) []byte {
	parentID, attributes := "root", ""
	if spanID == "root" {
		parentID = ""
	}
	if spanID == "root" || service == userOnAllSpans {
		attributes = `{"key":"user.id","value":{"stringValue":"ann"}}`
	}
	const request = `{"resourceSpans":[{"scopeSpans":[{"spans":[
		{"traceId":%q,"spanId":%q,"parentSpanId":%q,"attributes":[%s]}]}]}]}`
	export, err := otlp.SplitJSON(fmt.Appendf(nil, request, traceID, spanID, parentID, attributes), 1<<30)
	if err != nil {
		w.t.Fatal(err)
	}
	trace := export.Traces[0]
	pointer := avro.Pointer{Kind: avro.KindSpans, EntityID: traceID, Rootless: !trace.HasRoot(), Service: service}
	return w.pointerLike(pointer, trace.Payload)
}

// sendRuns sends traces of one child each, and then their roots.
func (w *world) sendRuns(service uint64, count int) {
	prefix := fmt.Sprint("run", w.offset, "-")
	for _, spanID := range []string{"child", "root"} {
		var pointers [][]byte
		for i := range count {
			pointers = append(pointers, w.agentSpan(service, fmt.Sprint(prefix, i), spanID))
		}
		w.process(pointers...)
	}
}

// usersIn lists the rows that have been sent of a trace, each with its user.
func (w *world) usersIn(traceID string) string {
	var described []string
	for _, change := range w.changes(row.EventsFull) {
		for _, write := range change.Writes {
			if len(write.Row) == 0 {
				continue
			}
			if event := decoded(w.t, avro.Events, write.Row); event.TraceID == traceID {
				described = append(described, event.SpanID+"="+event.UserID)
			}
		}
	}
	return strings.Join(described, " ")
}

func (w *world) expectRows(traceID, want string) {
	w.t.Helper()
	if got := w.usersIn(traceID); got != want {
		w.t.Errorf("the rows of %s are %q, want %q", traceID, got, want)
	}
}

// inBusyWorld runs a test once both known services have sent many runs.
func inBusyWorld(t *testing.T, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.sendRuns(userOnRoot, 2*minHelpedInAll)
		w.sendRuns(userOnAllSpans, 10)
		test(t, w)
	})
}

func TestSpansWaitForARootThatBringsFields(t *testing.T) {
	inBusyWorld(t, func(t *testing.T, w *world) {
		first := w.offset
		w.process(w.agentSpan(userOnRoot, "t", "a"))
		commit := w.process(w.agentSpan(userOnRoot, "t", "b"), w.agentSpan(userOnRoot, "other", "root")).Commit()
		want := kafka.Waiting{Records: 2, First: first, Next: first + 3, Until: time.Now().Add(DefaultRootWait)}
		if got := commit.Waiting(); got.Until.Equal(want.Until) {
			want.Until = got.Until
		}
		if commit.Offset != first || commit.Waiting() != want {
			t.Errorf("the commit is %+v", commit)
		}
		if !strings.HasPrefix(commit.Metadata, fmt.Sprintf("next=%d ", first)) {
			t.Errorf("the next owner would take %q for a rewind", commit.Metadata)
		}
		w.expectRows("t", "")
		w.expectRows("other", "root=ann")

		if commit := w.process(w.agentSpan(userOnRoot, "t", "root")).Commit(); commit.Offset != w.offset {
			t.Errorf("after the root, the commit is %+v", commit)
		}
		w.expectRows("t", "a=ann b=ann root=ann")
	})
}

func TestWhichSpansDoNotWait(t *testing.T) {
	tests := []struct {
		name    string
		service uint64
		before  func(*world)
	}{
		{"those that carry their own fields", userOnAllSpans, func(*world) {}},
		{"those of a source that is not known", unknownService, func(*world) {}},
		{"those of a tenant that wants none", userOnRoot, func(w *world) { w.tenant.RootWait = catalog.NoRootWait }},
		{"those on a system that has become idle", userOnRoot, func(*world) { time.Sleep(2 * time.Minute) }},
		{"those of a source whose roots no longer come", userOnRoot, func(w *world) {
			for round := range 7 {
				var lost [][]byte
				for i := range 100 {
					lost = append(lost, w.agentSpan(userOnRoot, fmt.Sprint("lost", round, "-", i), "a"))
				}
				w.process(lost...)
				time.Sleep(DefaultRootWait)
				w.sendRuns(unknownService, minHelpedInAll)
			}
		}},
	}
	for _, test := range tests {
		inBusyWorld(t, func(t *testing.T, w *world) {
			test.before(w)
			w.process(w.agentSpan(test.service, "t", "a"))
			if w.usersIn("t") == "" {
				t.Errorf("%s wait", test.name)
			}
		})
	}
}

func TestASpanThatFollowsItsRootDoesNotWait(t *testing.T) {
	inBusyWorld(t, func(t *testing.T, w *world) {
		// The state of the trace stays cached until its rows are stored.
		_, pending, err := w.start(w.agentSpan(userOnRoot, "t", "root"))
		w.process(w.agentSpan(userOnRoot, "t", "a"))
		if err != nil || pending.Wait(t.Context()) != nil {
			t.Fatal(err)
		}
		w.expectRows("t", "root=ann a=ann")
	})
}

func TestALongRunIsWrittenSpanBySpanAndMendedByItsRoot(t *testing.T) {
	inBusyWorld(t, func(t *testing.T, w *world) {
		w.tenant.RootWait = 10 * time.Second
		w.process(w.agentSpan(userOnRoot, "t", "a"))
		time.Sleep(5 * time.Second)
		second := w.offset
		w.process(w.agentSpan(userOnRoot, "t", "b"))
		time.Sleep(5 * time.Second)
		if commit := w.process().Commit(); commit.Offset != second {
			t.Errorf("the commit is %+v, and b is at %d", commit, second)
		}
		w.expectRows("t", "a=")
		w.process(w.agentSpan(userOnRoot, "t", "root"))
		w.expectRows("t", "a= a=ann b=ann root=ann")
	})
}

func TestTheOldestWaitsEndWhenTheirMemoryIsFull(t *testing.T) {
	inBusyWorld(t, func(t *testing.T, w *world) {
		const traces = 2 * waitingBytes / waiterOverhead
		var pointers [][]byte
		for i := range traces {
			pointers = append(pointers, w.agentSpan(userOnRoot, fmt.Sprint("t", i), "a"))
		}
		w.process(pointers...)
		if waiting := w.process().Waiting.Records; waiting == 0 || waiting > waitingBytes/waiterOverhead {
			t.Errorf("%d spans wait", waiting)
		}
		w.expectRows("t0", "a=")
		w.expectRows(fmt.Sprint("t", traces-1), "")
	})
}

func TestNothingWaitsInAPartitionThatIsGivenUp(t *testing.T) {
	inBusyWorld(t, func(t *testing.T, w *world) {
		w.process(w.agentSpan(userOnRoot, "t", "a"))
		w.leaving = true
		if commit := w.process().Commit(); commit.Offset != w.offset {
			t.Errorf("the last commit is %+v", commit)
		}
		w.expectRows("t", "a=")
	})
}

func TestATenantsNewLimitEndsTheWaitsUnderWay(t *testing.T) {
	inBusyWorld(t, func(_ *testing.T, w *world) {
		w.process(w.agentSpan(userOnRoot, "t", "a"))
		w.tenant.RootWait = catalog.NoRootWait
		w.process()
		w.expectRows("t", "a=")
	})
}

func TestAWaitingSpanOfAPausedTenantIsHeld(t *testing.T) {
	inBusyWorld(t, func(t *testing.T, w *world) {
		w.process(w.agentSpan(userOnRoot, "t", "a"))
		w.tenant.Paused = true
		time.Sleep(DefaultRootWait)
		commit := w.process().Commit()
		if held := w.records(names.Held()); len(held) != 1 || commit.Offset != w.offset {
			t.Errorf("%d pointers are held, and the commit is %+v", len(held), commit)
		}
		w.expectRows("t", "")
	})
}

func TestAWaitingPointerIsCommittedOnlyOnceTheOtherLaneHasStoredIt(t *testing.T) {
	inBusyWorld(t, func(t *testing.T, w *world) {
		main, waitingAt := w.claim, w.offset
		w.process(w.agentSpan(userOnRoot, "t", "a"))
		w.claim = stage.NewClaim(names.Overflow(), 0)
		_, pending, err := w.start(w.agentSpan(userOnRoot, "t", "root"))
		if err != nil {
			t.Fatal(err)
		}
		w.claim = main
		if commit := w.process().Commit(); commit.Offset != waitingAt {
			t.Errorf("before the rows are stored, the commit is %+v", commit)
		}
		if err := pending.Wait(t.Context()); err != nil {
			t.Fatal(err)
		}
		if commit := w.process().Commit(); commit.Offset != w.offset {
			t.Errorf("after the rows are stored, the commit is %+v", commit)
		}
		w.expectRows("t", "a=ann root=ann")
	})
}

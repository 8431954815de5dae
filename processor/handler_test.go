package processor

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

func TestARecordThatCannotBeUsedIsSetAsideAlone(t *testing.T) {
	missing := avro.Pointer{ProjectID: "p", Kind: avro.KindSpans, EntityID: "t", Object: "gone", Length: 1}
	for name, bad := range map[string]func(*world) []byte{
		"no pointer":       func(*world) []byte { return []byte("text") },
		"a missing object": func(*world) []byte { return avro.Pointers.Append(nil, &missing) },
		"no spans":         func(w *world) []byte { return w.pointer(avro.KindSpans, "t", []byte("\xff\xff")) },
	} {
		w := newWorld(t)
		w.process(w.span("t", "a", "1"), bad(w), w.span("t", "b", "2"))
		letters := w.records(names.DeadLetters())
		if len(letters) != 1 || decoded(t, avro.DeadLetters, letters[0].Value).Offset != 1 {
			t.Errorf("%s: there are %d dead letters", name, len(letters))
		}
		if got := w.spanInputs(); got != "a=1, b=2" {
			t.Errorf("%s: the spans are %s", name, got)
		}
	}
}

func TestAPointerOfAnUnknownKindWaitsForAnUpgrade(t *testing.T) {
	w := newWorld(t)
	_, _, err := w.start(w.pointer("hologram", "h", []byte("{}")))
	if !errors.Is(err, avro.ErrUnknownSchema) || w.records(names.DeadLetters()) != nil {
		t.Errorf("the error is %v", err)
	}
}

func TestAPausedTenantsPointersAreHeld(t *testing.T) {
	w := newWorld(t)
	w.tenant.Paused = true
	w.process(w.span("t", "a", "1"))
	if held := w.records(names.Held()); len(held) != 1 || w.spanInputs() != "" {
		t.Errorf("%d pointers are held, and the spans are %q", len(held), w.spanInputs())
	}
}

func TestAPointerFollowsItsKeyToANewPartition(t *testing.T) {
	w := newWorld(t)
	w.partitionCount = 4
	const traces = 20
	for i := range traces {
		w.process(w.span(fmt.Sprint("t", i), "a", "1"))
	}
	forwarded := w.records(names.Overflow())
	for _, record := range forwarded {
		if home := kafka.Home(record.Key, 4); record.Partition != home || home == 0 {
			t.Errorf("%s went to partition %d, and its home is %d", record.Key, record.Partition, home)
		}
	}
	if kept := len(w.changes(row.EventsFull)); len(forwarded) == 0 || kept == 0 || len(forwarded)+kept != traces {
		t.Errorf("%d pointers were forwarded and %d kept", len(forwarded), kept)
	}

	w.partitionCount = 8
	if _, _, err := w.start(w.span("t", "a", "1")); !errors.Is(err, stage.ErrStartOver) {
		t.Errorf("after partitions were added, the error is %v", err)
	}
}

func TestARewindIsToldFromTheCommit(t *testing.T) {
	for name, c := range map[string]struct {
		began kafka.Commit
		want  string
	}{
		"our own commit":          {kafka.Commit{Offset: 5, Metadata: "next=5 rewound=0"}, "next=6 rewound=0"},
		"a rewind of the last":    {kafka.Commit{Offset: 5, Metadata: "next=5 rewound=7"}, "next=6 rewound=7"},
		"another tool's metadata": {kafka.Commit{Offset: 5}, "next=6 rewound=9"},
		"metadata that was kept":  {kafka.Commit{Offset: 5, Metadata: "next=9 rewound=0"}, "next=6 rewound=9"},
	} {
		w := newWorld(t)
		w.claim.Began, w.claim.Backlog, w.offset = c.began, 9, 5
		if got := w.process(w.span("t", "a", "1")).Metadata; got != c.want {
			t.Errorf("%s: the commit says %q, want %q", name, got, c.want)
		}
		forced := w.changes(row.EventsFull)[0].Origins[0].Force
		if forced == strings.HasSuffix(c.want, "rewound=0") {
			t.Errorf("%s: forced is %v", name, forced)
		}
	}
}

func TestAPartitionWithoutACommitIsRewoundOnlyIfItsPointersAreOlderThanTheStart(t *testing.T) {
	for age, want := range map[time.Duration]string{time.Hour: "next=1 rewound=9", -time.Hour: "next=1 rewound=0"} {
		w := newWorld(t)
		w.claim.Began, w.claim.Backlog, w.offset = kafka.Commit{}, 9, 0
		w.producedAt = time.Now().Add(-age)
		if got := w.process(w.span("t", "a", "1")).Metadata; got != want {
			t.Errorf("with a pointer that is %v old, the commit says %q, want %q", age, got, want)
		}
	}
}

func TestAnotherProcessorsBarrierEndsTheRun(t *testing.T) {
	w := newWorld(t)
	w.process(w.span("t", "a", "1"))
	barrier := avro.Changes.Append(nil, &avro.Change{Owner: 2, PartitionCount: 1, Barrier: true})
	kafka.Send(w, &kgo.Record{Topic: names.Rows(row.EventsFull), Value: barrier})
	_, pending, err := w.start(w.span("t", "b", "2"))
	if err != nil {
		t.Fatal(err)
	}
	if err := pending.Wait(t.Context()); !errors.Is(err, errDisplaced) {
		t.Errorf("the error is %v", err)
	}
}

func TestASlowRowHoldsUpOnlyItsOwnEntity(t *testing.T) {
	w := newWorld(t)
	w.fieldLimit = 1000
	w.overflowGate = make(chan struct{})
	_, first, err1 := w.start(w.span("slow", "a", strings.Repeat("x", 2000)), w.span("quick", "b", "1"))
	_, second, err2 := w.start(w.span("slow", "c", "2"), w.span("quick", "d", "3"))
	if got := w.spanInputs(); got != "b=1, d=3" {
		t.Errorf("while the field is being stored, the spans are %s", got)
	}
	close(w.overflowGate)
	if err := errors.Join(err1, err2, first.Wait(t.Context()), second.Wait(t.Context())); err != nil {
		t.Fatal(err)
	}
	if got := w.spanInputs(); got != "b=1, d=3, a=input of a, c=2" {
		t.Errorf("the spans are %s", got)
	}
}

func TestLargeWritesAreSplitOrSentByReference(t *testing.T) {
	w := newWorld(t)
	half := strings.Repeat("x", changeBytes/2)
	huge := strings.Repeat("x", kafka.MaxRecordBytes)
	w.process(w.span("t", "a", half), w.span("t", "b", half), w.span("t", "c", huge))
	changes := w.changes(row.EventsFull)
	if len(changes) != 2 || len(changes[0].Writes) != 2 || len(changes[0].Origins) != 2 {
		t.Fatalf("there are %d changes", len(changes))
	}
	data, err := w.store.Objects.Get(t.Context(), changes[1].Object, 0, -1)
	if err != nil || int64(len(data)) != changes[1].Size {
		t.Fatalf("the object has %d bytes, and the reference says %d (%v)", len(data), changes[1].Size, err)
	}
	if event := decoded(t, avro.Events, decoded(t, avro.Changes, data).Writes[0].Row); event.Input != huge {
		t.Errorf("the input has %d bytes", len(event.Input))
	}
}

func TestOneEntitysWritesGoToTheirOwnTables(t *testing.T) {
	w := newWorld(t)
	item, err := entity.RunItemPayload(&row.RunItem{ID: "item", CreatedAt: row.TimeOf(time.Now())})
	if err != nil {
		t.Fatal(err)
	}
	w.process(w.pointer(avro.KindRunItems, "t", item), w.span("t", "a", "1"))
	items := w.changes(row.RunItems)
	if len(items) != 1 || decoded(t, avro.RunItems, items[0].Writes[0].Row).ID != "item" || w.spanInputs() != "a=1" {
		t.Errorf("there are %d run items, and the spans are %s", len(items), w.spanInputs())
	}
}

func TestAWaveEndsBeforeItsReadsPassTheLimit(t *testing.T) {
	const waveBytes, half = 1000, 500
	for _, c := range []struct {
		needs []int
		want  int
	}{
		{[]int{0, 0, 0}, 3},
		{[]int{half, half, 0, 1}, 3},
		{[]int{0, 3 * waveBytes, 0, 1}, 3},
		{[]int{1, waveBytes}, 1},
	} {
		var jobs []*job
		for _, bytes := range c.needs {
			jobs = append(jobs, &job{needs: &entity.Needs{Bytes: bytes}})
		}
		if wave, waiting := nextWave(jobs, waveBytes); len(wave) != c.want || len(wave)+len(waiting) != len(jobs) {
			t.Errorf("%v: the wave has %d jobs, want %d", c.needs, len(wave), c.want)
		}
	}
}

package deadletter

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const names kafka.Names = "test."

// fixture is a box and a queue over a topic and a bucket in memory.
type fixture struct {
	*testing.T
	box   *Box
	queue Queue
	topic []*kgo.Record
}

func newFixture(t *testing.T) *fixture {
	store := raw.Store{Objects: new(objstore.Memory)}
	monitor := stage.NewMonitor("writer", slog.New(slog.DiscardHandler), nil)
	return &fixture{
		T:     t,
		box:   NewBox("writer", names, store, monitor),
		queue: Queue{Kafka: &kafka.Cluster{Names: names}, Raw: store},
	}
}

func (f *fixture) TryProduce(_ context.Context, record *kgo.Record, done func(*kgo.Record, error)) {
	record.Offset = int64(len(f.topic))
	f.topic = append(f.topic, record)
	done(record, nil)
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// storeEvents puts the payloads into one raw object.
func (f *fixture) storeEvents(payloads ...string) []avro.Pointer {
	object := f.queue.Raw.NewObject(raw.Events, "project", time.Now())
	pointers := make([]avro.Pointer, len(payloads))
	var added []*avro.Pointer
	for i, payload := range payloads {
		pointers[i] = avro.Pointer{ProjectID: "project", Kind: avro.KindTrace, EntityID: "trace", Arrival: row.Time(i)}
		object.Add(&pointers[i], []byte(payload))
		added = append(added, &pointers[i])
	}
	f.must(f.queue.Raw.Put(f.Context(), object, added))
	return pointers
}

// sendAndReplay returns the records that a replay of the letter would send.
func (f *fixture) sendAndReplay(letter Letter, between func()) ([]*kgo.Record, error) {
	f.must(f.box.Send(f.Context(), f, letter))
	between()
	entries := ledgerOf(f.T, f.topic).entries()
	if len(entries) != 1 {
		f.Fatalf("the letters are %+v", entries)
	}
	return f.queue.replayRecords(f.Context(), entries[0])
}

// describe spells a notice by its action, and a forced pointer by its entity and its events.
func (f *fixture) describe(record *kgo.Record) string {
	var notice avro.Notice
	if record.Topic == names.Notices() {
		f.must(avro.Notices.Decode(record.Value, &notice))
		return notice.Action
	}
	var pointer avro.Pointer
	f.must(avro.Pointers.Decode(record.Value, &pointer))
	if !pointer.Force || !pointer.Rebuild {
		f.Errorf("%+v would not be written again", pointer)
	}
	if pointer.Object == "" {
		return pointer.Kind + " " + pointer.EntityID
	}
	frames, err := f.queue.Raw.Read(f.Context(), []*avro.Pointer{&pointer})
	f.must(err)
	payload, err := frames[0].Payload(&pointer)
	f.must(err)
	return string(payload)
}

func TestDecode(t *testing.T) {
	errDamaged := errors.New("damaged")
	errNewer := fmt.Errorf("a record: %w", avro.ErrUnknownSchema)
	tests := []struct {
		name               string
		decodeErr, wantErr error
		isShuttingDown     bool
		letters            int
	}{
		{name: "a good record"},
		{name: "a damaged record is set aside", decodeErr: errDamaged, letters: 1},
		{name: "a record of a newer release waits", decodeErr: errNewer, wantErr: avro.ErrUnknownSchema},
		{name: "a shutdown blames no record", decodeErr: errDamaged, wantErr: errDamaged, isShuttingDown: true},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			f := newFixture(t)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			if test.isShuttingDown {
				cancel()
			}
			decode := func([]byte) error { return test.decodeErr }
			ok, err := f.box.Decode(ctx, f, &kgo.Record{Value: []byte("x")}, decode)
			if ok != (test.decodeErr == nil) || !errors.Is(err, test.wantErr) || len(f.topic) != test.letters {
				t.Errorf("got %v, the error %v and %d letters", ok, err, len(f.topic))
			}
		})
	}
}

func TestALetterOutlivesItsRawObject(t *testing.T) {
	f := newFixture(t)
	var payloads []string
	for i := range sourcesPerRecord + 1 {
		payloads = append(payloads, fmt.Sprint("event ", i))
	}
	sources := f.storeEvents(payloads...)
	letter := Letter{Record: &kgo.Record{}, Cause: strings.Repeat("é", maxCauseBytes), Sources: sources}
	records, err := f.sendAndReplay(letter, func() {
		f.must(f.queue.Raw.Objects.Delete(t.Context(), sources[0].Object))
	})
	f.must(err)
	var replayed []string
	for _, record := range records {
		replayed = append(replayed, f.describe(record))
	}
	if len(f.topic) != 2 || !slices.Equal(replayed, payloads) {
		t.Errorf("%d records replay %q", len(f.topic), replayed)
	}
}

func TestWhatAKeptRecordIsReplayedAs(t *testing.T) {
	f := newFixture(t)
	stored := f.storeEvents("the events")[0]
	gone := stored
	gone.Object = "gone"
	change := func(change avro.Change) []byte { return avro.Changes.Append(nil, &change) }
	notice := func(action, observationType string) []byte {
		return avro.Notices.Append(nil, &avro.Notice{Action: action, TraceID: "t", SpanID: "s", Type: observationType})
	}
	whole := change(avro.Change{Origins: []avro.Pointer{stored}})
	partlyGone := change(avro.Change{Origins: []avro.Pointer{gone, stored}})
	f.must(f.queue.Raw.Objects.Put(t.Context(), "large", whole))

	const rows = "test.rows.traces"
	tests := []struct {
		name, topic  string
		value        []byte
		want, reason string
	}{
		{"a pointer", names.Pointers(), avro.Pointers.Append(nil, &stored), "the events", ""},
		{"a change", rows, whole, "the events", ""},
		{"a large change", rows, change(avro.Change{Object: "large"}), "the events", ""},
		{"a large change that is gone", rows, change(avro.Change{Object: "gone"}), "", "gone is missing"},
		{"a change of which some events are gone", rows, partlyGone, "the events", "gone is missing"},
		{"the copy of an observation", names.Notices(), notice(avro.ActionCopy, "SPAN"), "observation s", ""},
		{"the copy of a root", names.Notices(), notice(avro.ActionCopy, ""), "trace t", ""},
		{"another notice", names.Notices(), notice(avro.ActionLink, ""), avro.ActionLink, ""},
		{"a damaged pointer", names.Overflow(), []byte("x"), "", "cannot be decoded"},
		{"a damaged notice", names.Notices(), []byte("x"), "", "cannot be decoded"},
	}
	for _, test := range tests {
		f.topic = nil
		records, err := f.sendAndReplay(Letter{Record: &kgo.Record{Topic: test.topic, Value: test.value}}, func() {})
		var got string
		for _, record := range records {
			got += f.describe(record)
		}
		reason, _ := errors.AsType[unreplayable](err)
		if got != test.want || (err == nil) != (test.reason == "") || !strings.Contains(string(reason), test.reason) {
			t.Errorf("%s is replayed as %q, with the error %v", test.name, got, err)
		}
	}
}

func TestFilter(t *testing.T) {
	tests := []struct {
		filter Filter
		want   []int64
		err    error
	}{
		{filter: Filter{}, want: []int64{1, 4, 6}},
		{filter: Filter{IDs: []int64{6, 1, 6}}, want: []int64{1, 6}},
		{filter: Filter{ProjectID: "a"}, want: []int64{1, 4}},
		{filter: Filter{ProjectID: "a", Stage: "writer"}, want: []int64{4}},
		{filter: Filter{IDs: []int64{6}, ProjectID: "a"}},
		{filter: Filter{IDs: []int64{1, 2}}, err: ErrNotFound},
	}
	for _, test := range tests {
		entries, err := test.filter.choose([]Entry{
			{ID: 1, ProjectID: "a", Stage: "processor"},
			{ID: 4, ProjectID: "a", Stage: "writer"},
			{ID: 6, ProjectID: "b", Stage: "writer"},
		})
		var got []int64
		for _, entry := range entries {
			got = append(got, entry.ID)
		}
		if !slices.Equal(got, test.want) || !errors.Is(err, test.err) {
			t.Errorf("%+v chooses %v, with the error %v", test.filter, got, err)
		}
	}
}

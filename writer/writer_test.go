package writer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	chgo "github.com/ClickHouse/clickhouse-go/v2"
	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	names                  = kafka.Names("test.")
	codeViolatedConstraint = 469
)

// world is the tables, the deletions and Kafka. It notes each write. ClickHouse refuses the row with the id "bad".
type world struct {
	Store
	claim   *stage.Claim
	deleted []string
	// duringOutage, if set, makes the first insert fail, and is called then.
	duringOutage func(*world)

	writes []string
}

func insert[R any](w *world, table string, rows []*R, idOf func(*R) string) error {
	if len(rows) == 0 {
		return nil
	}
	if during := w.duringOutage; during != nil {
		w.duringOutage = nil
		during(w)
		return errors.New("connection refused")
	}
	var ids []string
	for _, r := range rows {
		ids = append(ids, idOf(r))
	}
	if slices.Contains(ids, "bad") {
		return &chgo.Exception{Code: codeViolatedConstraint, Message: "a secret"}
	}
	w.writes = append(w.writes, table+" "+strings.Join(ids, " "))
	return nil
}

func (w *world) InsertObservations(_ context.Context, rows []*row.Observation) error {
	return insert(w, "rows", rows, func(r *row.Observation) string { return r.ID })
}

func (w *world) InsertEvents(_ context.Context, rows []*row.Event) error {
	return insert(w, "rows", rows, func(r *row.Event) string { return r.SpanID })
}

func (w *world) InsertStaged(_ context.Context, rows []*row.Staged) error {
	return insert(w, "staged", rows, func(r *row.Staged) string { return r.ID })
}

func (w *world) InsertSummaries(_ context.Context, rows []*row.Summary) error {
	return insert(w, "summaries", rows, func(r *row.Summary) string { return r.ID })
}

func (w *world) Sync(context.Context) error { return nil }

func (w *world) DeletedWrites(_ context.Context, writes []deletion.Write) ([]bool, error) {
	deleted := make([]bool, len(writes))
	for i, write := range writes {
		if id := write.Summaries[0].ID; slices.Contains(w.deleted, id) {
			deleted[i] = true
			w.writes = append(w.writes, "delete request "+id)
		}
	}
	return deleted, nil
}

func (w *world) TryProduce(_ context.Context, record *kgo.Record, done func(*kgo.Record, error)) {
	var notice avro.Notice
	var letter avro.DeadLetter
	var change avro.Change
	switch {
	case avro.Notices.Decode(record.Value, &notice) == nil:
		w.writes = append(w.writes, notice.Action+" "+notice.SpanID)
	case avro.Changes.Decode(record.Value, &change) == nil:
		for _, notice := range change.Writes[0].Notices {
			w.writes = append(w.writes, "through the row partition: "+notice.Action+" "+notice.SpanID)
		}
	case avro.DeadLetters.Decode(record.Value, &letter) == nil && !strings.Contains(letter.Cause, "secret"):
		w.writes = append(w.writes, fmt.Sprint("dead letter ", letter.Offset, "/", letter.Item))
	}
	done(record, nil)
}

// observations returns a change with one staged observation for each id.
func observations(owner uint64, ids ...string) []byte {
	change := avro.Change{Owner: owner}
	for _, id := range ids {
		change.Writes = append(change.Writes, avro.Write{
			Row:       avro.Observations.Append(nil, &row.Observation{ID: id}),
			Staged:    &row.Attribution{},
			Summaries: []row.Summary{{ID: id}},
			Notices:   []avro.Notice{{Action: avro.ActionCopy, SpanID: id}},
		})
	}
	return encode(change)
}

// span returns a change with one row of events_full, and a tombstone.
func span(id string) []byte {
	return encode(avro.Change{Writes: []avro.Write{{
		Row:        avro.Events.Append(nil, &row.Event{SpanID: id}),
		Tombstones: [][]byte{avro.Events.Append(nil, &row.Event{SpanID: "old-" + id})},
		Summaries:  []row.Summary{{ID: id}},
	}}})
}

func encode(change avro.Change) []byte { return avro.Changes.Append(nil, &change) }

func TestWhatABatchWrites(t *testing.T) {
	type records = [][]byte
	storedA := []string{"rows a", "staged a", "summaries a", "copy a"}
	ofNewerRelease := observations(0, "a")
	ofNewerRelease[5]++
	tests := []struct {
		name    string
		records records
		// isSpans chooses the writer of events_full, in place of that of observations.
		isSpans      bool
		began        string
		backlog      int64
		deleted      []string
		duringOutage func(*world)
		afterInsert  func(*world)

		want   []string
		commit string
		err    error
	}{
		{
			name:    "summaries follow the rows, and notices follow the summaries",
			records: records{observations(0, "a"), observations(0, "b")},
			want:    []string{"rows a b", "staged a b", "summaries a b", "copy a", "copy b"},
		},
		{
			name:    "a barrier shuts out the former owner, and is committed",
			records: records{encode(avro.Change{Owner: 2, Barrier: true}), observations(1, "b"), observations(2, "a")},
			want:    storedA,
			commit:  "owner=2 layout=0",
		},
		{
			name:    "the committed fence holds",
			records: records{observations(1, "b"), observations(2, "a")},
			began:   "owner=2 layout=0",
			want:    storedA,
			commit:  "owner=2 layout=0",
		},
		{
			name:    "a large change is read from its object",
			records: records{encode(avro.Change{Object: "large"})},
			want:    storedA,
		},
		{
			name: "what cannot be read is set aside",
			records: records{
				[]byte("x"),
				encode(avro.Change{Object: "gone"}),
				encode(avro.Change{Writes: []avro.Write{{}, {Row: []byte("x")}}}),
				observations(0, "a"),
			},
			want: append([]string{"dead letter 0/0", "dead letter 1/0", "dead letter 2/0"}, storedA...),
		},
		{
			name:    "a record of a newer release waits for an upgrade",
			records: records{observations(0, "a"), ofNewerRelease},
			err:     avro.ErrUnknownSchema,
		},
		{
			name:    "a refused row is set aside alone, and gets no summary",
			records: records{observations(0, "a", "bad", "c")},
			want:    []string{"rows a", "dead letter 0/1", "rows c", "staged a c", "summaries a c", "copy a", "copy c"},
		},
		{
			name:    "what is deleted is not stored",
			records: records{observations(0, "a", "b")},
			deleted: []string{"b"},
			want:    append([]string{"delete request b"}, storedA...),
		},
		{
			name:         "what is deleted during an outage is not stored",
			records:      records{observations(0, "a", "b")},
			duringOutage: func(w *world) { w.deleted = []string{"b"} },
			want:         append([]string{"delete request b"}, storedA...),
		},
		{
			name:         "a partition that is lost during an outage is left to its next owner",
			records:      records{observations(0, "a")},
			duringOutage: func(w *world) { w.claim.End() },
			want:         []string{"through the row partition: repeated a"},
		},
		{
			name:    "after a lost partition, rows are rechecked and so are deletions",
			records: records{observations(0, "a")},
			afterInsert: func(w *world) {
				w.claim.End()
				w.deleted = []string{"a"}
			},
			want: append(slices.Clone(storedA), "through the row partition: repeated a", "delete request a"),
		},
		{
			name:    "spans that an earlier owner may have inserted are rechecked",
			records: records{span("a"), span("b")},
			isSpans: true,
			backlog: 1,
			want:    []string{"rows a old-a b old-b", "summaries a b", "repeated a", "repeated old-a"},
		},
		{
			name:         "spans whose insert was retried are rechecked",
			records:      records{span("a")},
			isSpans:      true,
			duringOutage: func(*world) {},
			want:         []string{"rows a old-a", "summaries a", "repeated a", "repeated old-a"},
		},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				table := row.Observations
				if test.isSpans {
					table = row.EventsFull
				}
				w := &world{claim: stage.NewClaim("rows", 0), deleted: test.deleted, duringOutage: test.duringOutage}
				w.claim.Began.Metadata = test.began
				w.claim.Backlog = test.backlog
				batch := &stage.PartitionBatch{Claim: w.claim}
				for offset, value := range test.records {
					batch.Records = append(batch.Records, &kgo.Record{Offset: int64(offset), Value: value})
				}
				// The time limit ends a handler that retries for ever.
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				err := w.run(ctx, table, batch, test.afterInsert)
				if diff := cmp.Diff(test.want, w.writes); diff != "" || !errors.Is(err, test.err) {
					t.Errorf("the error is %v, and the writes are (-want +got):\n%s", err, diff)
				}
				if test.commit != "" && batch.Metadata != test.commit {
					t.Errorf("the commit has the metadata %q", batch.Metadata)
				}
			})
		})
	}
}

// run takes a batch through a handler as a stage does.
func (w *world) run(ctx context.Context, table string, batch *stage.PartitionBatch, afterInsert func(*world)) error {
	objects := new(objstore.Memory)
	if err := objects.Put(ctx, "large", observations(0, "a")); err != nil {
		return err
	}
	pending, err := New(Config{
		Table:     table,
		Kafka:     &kafka.Cluster{Names: names},
		Store:     w,
		Deletions: w,
		Raw:       raw.Store{Objects: objects},
		Monitor:   stage.NewMonitor(kafka.Writer(table), slog.New(slog.DiscardHandler), nil),
	}).NewHandler(w)(ctx, []*stage.PartitionBatch{batch})
	if err != nil {
		return err
	}
	if err := pending.Wait(ctx); err != nil {
		return err
	}
	if afterInsert != nil {
		afterInsert(w)
	}
	if batch.Ended() {
		return pending.Lost(ctx, batch)
	}
	return nil
}

func TestWeigh(t *testing.T) {
	tests := []struct {
		name              string
		value             []byte
		extraBytes, items int
	}{
		{name: "three writes", value: observations(0, "a", "b", "c"), items: 3},
		{name: "by reference", value: encode(avro.Change{Object: "o", Size: 5 << 20}), extraBytes: 5 << 20, items: 1},
		{name: "a negative size", value: encode(avro.Change{Size: -1 << 40}), items: 1},
		{name: "damaged", value: []byte("x"), items: 1},
	}
	for _, test := range tests {
		want := stage.Weight{Bytes: len(test.value) + test.extraBytes, Items: test.items}
		if got := weigh(&kgo.Record{Value: test.value}); got != want {
			t.Errorf("%s: got %+v, want %+v", test.name, got, want)
		}
	}
}

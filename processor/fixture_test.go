package processor

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/fence"
	"github.com/tracefold/tracefold/internal/pipeline/media"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
	"github.com/tracefold/tracefold/internal/rules/entity"
	"github.com/tracefold/tracefold/internal/rules/otlp"
	"github.com/tracefold/tracefold/internal/rules/pricing"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	names        = kafka.Names("test.")
	waitingBytes = 64 << 10
)

// world is all that a processor talks to. Its tables are empty, nothing is deleted, and its writers commit at once.
// The simulation in tests/sim covers the processor together with the other stages.
type world struct {
	// producedAt is the timestamp of the next records.
	producedAt time.Time

	// A call of a method that world does not have fails the test.
	Tables
	Deletions

	t             *testing.T
	store         raw.Store
	processor     *Processor
	handler       *handler
	handle        stage.Handler
	overflowClaim *stage.Claim
	claim         *stage.Claim
	offset        int64
	leaving       bool

	partitionCount int32
	tenant         catalog.Tenant
	fieldLimit     int
	// overflowGate, if set, holds up every overflow until it is closed.
	overflowGate   chan struct{}
	overflowPanics bool
	// lookupGate, if set, holds up the lookups of the entity "giant" until it is closed.
	lookupGate chan struct{}
	// These errors, if set, are those of every lookup, and of every read of spans.
	lookupError, spansError error
	// knownDown is a table whose writer reports its trouble.
	knownDown string

	mu     sync.Mutex
	topics map[string][]*kgo.Record
	// stopped are the tables whose writers commit nothing, and stored counts each table's records that are committed.
	stopped []string
	stored  map[string]int
	// An insert is all the spans that their writer commits at once.
	inserts, mostMonthsInAnInsert int
}

func newWorld(t *testing.T) *world {
	w := &world{
		t:              t,
		store:          raw.Store{Objects: new(objstore.Memory)},
		claim:          stage.NewClaim(names.Pointers(), 0),
		overflowClaim:  stage.NewClaim(names.Overflow(), 0),
		stored:         map[string]int{},
		partitionCount: 1,
		fieldLimit:     1 << 30,
		topics:         map[string][]*kgo.Record{},
	}
	budget := DefaultBudget
	budget.Waiting = waitingBytes
	w.processor = New(Config{
		Kafka:        &kafka.Cluster{Names: names},
		Tables:       w,
		Raw:          w.store,
		Catalog:      w,
		Media:        w,
		Deletions:    w,
		Monitor:      stage.NewMonitor(kafka.Processor, slog.New(slog.DiscardHandler), nil),
		Budget:       budget,
		Limits:       DefaultLimits,
		WriterIsDown: func(table string) bool { return table == w.knownDown },
		Sources:      NewSources(),
		RootWait:     DefaultRootWait,
		Retention:    time.Hour,
	})
	w.handler = w.processor.newHandler(w, w.commits)
	w.handle = w.handler.handle
	return w
}

func (w *world) States(_ context.Context, keys []entity.Key) (map[entity.Key][]row.Summary, error) {
	if w.lookupGate != nil && keys[0].ID == "giant" {
		<-w.lookupGate
	}
	return nil, w.lookupError
}

func (w *world) Probe(context.Context, string) error { return w.spansError }

func (w *world) Spans(context.Context, []row.SpanKey) ([]row.Event, error) { return nil, w.spansError }

func (w *world) Sync(context.Context) error       { return nil }
func (w *world) Concerns(string) bool             { return false }
func (w *world) SyncSource(context.Context) error { return nil }
func (w *world) PartitionCount() int32            { return w.partitionCount }
func (w *world) Tenant(string) catalog.Tenant     { return w.tenant }
func (w *world) Prices() *pricing.Book            { return pricing.Default() }
func (w *world) FieldLimit() int                  { return w.fieldLimit }

func (w *world) Inflate(_ context.Context, _, value string) (string, error) { return value, nil }

func (w *world) Overflow(_ context.Context, link media.Link, _ string) (string, error) {
	if w.overflowPanics {
		panic("secret")
	}
	if w.overflowGate != nil {
		<-w.overflowGate
	}
	return fmt.Sprintf("%s of %s", link.Field, link.ObservationID), nil
}

func (w *world) TryProduce(_ context.Context, record *kgo.Record, done func(*kgo.Record, error)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	record.Offset = int64(len(w.topics[record.Topic]))
	w.topics[record.Topic] = append(w.topics[record.Topic], record)
	done(record, nil)
}

func (w *world) records(topic string) []*kgo.Record {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.topics[topic]
}

// stopWriters lets the writers of all other tables run.
func (w *world) stopWriters(tables ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped = tables
}

// write has a table's writer take all that it has been sent, unless it is stopped. It returns what is committed.
func (w *world) write(table string) []*kgo.Record {
	w.mu.Lock()
	defer w.mu.Unlock()
	records := w.topics[names.Rows(table)]
	if slices.Contains(w.stopped, table) {
		return records[:w.stored[table]]
	}
	months := map[month]bool{}
	for _, record := range records[w.stored[table]:] {
		for _, write := range decoded(w.t, avro.Changes, record.Value).Writes {
			if table == row.EventsFull && len(write.Row) > 0 {
				months[monthAt(decoded(w.t, avro.Events, write.Row).StartTime.Std())] = true
			}
		}
	}
	w.inserts += min(len(months), 1)
	w.mostMonthsInAnInsert = max(w.mostMonthsInAnInsert, len(months))
	w.stored[table] = len(records)
	return records
}

func (w *world) commits(_ context.Context, writers kafka.Stage) (map[int32]kafka.Commit, error) {
	commits := map[int32]kafka.Commit{}
	for _, table := range kafka.Tables {
		if kafka.Writer(table) != writers.Name {
			continue
		}
		for _, record := range w.write(table) {
			writerFence := fence.Parse(commits[record.Partition].Metadata)
			writerFence.Admit(decoded(w.t, avro.Changes, record.Value))
			commits[record.Partition] = kafka.Commit{Offset: record.Offset + 1, Metadata: writerFence.String()}
		}
	}
	return commits, nil
}

func decoded[T any](t *testing.T, codec *avro.Codec[T], data []byte) *T {
	value := new(T)
	if err := codec.Decode(data, value); err != nil {
		t.Error(err)
	}
	return value
}

// pointer stores a payload, and returns the encoded pointer to it.
func (w *world) pointer(kind, id string, payload []byte) []byte {
	return w.pointerLike(avro.Pointer{Kind: kind, EntityID: id}, payload)
}

func (w *world) pointerLike(pointer avro.Pointer, payload []byte) []byte {
	pointer.ProjectID = "p"
	pointer.Events = 1
	pointer.Arrival = row.TimeOf(time.Now())
	object := w.store.NewObject(raw.Events, "p", time.Now())
	object.Add(&pointer, payload)
	if err := w.store.Put(w.t.Context(), object, []*avro.Pointer{&pointer}); err != nil {
		w.t.Fatal(err)
	}
	return avro.Pointers.Append(nil, &pointer)
}

// span returns the pointer to one child span with the given input.
func (w *world) span(traceID, spanID, input string) []byte {
	const request = `{"resourceSpans":[{"scopeSpans":[{"spans":[{"traceId":%q,"spanId":%q,"parentSpanId":"root",
		"attributes":[{"key":"langfuse.observation.input","value":{"stringValue":%q}}]}]}]}]}`
	export, err := otlp.SplitJSON(fmt.Appendf(nil, request, traceID, spanID, input), 1<<30)
	if err != nil {
		w.t.Fatal(err)
	}
	return w.pointer(avro.KindSpans, traceID, export.Traces[0].Payload)
}

// start hands one batch of records to the processor.
func (w *world) start(values ...[]byte) (*stage.PartitionBatch, stage.Pending, error) {
	batch := &stage.PartitionBatch{Claim: w.claim, Leaving: w.leaving}
	for _, value := range values {
		record := &kgo.Record{Topic: w.claim.Topic, Offset: w.offset, Timestamp: w.producedAt, Value: value}
		batch.Records = append(batch.Records, record)
		w.offset++
	}
	batch.Next = w.offset
	pending, err := w.handle(w.t.Context(), []*stage.PartitionBatch{batch})
	return batch, pending, err
}

// process handles one batch to its end.
func (w *world) process(values ...[]byte) *stage.PartitionBatch {
	batch, pending, err := w.start(values...)
	if err == nil {
		err = pending.Wait(w.t.Context())
	}
	if err != nil {
		w.t.Fatal(err)
	}
	return batch
}

// changes returns what has been sent to a table, without the barriers.
func (w *world) changes(table string) (changes []*avro.Change) {
	for _, record := range w.records(names.Rows(table)) {
		if change := decoded(w.t, avro.Changes, record.Value); !change.Barrier {
			changes = append(changes, change)
		}
	}
	return changes
}

// spanInputs describes the spans that have been sent, in order.
func (w *world) spanInputs() string {
	var described []string
	for _, change := range w.changes(row.EventsFull) {
		for _, write := range change.Writes {
			if len(write.Row) > 0 {
				event := decoded(w.t, avro.Events, write.Row)
				described = append(described, event.SpanID+"="+event.Input)
			}
		}
	}
	return strings.Join(described, ", ")
}

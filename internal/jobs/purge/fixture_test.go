//go:build !quick

package purge

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/ddl"
	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/embedded/broker"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/pipeline/media"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
	"github.com/tracefold/tracefold/internal/rules/entity"
	"github.com/tracefold/tracefold/testenv"
)

const patience = 4 * time.Minute

var (
	scope testenv.Scope
	quiet = slog.New(slog.DiscardHandler)
	// The purger of every test has only the rights that Langfuse documents.
	sharedClickHouse = sync.OnceValues(func() (*testenv.ClickHouseServer, clickhouse.Config) {
		return testenv.ClickHouseWithLangfuseGrants(&scope)
	})
)

func TestMain(m *testing.M) { os.Exit(scope.Run(m)) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// bucket is a directory that remembers which keys were read, and can refuse to delete some.
type bucket struct {
	objstore.Store
	read sync.Map
	// undeletable is a part of the keys that cannot be deleted.
	undeletable atomic.Pointer[string]
}

func (b *bucket) Get(ctx context.Context, key string, offset, length int64) ([]byte, error) {
	b.read.Store(key, true)
	return b.Store.Get(ctx, key, offset, length)
}

func (b *bucket) Delete(ctx context.Context, keys ...string) error {
	if part := b.undeletable.Load(); part != nil && strings.Contains(strings.Join(keys, " "), *part) {
		return errors.New("access denied")
	}
	return b.Store.Delete(ctx, keys...)
}

// fixture is an installation without a pipeline: the tests write rows and objects themselves.
type fixture struct {
	Config
	t      *testing.T
	bucket *bucket
	media  *media.Store
	Client *kgo.Client
	// admin has all rights in the fixture's database, and limited only Langfuse's.
	admin, limited *clickhouse.Client
	pageSize       int
	// writersPaused keeps the stages' offsets where they are.
	writersPaused atomic.Bool
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	server, limited := sharedClickHouse()
	full := server.Config
	full.Database = "test_" + rand.Text()
	limited.Database = full.Database
	f := &fixture{
		t:       t,
		bucket:  &bucket{Store: must(objstore.OpenDir(t.TempDir()))},
		admin:   testenv.OpenClickHouse(t, full),
		limited: testenv.OpenClickHouse(t, limited),
	}
	f.check(ddl.Migrate(t.Context(), f.admin, slog.Default()))
	f.newKafka()
	return f
}

func (f *fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// newKafka gives the fixture an empty Kafka, and with that an empty catalog.
func (f *fixture) newKafka() {
	ctx := f.t.Context()
	b := must(broker.Start(f.t.TempDir(), "secret", quiet))
	f.t.Cleanup(b.Close)
	config := kafka.Config{Brokers: []string{b.Address()}, DialEmbedded: broker.Dialer("secret"), Prefix: "test."}
	cluster := must(kafka.Open(config, quiet))
	client := must(cluster.Client())
	f.t.Cleanup(client.Close)
	f.check(cluster.CreateTopics(ctx, kadm.NewClient(client), 1))
	current := must(catalog.Open(ctx, cluster, raw.Store{Objects: must(objstore.OpenDir(f.t.TempDir()))}, quiet))
	f.t.Cleanup(current.Close)
	f.media = media.New(media.Config{Objects: f.bucket})
	f.Client = client
	store := raw.Store{Objects: f.bucket}
	f.Config = Config{
		Service:    deletion.New(current, store, deletion.MarkersIn(f.limited)),
		Stores:     StoresOn(cluster, client, f.limited, store, quiet),
		Media:      f.media,
		Monitor:    stage.NewMonitor("deletion", quiet, prometheus.NewRegistry()),
		EraseAfter: time.Hour,
	}
}

// eraseAtOnce also has ClickHouse delete old parts without delay.
func (f *fixture) eraseAtOnce() {
	f.EraseAfter = 0
	for _, t := range tables {
		f.exec("ALTER TABLE " + t.name + " MODIFY SETTING old_parts_lifetime = 0, cleanup_delay_period = 1, " +
			"max_cleanup_delay_period = 1, cleanup_delay_period_random_add = 0")
	}
}

// start runs a purger until the test ends or stop is called.
func (f *fixture) start() (stop func()) {
	ctx, cancel := context.WithCancel(f.t.Context())
	var running sync.WaitGroup
	purger := New(f.Config)
	purger.pageSize = cmp.Or(f.pageSize, defaultPageSize)
	running.Go(func() { purger.Run(ctx) })
	running.Go(func() { f.commitAsWriters(ctx, purger) })
	stop = func() {
		cancel()
		running.Wait()
	}
	f.t.Cleanup(stop)
	return stop
}

// commitAsWriters does to the row topics what the writers and the sweeper would. A failure is made up for next time.
func (f *fixture) commitAsWriters(ctx context.Context, p *Purger) {
	for range pace.Every(ctx, 500*time.Millisecond) {
		all, _ := p.readPositions(ctx, writerStages()...)
		for name, partitions := range all {
			writer, at := p.Names.Stage(name), partitions[0]
			if at.Committed == at.End || f.writersPaused.Load() {
				continue
			}
			commits, cuts := kadm.Offsets{}, kadm.Offsets{}
			commits.AddOffset(writer.Topic, 0, at.End, -1)
			cuts.AddOffset(writer.Topic, 0, at.End-1, -1)
			_, _ = kadm.NewClient(f.Client).DeleteRecords(ctx, cuts)
			_ = kadm.NewClient(f.Client).CommitAllOffsets(ctx, writer.Group, commits)
		}
	}
}

func (f *fixture) exec(statement string) {
	f.t.Helper()
	f.check(f.admin.Exec(f.t.Context(), statement))
}

// lines returns the rows of a query's result, joined by spaces.
func (f *fixture) lines(query string) string {
	f.t.Helper()
	var out strings.Builder
	f.check(f.admin.Stream(f.t.Context(), query, "TabSeparatedRaw", &out))
	return strings.Join(strings.Fields(out.String()), " ")
}

func (f *fixture) want(query, want string) {
	f.t.Helper()
	if got := f.lines(query); got != want {
		f.t.Errorf("%s gives %q, want %q", query, got, want)
	}
}

func (f *fixture) await(query, want string) {
	f.t.Helper()
	f.eventually(func() error {
		if got := f.lines(query); got != want {
			return fmt.Errorf("%s gives %q, want %q", query, got, want)
		}
		return nil
	})
}

func (f *fixture) eventually(test func() error) {
	f.t.Helper()
	testenv.Eventually(f.t, patience, func() error {
		err := test()
		if err != nil {
			time.Sleep(200 * time.Millisecond)
			return fmt.Errorf("%w; the purger's last error: %s", err, f.Monitor.Status().LastError)
		}
		return nil
	})
}

func (f *fixture) awaitState(projectID, id, state string) deletion.Status {
	f.t.Helper()
	var status deletion.Status
	f.eventually(func() error {
		status = must(f.Journal().Find(f.t.Context(), projectID, id)).Status()
		if status.State != state {
			return fmt.Errorf("the deletion is %+v, want the state %s", status, state)
		}
		return nil
	})
	return status
}

// trace is a row in traces, and a span in the events tables.
type trace struct {
	project, id, user, session string
	age                        time.Duration
}

func stamps(age time.Duration) row.Stamps {
	at := row.TimeOf(time.Now().Add(-age - time.Minute)).Floor(row.Millisecond)
	return row.Stamps{CreatedAt: at, UpdatedAt: at, EventTS: at}
}

func (f *fixture) insertTraces(traces ...trace) {
	var rows []*row.Trace
	var spans []*row.Event
	for _, t := range traces {
		s := stamps(t.age)
		rows = append(rows, &row.Trace{
			ProjectID: t.project, ID: t.id, Timestamp: s.CreatedAt, UserID: &t.user, SessionID: &t.session, Stamps: s,
		})
		span := &row.Event{ProjectID: t.project, TraceID: t.id, SpanID: "span", StartTime: s.CreatedAt, Stamps: s}
		span.UserID = t.user
		span.SessionID = t.session
		spans = append(spans, span)
	}
	f.check(clickhouse.Insert(f.t.Context(), f.admin, row.Traces, rows))
	f.check(clickhouse.Insert(f.t.Context(), f.admin, row.EventsFull, spans))
}

func (f *fixture) insertScore(score row.Score) {
	score.ProjectID = "p"
	score.Stamps = stamps(0)
	score.Timestamp = score.CreatedAt
	f.check(clickhouse.Insert(f.t.Context(), f.admin, row.Scores, []*row.Score{&score}))
}

// putObject stores a raw object with a range for each trace, and returns pointers that Kafka does not have.
func (f *fixture) putObject(area string, traces ...trace) []*avro.Pointer {
	now := time.Now()
	object := f.Raw.NewObject(area, traces[0].project, now)
	var pointers []*avro.Pointer
	for _, t := range traces {
		p := &avro.Pointer{ProjectID: t.project, Kind: avro.KindTrace, EntityID: t.id, Arrival: row.TimeOf(now)}
		object.Add(p, fmt.Appendf(nil, `[{"id":"e","type":"trace-create","timestamp":%q,"body":{"id":%q,"userId":%q}}]`,
			now.UTC().Format(time.RFC3339), t.id, t.user))
		pointers = append(pointers, p)
	}
	f.check(f.Raw.Put(f.t.Context(), object, pointers))
	return pointers
}

func (f *fixture) produce(topic string, value []byte) {
	f.check(kafka.Send(f.Client, &kgo.Record{Topic: topic, Value: value})(f.t.Context()))
}

// commitPointers does what the processor would once it has applied all pointers.
func (f *fixture) commitPointers() {
	processor := f.Names.Stage(kafka.Processor)
	commits := kadm.Offsets{}
	commits.AddOffset(processor.Topic, 0, must(f.Topics.Positions(f.t.Context(), processor))[0].End, -1)
	f.check(kadm.NewClient(f.Client).CommitAllOffsets(f.t.Context(), processor.Group, commits))
}

// insertSummary makes a pointer's entity look stored.
func (f *fixture) insertSummary(p *avro.Pointer) {
	summary := &row.Summary{Key: entity.KeyOf(p).Hash(), ProjectID: p.ProjectID, Kind: p.Kind, ID: p.EntityID}
	f.check(clickhouse.Insert(f.t.Context(), f.admin, row.Summaries, []*row.Summary{summary}))
}

func (f *fixture) producePointers(pointers ...*avro.Pointer) {
	for _, p := range pointers {
		f.produce(f.Names.Pointers(), avro.Pointers.Append(nil, p))
	}
}

package api

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/langfuse/postgres"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/rules/pricing"
)

// hook runs before a write, which fails if the hook does. A test can also make it block.
type hook func() error

func (h hook) run() error {
	if h == nil {
		return nil
	}
	return h()
}

type fakeBucket struct {
	objstore.Memory
	beforePut hook
}

func (b *fakeBucket) Put(ctx context.Context, key string, data []byte) error {
	ran := make(chan error, 1)
	go func() { ran <- b.beforePut.run() }()
	select {
	case err := <-ran:
		if err != nil {
			return err
		}
	case <-ctx.Done():
		return ctx.Err()
	}
	return b.Memory.Put(ctx, key, data)
}

type fakeKafka struct {
	beforeAck hook

	mu      sync.Mutex
	records []*kgo.Record
}

func (k *fakeKafka) TryProduce(_ context.Context, record *kgo.Record, done func(*kgo.Record, error)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.records = append(k.records, record)
	go func() { done(record, k.beforeAck.run()) }()
}

// offered returns the records that Kafka has been given, whether or not it has acknowledged them.
func (k *fakeKafka) offered() []*kgo.Record {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.records)
}

// fakeCatalog has a project for every public key "pk-ID", whose secret key is "sk-ID".
type fakeCatalog struct {
	tenant   catalog.Tenant
	models   fakeTable[pricing.Model]
	attached bool
	onSync   hook
}

func (c *fakeCatalog) Authenticate(_ context.Context, given catalog.Credentials) (catalog.Key, catalog.Project, error) {
	id, known := strings.CutPrefix(given.Public, "pk-")
	switch {
	case !known || (!given.PublicOnly && given.Secret != "sk-"+id):
		return catalog.Key{}, catalog.Project{}, catalog.ErrBadKey
	case id == "blocked":
		return catalog.Key{}, catalog.Project{}, catalog.ErrBlocked
	}
	return catalog.Key{PublicKey: given.Public, ProjectID: id}, catalog.Project{ID: id}, nil
}

func (*fakeCatalog) AuthenticateOrganization(catalog.Credentials) (catalog.Key, error) {
	return catalog.Key{}, catalog.ErrWrongKind
}

func (c *fakeCatalog) SyncProjects() error          { return c.onSync.run() }
func (c *fakeCatalog) Tenant(string) catalog.Tenant { return c.tenant }
func (c *fakeCatalog) Attached() bool               { return c.attached }
func (c *fakeCatalog) ProjectCount() int            { return 1 }
func (c *fakeCatalog) Prices() *pricing.Book {
	return pricing.BookOf(slices.Collect(maps.Values(c.models)))
}

type fakeTable[T any] map[string]T

func (t fakeTable[T]) Get(id string) (T, bool) {
	item, found := t[id]
	return item, found
}

func (t fakeTable[T]) Where(match func(T) bool) []T {
	return slices.DeleteFunc(slices.Collect(maps.Values(t)), func(item T) bool { return !match(item) })
}

func (t fakeTable[T]) Put(_ context.Context, id string, item T) error {
	t[id] = item
	return nil
}

func (t fakeTable[T]) Delete(_ context.Context, id string) error {
	delete(t, id)
	return nil
}

// fakeRows has the protected score "graded", and the observation "stored" of the trace "its-trace".
type fakeRows struct{}

func (fakeRows) ProtectedScores(context.Context, string, []string) (map[string]bool, error) {
	return map[string]bool{"graded": true}, nil
}

func (fakeRows) TraceOf(_ context.Context, _, observationID string) (string, error) {
	return map[string]string{"stored": "its-trace"}[observationID], nil
}

// fakeDatasets has one item, "question".
type fakeDatasets struct{ runs []postgres.Run }

func (*fakeDatasets) FindItem(_ context.Context, projectID, id string, _ *time.Time) (*row.RunItem, error) {
	if id != "question" {
		return nil, postgres.ErrNoItem
	}
	return &row.RunItem{ProjectID: projectID, DatasetID: "quiz", ItemID: id, ItemInput: new("ask " + secret)}, nil
}

func (d *fakeDatasets) JoinRun(_ context.Context, item *row.RunItem, run postgres.Run) error {
	d.runs = append(d.runs, run)
	item.RunID = "run"
	item.RunDescription = run.Description
	return nil
}

// fakeDeletions notes each deleted thing as "KIND PROJECT ID".
type fakeDeletions struct {
	deleted []string
	err     error
}

func (d *fakeDeletions) note(kind, projectID string, ids []string) (string, error) {
	for _, id := range ids {
		d.deleted = append(d.deleted, kind+" "+projectID+" "+id)
	}
	return "request", d.err
}

func (d *fakeDeletions) DeleteTraces(_ context.Context, projectID string, ids ...string) (string, error) {
	return d.note("trace", projectID, ids)
}

func (d *fakeDeletions) DeleteScores(_ context.Context, projectID string, ids ...string) (string, error) {
	return d.note("score", projectID, ids)
}

func (d *fakeDeletions) DeleteUsers(_ context.Context, projectID string, ids ...string) (string, error) {
	return d.note("user", projectID, ids)
}

func (d *fakeDeletions) Concerns(string) bool { return len(d.deleted) > 0 }

func (d *fakeDeletions) Deleted(_ context.Context, traces []deletion.Trace) (map[deletion.Trace]bool, error) {
	deleted := map[deletion.Trace]bool{}
	for _, trace := range traces {
		deleted[trace] = slices.Contains(d.deleted, "trace "+trace.ProjectID+" "+trace.ID)
	}
	return deleted, d.err
}

func (d *fakeDeletions) Find(_ context.Context, projectID, id string) (*deletion.Request, error) {
	if projectID != "shop" || id != "request" {
		return nil, deletion.ErrNotFound
	}
	request := deletion.NewRequest(projectID, deletion.OriginSender)
	request.Error = "dial clickhouse.internal"
	return request, nil
}

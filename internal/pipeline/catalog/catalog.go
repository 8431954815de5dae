// Package catalog holds projects, keys, prices and operators' settings, and a copy of them in memory.
//
// A Kafka topic orders the changes and spreads them. The bucket has every change before it is acknowledged, and a
// copy is the merge of both, so the topic may be trimmed or lost. A start reads the topic only from a bookmark on.
package catalog

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/rules/pricing"
	"github.com/tracefold/tracefold/internal/rules/scoreconfig"
)

// writeTimeout is how long a change waits for Kafka, and then for the bucket.
const writeTimeout = 10 * time.Second

// Topic is the catalog's log, which has one partition.
type Topic interface {
	Name() string
	// Start returns the offset of the first record that is left, and End the offset that the next record will get.
	Start(context.Context) (int64, error)
	End(context.Context) (int64, error)
	// Append adds records in order, keeps their timestamps and headers, and sets their offsets. After an error, any of
	// them may still be added.
	Append(context.Context, []*kgo.Record) error
	// Follow calls f with the records from an offset on, in order, and waits for more. It returns when ctx ends, when
	// f fails, or when the next record has been lost.
	Follow(ctx context.Context, offset int64, f func([]*kgo.Record) error) error
	// UntilRemade returns a context that also ends when the topic has been deleted and created again.
	UntilRemade(context.Context) (context.Context, context.CancelFunc)
	Close()
}

// Catalog follows the topic until it is closed. It is safe for concurrent use.
type Catalog struct {
	// Projects are filed by id, and Keys by public key.
	Projects *Table[Project]
	Keys     *Table[Key]
	uses     keyUses
	// Models are the projects' own, and Imported are those of a price list, both by id.
	Models, Imported *Table[pricing.Model]
	ScoreConfigs     *Table[scoreconfig.Config]
	// Connectors are filed by the stage's name, and Tenants by project id. Both are absent until an operator acts.
	Connectors *Table[Connector]
	Tenants    *Table[Tenant]
	// Replays are filed by their id.
	Replays *Table[Replay]
	// Exports are filed by their id.
	Exports *Table[Export]
	// Gaps are filed by their id.
	Gaps            *Table[Gap]
	partitionCounts *Table[int32]
	// pseudonymKeys are secret, and are filed by ids that sort by age.
	pseudonymKeys *Table[string]
	// Deletions says which projects have had something deleted, or have a retention.
	Deletions Deletions
	langfuse  *Table[Langfuse]
	feed      *Table[Feed]

	// source is nil unless Attach was called.
	source Source
	syncs  singleflight.Group

	topic  Topic
	store  raw.Store
	log    *slog.Logger
	tables map[string]func(avro.CatalogEntry) error
	// stop ends the goroutines that running waits for.
	stop    context.CancelFunc
	running sync.WaitGroup

	// deciding is held during a conditional write, because two at once would only make each other void.
	deciding *semaphore.Weighted

	// saving is held during a save. It guards the key of the last whole snapshot that this process has written or
	// found, and the increments that it has written since, oldest first.
	saving     *semaphore.Weighted
	wholeKey   string
	increments []increment

	// mu also guards the tables' items.
	mu       sync.RWMutex
	versions versions
	// unsaved holds the items that the bucket is not known to have.
	unsaved map[itemKey]versioned
	// next is the offset of the first entry that is not applied yet.
	next int64
	// start is where the topic began when the copy started to read it, and last is the last record that it has read.
	start int64
	last  *kgo.Record
	// bookmarked is the offset that the last bookmark reaches, as far as this process knows.
	bookmarked int64
	// partial says that the topic has a record of partialKind.
	partial bool
	// mayBeAhead is false once the topic is known to have all that the copy has.
	mayBeAhead bool
	// startOver makes the copy read the topic anew.
	startOver context.CancelFunc
	// stuck is why the copy is not whole, or nil.
	stuck error
	// advanced is closed and replaced when next or stuck changes.
	advanced chan struct{}

	bookMu sync.Mutex
	book   *pricing.Book
	// bookAt is the sum of the model tables' changes when book was built.
	bookAt int
}

// OpenTopic is Open for any topic. The catalog closes the topic, also if OpenTopic fails.
func OpenTopic(ctx context.Context, topic Topic, store raw.Store, log *slog.Logger) (*Catalog, error) {
	c := &Catalog{
		topic:    topic,
		store:    store,
		log:      log,
		tables:   map[string]func(avro.CatalogEntry) error{},
		deciding: semaphore.NewWeighted(1),
		saving:   semaphore.NewWeighted(1),
		unsaved:  map[itemKey]versioned{},
		versions: newVersions(),
		next:     notReading,
		advanced: make(chan struct{}),
	}
	c.Projects = newTable[Project](c, "project")
	c.Keys = newTable[Key](c, "key")
	c.uses = keyUses{saved: newTable[time.Time](c, "key_use"), pending: map[string]time.Time{}}
	c.Models = newTable[pricing.Model](c, "model")
	c.Imported = newTable[pricing.Model](c, "imported_model")
	c.ScoreConfigs = newTable[scoreconfig.Config](c, "score_config")
	c.Connectors = newTable[Connector](c, "connector")
	c.Tenants = newTable[Tenant](c, "tenant")
	c.Replays = newTable[Replay](c, replayKind)
	c.Exports = newTable[Export](c, "export")
	c.Gaps = newTable[Gap](c, "gap")
	c.partitionCounts = newTable[int32](c, "layout")
	c.pseudonymKeys = newTable[string](c, "pseudonym_key")
	c.Deletions = newDeletions(c)
	c.langfuse = newTable[Langfuse](c, "langfuse")
	c.feed = newTable[Feed](c, "feed")
	var background context.Context
	background, c.stop = context.WithCancel(context.Background())
	c.running.Go(func() { c.follow(background) })
	if err := c.Sync(ctx); err != nil {
		c.Close()
		return nil, err
	}
	c.trySave(ctx, bucketTimeout)
	c.running.Go(func() { c.keepSaved(background) })
	return c, nil
}

// Close stops following the topic.
func (c *Catalog) Close() {
	c.stop()
	c.running.Wait()
	c.topic.Close()
}

// write appends entries of one kind, and returns once this copy and the bucket have them.
func (c *Catalog) write(ctx context.Context, entries ...avro.CatalogEntry) error {
	needsBucket := len(entries) == 0 || entries[0].Kind != replayKind
	if needsBucket && c.store.Objects == nil {
		return ErrNoBucket
	}
	if err := c.append(ctx, entries); err != nil || !needsBucket {
		return err
	}
	return c.saveWritten(ctx)
}

func (c *Catalog) saveWritten(ctx context.Context) error {
	if err := c.Save(ctx); err != nil {
		return fmt.Errorf("the change is in force, but would be lost with Kafka until the bucket is back: %w", err)
	}
	return nil
}

func (c *Catalog) append(ctx context.Context, entries []avro.CatalogEntry) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if err := c.Sync(ctx); err != nil {
		return err
	}
	if err := c.topic.Append(ctx, c.recordsOf(entries...)); err != nil {
		return err
	}
	return c.Sync(ctx)
}

// recordsOf returns the records that add entries to the topic. The first says so if the topic has lost some.
func (c *Catalog) recordsOf(entries ...avro.CatalogEntry) (records []*kgo.Record) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.mayBeAhead = c.mayBeAhead && !c.partial && c.versions.topicLacksSome()
	if c.mayBeAhead {
		entries = append([]avro.CatalogEntry{{Kind: partialKind}}, entries...)
	}
	for _, entry := range entries {
		records = append(records, &kgo.Record{
			Topic:     c.topic.Name(),
			Timestamp: c.versions.timeFor(entry, time.Now()),
			Value:     avro.CatalogEntries.Append(nil, &entry),
		})
	}
	return records
}

// Prices returns the current models.
func (c *Catalog) Prices() *pricing.Book {
	c.bookMu.Lock()
	defer c.bookMu.Unlock()
	c.mu.RLock()
	changes := c.Models.changes + c.Imported.changes
	c.mu.RUnlock()
	if c.book != nil && c.bookAt == changes {
		return c.book
	}
	if c.source != nil {
		c.book = pricing.BookOf(c.Models.All())
	} else {
		c.book = pricing.NewBook(c.Imported.All(), c.Models.All())
	}
	c.bookAt = changes
	return c.book
}

// Package catalog holds projects, keys, prices and what operators have ordered in a Kafka topic, and a copy of them in memory.
package catalog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/singleflight"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/kafka"
	"github.com/tracefold/tracefold/internal/pricing"
	"github.com/tracefold/tracefold/internal/scoreconfig"
)

// writeTimeout is how long a change waits for Kafka.
const writeTimeout = 10 * time.Second

// Catalog follows the topic until it is closed. It is safe for concurrent use.
type Catalog struct {
	// Projects are filed by id, and Keys by public key.
	Projects *Table[Project]
	Keys     *Table[Key]
	// Models are the projects' own, and Imported those of a price list, both by id.
	Models, Imported *Table[pricing.Model]
	ScoreConfigs     *Table[scoreconfig.Config]
	// Connectors are filed by the stage's name, and Tenants by project id. Both are absent until an operator acts.
	Connectors *Table[Connector]
	Tenants    *Table[Tenant]
	// Replays are filed by their id.
	Replays *Table[Replay]
	// Exports are filed by their id.
	Exports *Table[Export]
	layouts *Table[int32]
	// Deletions says which projects have had something deleted, or have a retention.
	Deletions Deletions
	langfuse  *Table[Langfuse]

	// source is nil unless Attach was called.
	source Source
	syncs  singleflight.Group

	client  *kgo.Client
	topic   string
	log     *slog.Logger
	tables  map[string]func(avro.CatalogEntry) error
	stopped chan struct{}

	// mu also guards the tables' items.
	mu sync.RWMutex
	// next is the offset of the first entry that is not applied yet.
	next int64
	// stuck is why that entry cannot be applied.
	stuck error
	// advanced is closed and replaced when next or stuck changes.
	advanced chan struct{}

	bookMu sync.Mutex
	book   *pricing.Book
	// bookAt is the sum of the model tables' changes when book was built.
	bookAt int
}

// Open returns the catalog, read to its end.
func Open(ctx context.Context, cluster *kafka.Cluster, log *slog.Logger) (*Catalog, error) {
	client, err := cluster.Client(append(kafka.Impatient(writeTimeout),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{cluster.Catalog(): {0: kgo.NewOffset().AtStart()}}))...)
	if err != nil {
		return nil, err
	}
	c := &Catalog{
		client: client, topic: cluster.Catalog(), log: log, tables: map[string]func(avro.CatalogEntry) error{},
		stopped: make(chan struct{}), advanced: make(chan struct{}),
	}
	c.Projects = newTable[Project](c, "project")
	c.Keys = newTable[Key](c, "key")
	c.Models = newTable[pricing.Model](c, "model")
	c.Imported = newTable[pricing.Model](c, "imported_model")
	c.ScoreConfigs = newTable[scoreconfig.Config](c, "score_config")
	c.Connectors = newTable[Connector](c, "connector")
	c.Tenants = newTable[Tenant](c, "tenant")
	c.Replays = newTable[Replay](c, "replay")
	c.Exports = newTable[Export](c, "export")
	c.layouts = newTable[int32](c, "layout")
	c.Deletions = newDeletions(c)
	c.langfuse = newTable[Langfuse](c, "langfuse")
	go c.follow()
	if err := c.Sync(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close stops following the topic.
func (c *Catalog) Close() {
	c.client.Close()
	<-c.stopped
}

func (c *Catalog) follow() {
	defer close(c.stopped)
	for {
		fetches := c.client.PollFetches(context.Background())
		if fetches.IsClientClosed() {
			return
		}
		c.mu.Lock()
		fetches.EachRecord(c.apply)
		close(c.advanced)
		c.advanced = make(chan struct{})
		c.mu.Unlock()
		if err := fetches.Err(); err != nil {
			c.log.Warn("cannot read the catalog, will try again", "error", err)
			time.Sleep(time.Second)
		}
	}
}

func (c *Catalog) apply(record *kgo.Record) {
	if c.stuck != nil {
		return
	}
	var entry avro.CatalogEntry
	err := avro.CatalogEntries.Decode(record.Value, &entry)
	// A kind that this release does not know belongs to a feature that it does not have.
	if apply := c.tables[entry.Kind]; err == nil && apply != nil {
		err = apply(entry)
	}
	if err != nil {
		c.log.Error("cannot apply an entry of the catalog", "offset", record.Offset, "error", err)
	}
	if errors.Is(err, avro.ErrUnknownSchema) {
		c.stuck = fmt.Errorf("catalog offset %d: %w", record.Offset, err)
		return
	}
	c.next = record.Offset + 1
}

// Err returns why the copy has stopped following the topic. Such a copy may hold keys that have been revoked.
func (c *Catalog) Err() error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.stuck
}

// Sync returns once the copy has every change that was complete when Sync was called.
func (c *Catalog) Sync(ctx context.Context) error {
	ends, err := kafka.Offsets(kadm.NewClient(c.client).ListEndOffsets(ctx, c.topic))
	if err != nil {
		return fmt.Errorf("read the catalog: %w", err)
	}
	return c.reach(ctx, ends[0])
}

func (c *Catalog) reach(ctx context.Context, offset int64) error {
	for {
		c.mu.RLock()
		next, stuck, advanced := c.next, c.stuck, c.advanced
		c.mu.RUnlock()
		if stuck != nil || next >= offset {
			return stuck
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return fmt.Errorf("read the catalog: %w", ctx.Err())
		}
	}
}

// write appends entries and returns once this copy has them.
func (c *Catalog) write(ctx context.Context, entries ...avro.CatalogEntry) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	var records []*kgo.Record
	for _, entry := range entries {
		records = append(records, &kgo.Record{Topic: c.topic, Value: avro.CatalogEntries.Append(nil, &entry)})
	}
	if err := kafka.Send(c.client, records...)(ctx); err != nil {
		return err
	}
	return c.Sync(ctx)
}

// Prices returns the models as they stand.
func (c *Catalog) Prices() *pricing.Book {
	c.bookMu.Lock()
	defer c.bookMu.Unlock()
	c.mu.RLock()
	changes := c.Models.changes + c.Imported.changes
	c.mu.RUnlock()
	switch {
	case c.book != nil && c.bookAt == changes:
	case c.source != nil:
		c.book, c.bookAt = pricing.BookOf(c.Models.All()), changes
	default:
		c.book, c.bookAt = pricing.NewBook(c.Imported.All(), c.Models.All()), changes
	}
	return c.book
}

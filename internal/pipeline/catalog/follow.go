package catalog

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/client/kafka"
)

const (
	// partialKind is that of a record which says that the topic has lost records, so that it must not be used without
	// the bucket. It comes before the first change that is written after the loss.
	partialKind = "partial"
	// bucketPatience is how long a topic that looks whole waits for the bucket.
	bucketPatience = 3 * time.Second
	// notReading is the value of Catalog.next until the topic's start is known.
	notReading = -1
)

// follow keeps the copy current. Whenever the topic has lost records, it reads the bucket and the topic anew.
func (c *Catalog) follow(ctx context.Context) {
	for ctx.Err() == nil {
		reading, startOver := c.cluster.UntilRemade(ctx)
		c.update(func() {
			c.next, c.startOver, c.partial = notReading, startOver, false
			clear(c.versions.inTopic)
		})
		err := c.read(reading)
		if reading.Err() == nil {
			c.log.Warn("cannot read the catalog, will try again", "error", err)
			pace.Sleep(ctx, time.Second)
		}
		startOver()
	}
}

// read follows the topic from its start until that fails.
func (c *Catalog) read(ctx context.Context) error {
	admin, topic := kadm.NewClient(c.client), c.cluster.Catalog()
	starts, ends, err := kafka.Bounds(ctx, admin, topic)
	if err != nil {
		return err
	}
	withoutBucket, err := c.readBucket(ctx, starts[0], ends[0])
	if err != nil {
		return c.halt(ctx, err)
	}
	consumer, err := c.cluster.Client(kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().At(starts[0])}}))
	if err != nil {
		return err
	}
	defer consumer.Close()
	var records []*kgo.Record
	for {
		c.update(func() {
			c.next = max(c.next, starts[0])
			for _, record := range records {
				if err == nil {
					err = c.apply(record, withoutBucket)
				}
			}
			if c.next >= ends[0] {
				c.stuck = nil
			}
		})
		if errors.Is(err, avro.ErrUnknownSchema) {
			c.log.Error("cannot apply an entry of the catalog", "error", c.halt(ctx, err))
			<-ctx.Done()
		}
		if err != nil {
			return c.halt(ctx, err)
		}
		fetches := consumer.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		records = fetches.Records()
	}
}

// readBucket merges the bucket into the copy. If that fails for a topic that looks whole, it only returns why.
func (c *Catalog) readBucket(ctx context.Context, start, end int64) (withoutBucket, err error) {
	looksWhole, timeout := start == 0 && end > 0, writeTimeout
	if looksWhole {
		timeout = bucketPatience
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	keys, _, err := c.load(ctx, "")
	if err == nil && len(keys) == 0 && end > 0 {
		err = fmt.Errorf("the bucket has no copy under %s: check its settings, or restore that folder. "+
			"To start with an empty catalog, delete the topic and run `tracefold migrate`", c.store.Folder(snapshotArea))
	}
	switch {
	case err == nil:
		return nil, nil
	case looksWhole:
		return err, nil
	}
	return nil, c.incomplete(err)
}

func (c *Catalog) incomplete(cause error) error {
	return fmt.Errorf("the topic %s does not hold the whole catalog, and %w", c.cluster.Catalog(), cause)
}

// halt keeps the copy from being used until the topic has been read to its end again, and returns err.
func (c *Catalog) halt(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		c.update(func() { c.stuck = err })
	}
	return err
}

// update changes the copy, and wakes those who wait for it.
func (c *Catalog) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	close(c.advanced)
	c.advanced = make(chan struct{})
}

// apply takes the topic's next record. withoutBucket is why the bucket could not be read, or nil.
func (c *Catalog) apply(record *kgo.Record, withoutBucket error) error {
	var entry avro.CatalogEntry
	err := avro.CatalogEntries.Decode(record.Value, &entry)
	switch {
	case errors.Is(err, avro.ErrUnknownSchema):
		return fmt.Errorf("catalog offset %d: %w", record.Offset, err)
	case err != nil:
		c.log.Error("cannot apply an entry of the catalog", "offset", record.Offset, "error", err)
	case entry.Kind == partialKind && withoutBucket != nil:
		return c.incomplete(withoutBucket)
	case entry.Kind == partialKind:
		c.partial = true
	default:
		c.merge(itemKey{entry.Kind, entry.ID}, c.versions.ofRecord(entry, record.Timestamp))
	}
	c.next = record.Offset + 1
	return nil
}

// merge gives a value to its table, unless the copy has a newer one. The caller holds the mutex.
func (c *Catalog) merge(key itemKey, value versioned) {
	if !c.versions.merge(key, value) {
		return
	}
	if key.kind != replayKind {
		c.changes++
	}
	// A kind that this release does not know belongs to a feature that it does not have.
	apply := c.tables[key.kind]
	if apply == nil {
		return
	}
	if err := apply(avro.CatalogEntry{Kind: key.kind, ID: key.id, Value: value.value}); err != nil {
		c.log.Error("cannot apply an entry of the catalog", "kind", key.kind, "error", err)
	}
}

// Err returns why the copy has stopped following the topic. Such a copy may hold keys that have been revoked.
func (c *Catalog) Err() error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.stuck
}

// Sync returns once the copy has every change that was complete when Sync was called.
func (c *Catalog) Sync(ctx context.Context) error {
	c.mu.RLock()
	before, startOver := c.next, c.startOver
	c.mu.RUnlock()
	ends, err := kafka.Offsets(kadm.NewClient(c.client).ListEndOffsets(ctx, c.cluster.Catalog()))
	if err != nil {
		return fmt.Errorf("read the catalog: %w", err)
	}
	// A topic that ends before what has been read of it has been made again, or has gone back in time.
	lost := ends[0] < before
	if lost {
		startOver()
	}
	for {
		c.mu.RLock()
		next, stuck, advanced := c.next, c.stuck, c.advanced
		c.mu.RUnlock()
		stale := lost && next == before
		if stuck != nil || (next >= ends[0] && !stale) {
			return stuck
		}
		select {
		case <-advanced:
			lost = false
		case <-ctx.Done():
			return fmt.Errorf("read the catalog: %w", ctx.Err())
		}
	}
}

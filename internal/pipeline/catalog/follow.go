package catalog

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/pace"
)

const (
	// partialKind marks a record which says that the topic has lost records, and must not be used without the
	// bucket. That record comes before the first change that is written after the loss.
	partialKind = "partial"
	// bucketTimeout is how long a topic that looks whole waits for the bucket.
	bucketTimeout = 3 * time.Second
	// notReading is the value of Catalog.next until the topic's start is known.
	notReading = -1
)

// follow keeps the copy current. Whenever the topic has lost records, it reads the bucket and the topic anew.
func (c *Catalog) follow(ctx context.Context) {
	for ctx.Err() == nil {
		reading, startOver := c.topic.UntilRemade(ctx)
		c.update(func() {
			c.next = notReading
			c.last = nil
			c.startOver = startOver
			c.partial = false
			c.mayBeAhead = true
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

// read follows the topic from its bookmark, or else from its start, until that fails.
func (c *Catalog) read(ctx context.Context) error {
	start, err := c.topic.Start(ctx)
	if err != nil {
		return err
	}
	end, err := c.topic.End(ctx)
	if err != nil {
		return err
	}
	bucketErr, err := c.readBucket(ctx, start, end)
	if err != nil {
		return c.halt(ctx, err)
	}
	from := start
	if bucketErr == nil {
		from = c.skipToBookmark(ctx, start, end)
	}
	c.update(func() {
		c.start = start
		c.next = from
		c.bookmarked = from
		if from >= end {
			c.stuck = nil
		}
	})
	return c.topic.Follow(ctx, from, func(records []*kgo.Record) error {
		var err error
		c.update(func() { err = c.applyAll(records, end, bucketErr) })
		if err == nil {
			return nil
		}
		err = c.halt(ctx, err)
		if errors.Is(err, avro.ErrUnknownSchema) {
			// Only an upgrade helps, so there is no use in reading the topic again.
			c.log.Error("cannot apply an entry of the catalog", "error", err)
			<-ctx.Done()
		}
		return err
	})
}

// applyAll applies records, and makes the copy usable again once it has reached end. The caller holds the mutex.
func (c *Catalog) applyAll(records []*kgo.Record, end int64, bucketErr error) error {
	for _, record := range records {
		if err := c.apply(record, bucketErr); err != nil {
			return err
		}
	}
	if c.next >= end {
		c.stuck = nil
	}
	return nil
}

// readBucket merges the bucket into the copy. A topic that looks whole can be used without the bucket, so the
// failure is then returned as bucketErr.
func (c *Catalog) readBucket(ctx context.Context, start, end int64) (bucketErr, err error) {
	looksWhole := start == 0 && end > 0
	timeout := writeTimeout
	if looksWhole {
		timeout = bucketTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	keys, _, err := c.load(ctx, "")
	if err == nil && len(keys) == 0 && end > 0 {
		err = fmt.Errorf("the bucket has no copy under %s: check its settings, or restore that folder. "+
			"To start with an empty catalog, delete the topic and run `tracefold migrate`",
			c.store.Folder(snapshotArea))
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
	return fmt.Errorf("the topic %s does not hold the whole catalog, and %w", c.topic.Name(), cause)
}

// halt keeps the copy from being used until the topic has been read to its end again, and returns err.
func (c *Catalog) halt(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		c.update(func() { c.stuck = err })
	}
	return err
}

// update changes the copy, and wakes the callers of Sync.
func (c *Catalog) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	close(c.advanced)
	c.advanced = make(chan struct{})
}

// apply takes the topic's next record. bucketErr is why the bucket could not be read, or nil.
func (c *Catalog) apply(record *kgo.Record, bucketErr error) error {
	var entry avro.CatalogEntry
	err := avro.CatalogEntries.Decode(record.Value, &entry)
	switch {
	case errors.Is(err, avro.ErrUnknownSchema):
		return fmt.Errorf("catalog offset %d: %w", record.Offset, err)
	case err != nil:
		c.log.Error("cannot apply an entry of the catalog", "offset", record.Offset, "error", err)
	case isVoid(record):
		// Its writer decides anew.
	case entry.Kind == partialKind && bucketErr != nil:
		return c.incomplete(bucketErr)
	case entry.Kind == partialKind:
		c.partial = true
	default:
		c.merge(itemKey{entry.Kind, entry.ID}, c.versions.ofRecord(entry, record.Timestamp))
	}
	c.next = record.Offset + 1
	c.last = record
	return nil
}

// merge gives a value to its table, unless the copy has a newer one. The caller holds the mutex.
func (c *Catalog) merge(key itemKey, value versioned) {
	if !c.versions.merge(key, value) {
		return
	}
	if key.kind != replayKind {
		c.unsaved[key] = value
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
	before := c.next
	startOver := c.startOver
	c.mu.RUnlock()
	end, err := c.topic.End(ctx)
	if err != nil {
		return fmt.Errorf("read the catalog: %w", err)
	}
	// A topic that ends before what has been read of it has been made again, or has gone back in time.
	lost := end < before
	if lost {
		startOver()
	}
	for {
		c.mu.RLock()
		next := c.next
		stuck := c.stuck
		advanced := c.advanced
		c.mu.RUnlock()
		stale := lost && next == before
		if stuck != nil || (next >= end && !stale) {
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

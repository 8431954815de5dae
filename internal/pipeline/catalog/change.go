package catalog

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/pace"
)

// A change that depends on what the catalog holds, such as a name that must be free, is a conditional record. Its
// header names the offset at which its writer saw the topic end, and it counts only if it gets that offset. So nothing
// can come between a check and its write, and every reader agrees on that from the record alone.
const (
	offsetHeader = "only-at-offset"
	// A writer whose record did not count waits for a random time, whose bound doubles from the first to the last.
	firstRetryPause = 5 * time.Millisecond
	lastRetryPause  = 100 * time.Millisecond
)

// The reasons for which a change is refused. The error that matches one of them has a message for the user.
var (
	ErrInvalid  = errors.New("a value makes no sense")
	ErrTaken    = errors.New("a name or id is taken")
	ErrNotFound = errors.New("there is no such item")
)

type refusal struct {
	reason  error
	message string
}

func (r refusal) Error() string { return r.message }
func (r refusal) Unwrap() error { return r.reason }

func refuse(reason error, format string, args ...any) error {
	return refusal{reason, fmt.Sprintf(format, args...)}
}

// isVoid reports whether a record is conditional, and another has come before it.
func isVoid(record *kgo.Record) bool {
	for _, header := range record.Headers {
		if header.Key == offsetHeader {
			return string(header.Value) != strconv.FormatInt(record.Offset, 10)
		}
	}
	return false
}

// change stores what edit makes of an item, which is zero if it is absent. Whatever edit reads in the catalog still
// holds when the item is stored. For that, edit may be called several times.
func (t *Table[T]) change(ctx context.Context, id string, edit func(*T) error) (item T, err error) {
	if err := t.checkWritable(); err != nil {
		return item, err
	}
	var refused error
	proposed := false
	err = t.catalog.writeDecided(ctx, func() (*avro.CatalogEntry, error) {
		item, _ = t.Get(id)
		before, _ := json.Marshal(item) // It was decoded from JSON.
		refused = edit(&item)
		after, err := json.Marshal(item)
		switch {
		case refused == nil && err == nil && !bytes.Equal(before, after):
			proposed = true
			return &avro.CatalogEntry{Kind: t.kind, ID: id, Value: string(after)}, nil
		case proposed:
			// The first release applies a void record like any other, so that must not stay the item's last.
			return t.currentEntry(id), err
		}
		return nil, cmp.Or(refused, err)
	})
	return item, cmp.Or(err, refused)
}

// currentEntry returns the entry that leaves an item as it is.
func (t *Table[T]) currentEntry(id string) *avro.CatalogEntry {
	t.catalog.mu.RLock()
	defer t.catalog.mu.RUnlock()
	return &avro.CatalogEntry{Kind: t.kind, ID: id, Value: t.catalog.versions.items[itemKey{t.kind, id}].value}
}

// decision returns the entry to write, given the copy as it is now, or nil if there is nothing to write.
type decision func() (*avro.CatalogEntry, error)

// writeDecided is write for a conditional record.
func (c *Catalog) writeDecided(ctx context.Context, decide decision) error {
	if c.store.Objects == nil {
		return ErrNoBucket
	}
	if err := c.appendDecided(ctx, decide); err != nil {
		return err
	}
	return c.saveWritten(ctx)
}

func (c *Catalog) appendDecided(ctx context.Context, decide decision) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if err := c.deciding.Acquire(ctx, 1); err != nil {
		return fmt.Errorf("wait for other changes to the catalog: %w", err)
	}
	defer c.deciding.Release(1)
	for pause := firstRetryPause; ; pause = min(2*pause, lastRetryPause) {
		if void, err := c.tryAppend(ctx, decide); !void {
			return err
		}
		if !pace.Sleep(ctx, rand.N(pause)) {
			return fmt.Errorf("wait for other changes to the catalog: %w", ctx.Err())
		}
	}
}

func (c *Catalog) tryAppend(ctx context.Context, decide decision) (void bool, err error) {
	if err := c.Sync(ctx); err != nil {
		return false, err
	}
	c.mu.RLock()
	end := c.next
	c.mu.RUnlock()
	entry, err := decide()
	if err != nil || entry == nil {
		return false, err
	}
	records := c.recordsOf(*entry)
	last := len(records) - 1
	offset := strconv.AppendInt(nil, end+int64(last), 10)
	records[last].Headers = []kgo.RecordHeader{{Key: offsetHeader, Value: offset}}
	if err := c.topic.Append(ctx, records); err != nil {
		return false, err
	}
	if isVoid(records[last]) {
		return true, nil
	}
	return false, c.Sync(ctx)
}

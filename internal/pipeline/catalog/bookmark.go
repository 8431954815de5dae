package catalog

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/objstore"
)

const (
	bookmarkArea = "bookmarks"
	// bookmarkSpacing is how many records a process reads before it writes a new bookmark.
	bookmarkSpacing = 500
)

// bookmark says how much of the topic the snapshots cover, so that a start need not read that part.
//
// It holds what reading that part would add to the snapshots. That is the same in every process, so any may replace
// it. It only saves time: without one that fits the topic and the snapshots, the whole topic is read.
type bookmark struct {
	// Start is where the topic began, and Next is the offset of the first record that is not covered.
	Start int64 `json:"start"`
	Next  int64 `json:"next"`
	// Last is a digest of the record before Next. It tells the topic from one that was made again or rewound.
	Last string `json:"last"`
	// Schema stands for the schema that the writer knew. Another release must find out itself if it can read the topic.
	Schema  string `json:"schema"`
	Partial bool   `json:"partial"`
	// Items has the version of each item's last record. Only replays have a value, because no snapshot has theirs.
	Items []snapshotItem `json:"items"`
}

// entrySchema changes with the schema of entries, because an encoded entry starts with that schema's fingerprint.
var entrySchema = fmt.Sprintf("%x", avro.CatalogEntries.Append(nil, new(avro.CatalogEntry)))

func digestOf(record *kgo.Record) string {
	return fmt.Sprintf("%d-%d-%.16x", record.Offset, record.Timestamp.UnixMilli(), sha256.Sum256(record.Value))
}

func (c *Catalog) bookmarkKey() string { return c.store.Folder(bookmarkArea) + "catalog" }

// dueBookmark returns the copy's place in the topic, or nil if that is too close to the last bookmark.
func (c *Catalog) dueBookmark() *bookmark {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.last == nil || c.next-c.bookmarked < bookmarkSpacing {
		return nil
	}
	mark := &bookmark{Start: c.start, Next: c.next, Last: digestOf(c.last), Schema: entrySchema, Partial: c.partial}
	for key, version := range c.versions.inTopic {
		item := snapshotItem{Kind: key.kind, ID: key.id, Version: version}
		if key.kind == replayKind {
			item.Value = c.versions.items[key].value
		}
		mark.Items = append(mark.Items, item)
	}
	return mark
}

// saveWithBookmark is saveWhole, and also writes a bookmark if one is due. The bookmark is taken first and written
// last, so that the snapshots have all that it covers.
func (c *Catalog) saveWithBookmark(ctx context.Context) error {
	mark := c.dueBookmark()
	if err := c.saveWhole(ctx); err != nil || mark == nil {
		return err
	}
	text, _ := json.Marshal(mark) // Strings and numbers always encode.
	if err := c.store.Objects.Put(ctx, c.bookmarkKey(), snapshotEncoder.EncodeAll(text, nil)); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	// The copy may have started over meanwhile, in a shorter topic.
	c.bookmarked = min(mark.Next, c.next)
	return nil
}

// skipToBookmark returns the offset from which the topic must be read, and gives the copy what it would have learnt
// from the records before. The copy must have the bucket's snapshots.
func (c *Catalog) skipToBookmark(ctx context.Context, start, end int64) int64 {
	if end-start < bookmarkSpacing {
		return start
	}
	limited, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	mark, err := c.loadBookmark(limited)
	if err == nil {
		err = c.checkBookmark(limited, mark, start, end)
	}
	if err != nil {
		if ctx.Err() == nil && !errors.Is(err, objstore.ErrNotFound) {
			c.log.Info("cannot use the catalog's bookmark, so the whole topic is read", "reason", err)
		}
		return start
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.partial = mark.Partial
	for _, item := range mark.Items {
		key := itemKey{item.Kind, item.ID}
		c.versions.inTopic[key] = item.Version
		if item.Kind == replayKind {
			c.merge(key, versioned{item.Value, item.Version})
		}
	}
	return mark.Next
}

func (c *Catalog) loadBookmark(ctx context.Context) (mark bookmark, err error) {
	data, err := c.store.Objects.Get(ctx, c.bookmarkKey(), 0, -1)
	if err == nil {
		err = decodeObject(data, &mark)
	}
	return mark, err
}

// checkBookmark returns why a bookmark does not fit this release, the snapshots or the topic.
func (c *Catalog) checkBookmark(ctx context.Context, mark bookmark, start, end int64) error {
	switch {
	case mark.Schema != entrySchema:
		return errors.New("it is of another release")
	case mark.Start != start || mark.Next <= start || mark.Next > end:
		return errors.New("the topic has lost records")
	case !c.hasItemsOf(mark):
		return errors.New("the snapshots are older")
	}
	last, err := c.recordAt(ctx, mark.Next-1)
	if err == nil && digestOf(last) != mark.Last {
		return errors.New("the topic has other records")
	}
	return err
}

func (c *Catalog) hasItemsOf(mark bookmark) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, item := range mark.Items {
		if item.Kind != replayKind && c.versions.items[itemKey{item.Kind, item.ID}].version < item.Version {
			return false
		}
	}
	return true
}

var errFound = errors.New("the record is found")

func (c *Catalog) recordAt(ctx context.Context, offset int64) (record *kgo.Record, err error) {
	err = c.topic.Follow(ctx, offset, func(records []*kgo.Record) error {
		if len(records) == 0 {
			return nil
		}
		record = records[0]
		return errFound
	})
	if record == nil {
		return nil, err
	}
	return record, nil
}

package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"
	"github.com/klauspost/compress/zstd"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/client/objstore"
)

// The bucket holds the catalog as snapshots, whose merge is whole. A change adds an increment, which is a snapshot of
// only what is new, so its cost does not grow with the catalog. From time to time a process replaces all with one.
// A snapshot is deleted only after another has all of it, so writers need no lock.
const (
	snapshotArea = "catalog"
	// keepInterval is how often a process makes sure that the bucket has what it has.
	keepInterval = 30 * time.Second
)

// ErrNoBucket means that the catalog was opened without a bucket, and needs one.
var ErrNoBucket = errors.New("the catalog is kept in the bucket too: set --s3-bucket or " +
	"LANGFUSE_S3_EVENT_UPLOAD_BUCKET, and the bucket's other settings, as `serve` has them")

// These fail only on a bad option.
var (
	snapshotEncoder, _ = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithLowerEncoderMem(true),
		zstd.WithEncoderLevel(zstd.SpeedFastest))
	snapshotDecoder, _ = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
)

// snapshotItem is an element of the JSON array in a snapshot.
type snapshotItem struct {
	Kind    string `json:"kind"`
	ID      string `json:"id"`
	Version int64  `json:"version"`
	Value   string `json:"value"`
}

// increment is a snapshot of some items.
type increment struct {
	key   string
	items map[itemKey]versioned
}

// load merges the bucket's snapshots into the copy, and returns their keys and what they hold.
// It passes over the snapshot with the key known.
func (c *Catalog) load(ctx context.Context, known string) (keys []string, stored map[itemKey]versioned, err error) {
	if c.store.Objects == nil {
		return nil, nil, ErrNoBucket
	}
	found := newVersions()
	read := map[string]bool{known: true}
	for {
		keys, err = c.readSnapshots(ctx, read, &found)
		// A snapshot that has gone since it was listed has been replaced by one that holds all of it.
		if !errors.Is(err, objstore.ErrNotFound) || !pace.Sleep(ctx, 10*time.Millisecond) {
			break
		}
	}
	if err != nil {
		return nil, nil, fmt.Errorf("read the catalog in the bucket: %w", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.mayBeAhead = true
	for key, value := range found.items {
		c.merge(key, value)
	}
	return keys, found.items, nil
}

// readSnapshots lists the snapshots, and merges those that have not been read yet.
func (c *Catalog) readSnapshots(ctx context.Context, read map[string]bool, into *versions) (keys []string, err error) {
	for key, err := range c.store.Objects.List(ctx, c.store.Folder(snapshotArea)) {
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	// The newest are the first to be replaced.
	for _, key := range slices.Backward(keys) {
		if read[key] {
			continue
		}
		data, err := c.store.Objects.Get(ctx, key, 0, -1)
		if err != nil {
			return nil, err
		}
		var items []snapshotItem
		if err := decodeObject(data, &items); err != nil {
			return nil, fmt.Errorf("%s is damaged, so restore it or remove it: %w", key, err)
		}
		for _, item := range items {
			into.merge(itemKey{item.Kind, item.ID}, versioned{item.Value, item.Version})
		}
		read[key] = true
	}
	return keys, nil
}

// decodeObject reads a snapshot or a bookmark.
func decodeObject(data []byte, into any) error {
	text, err := snapshotDecoder.DecodeAll(data, nil)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}

// Save returns once the bucket has all that the copy had when it was called. Every write ends with it, so it is only
// for a caller that finds its change made already.
func (c *Catalog) Save(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if err := c.saving.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.saving.Release(1)
	c.mu.RLock()
	items := maps.Clone(c.unsaved)
	c.mu.RUnlock()
	if len(items) == 0 {
		return nil
	}
	// An increment takes in the earlier ones that are no larger. So n changes leave at most log n increments, and each
	// item is written that often.
	kept := c.increments
	var replaced []string
	for len(kept) > 0 && len(kept[len(kept)-1].items) <= len(items) {
		last := kept[len(kept)-1]
		for key, older := range last.items {
			if older.outranks(items[key]) {
				items[key] = older
			}
		}
		replaced = append(replaced, last.key)
		kept = kept[:len(kept)-1]
	}
	key, err := c.putSnapshot(ctx, items, replaced)
	if err != nil {
		return err
	}
	c.increments = append(c.increments[:len(kept)], increment{key, items})
	c.markSaved(items)
	return nil
}

// saveWhole is Save, but trusts nothing that it knows of the bucket, and leaves one snapshot there.
func (c *Catalog) saveWhole(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if err := c.saving.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.saving.Release(1)
	keys, stored, err := c.load(ctx, c.wholeKey)
	if err != nil {
		return err
	}
	c.mu.RLock()
	unchanged := len(c.unsaved) == 0
	items := maps.Clone(c.versions.items)
	c.mu.RUnlock()
	maps.DeleteFunc(items, func(key itemKey, _ versioned) bool { return key.kind == replayKind })
	var key string
	switch {
	case len(items) == 0, unchanged && len(c.increments) == 0 && slices.Equal(keys, []string{c.wholeKey}):
		return nil
	case len(keys) == 1 && maps.Equal(items, stored):
		key = keys[0]
	default:
		if key, err = c.putSnapshot(ctx, items, keys); err != nil {
			return err
		}
	}
	c.wholeKey = key
	c.increments = nil
	c.markSaved(items)
	return nil
}

// putSnapshot stores items, which must include all that the replaced snapshots hold, and returns their key.
func (c *Catalog) putSnapshot(ctx context.Context, items map[itemKey]versioned, replaced []string) (string, error) {
	// The keys sort by time, so a listing that is too late for a snapshot still comes to the one that replaced it.
	key := c.store.Folder(snapshotArea) + uuid.Must(uuid.NewV7()).String()
	if err := c.store.Objects.Put(ctx, key, encodeSnapshot(items)); err != nil {
		return "", err
	}
	if len(replaced) == 0 {
		return key, nil
	}
	// A snapshot that is left behind goes with the next whole one.
	if err := c.store.Objects.Delete(ctx, replaced...); err != nil {
		c.log.Warn("cannot delete old snapshots of the catalog", "error", err)
	}
	return key, nil
}

func (c *Catalog) markSaved(items map[itemKey]versioned) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A map that has once been large stays slow to go through, so this makes a new one.
	unsaved := map[itemKey]versioned{}
	for key, value := range c.unsaved {
		if items[key] != value {
			unsaved[key] = value
		}
	}
	c.unsaved = unsaved
}

func encodeSnapshot(items map[itemKey]versioned) []byte {
	list := make([]snapshotItem, 0, len(items))
	for key, item := range items {
		list = append(list, snapshotItem{key.kind, key.id, item.version, item.value})
	}
	text, _ := json.Marshal(list) // Strings and numbers always encode.
	return snapshotEncoder.EncodeAll(text, nil)
}

// keepSaved copies to the bucket what others have written only to the topic: an earlier release, or a writer that
// was interrupted. It also merges the increments, replaces a snapshot that has been removed, and moves the bookmark.
func (c *Catalog) keepSaved(ctx context.Context) {
	for range pace.Every(ctx, keepInterval) {
		c.trySave(ctx, keepInterval)
	}
}

func (c *Catalog) trySave(ctx context.Context, timeout time.Duration) {
	if c.store.Objects == nil {
		return
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := c.saveWithBookmark(limited); err != nil && ctx.Err() == nil {
		c.log.Warn("cannot copy the catalog to the bucket, will try again", "error", err)
	}
}

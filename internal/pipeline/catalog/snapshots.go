package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/client/objstore"
)

// The bucket holds the catalog as snapshots, each of them whole. A process that saves one first merges those that are
// there, and deletes only those afterwards. So writers need no lock, and mostly one snapshot is left.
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

// savedState says that the snapshot with the key held all that the copy had after so many changes.
type savedState struct {
	key     string
	changes int
}

// load merges the bucket's snapshots into the copy, and returns their keys and what they hold.
// It passes over the snapshot with the key known.
func (c *Catalog) load(ctx context.Context, known string) (keys []string, stored map[itemKey]versioned, err error) {
	if c.store.Objects == nil {
		return nil, nil, ErrNoBucket
	}
	found := newVersions()
	for {
		keys, err = c.readSnapshots(ctx, known, &found)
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
	for key, value := range found.items {
		c.merge(key, value)
	}
	return keys, found.items, nil
}

func (c *Catalog) readSnapshots(ctx context.Context, known string, into *versions) (keys []string, err error) {
	for key, err := range c.store.Objects.List(ctx, c.store.Folder(snapshotArea)) {
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	for _, key := range keys {
		if key == known {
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
	keys, stored, err := c.load(ctx, c.saved.key)
	if err != nil {
		return err
	}
	c.mu.RLock()
	changes := c.changes
	items := maps.Clone(c.versions.items)
	c.mu.RUnlock()
	maps.DeleteFunc(items, func(key itemKey, _ versioned) bool { return key.kind == replayKind })
	switch {
	case len(items) == 0, slices.Equal(keys, []string{c.saved.key}) && changes == c.saved.changes:
		return nil
	case len(keys) == 1 && maps.Equal(items, stored):
		c.saved = savedState{keys[0], changes}
		return nil
	}
	key := c.store.Folder(snapshotArea) + NewID()
	if err := c.store.Objects.Put(ctx, key, encodeSnapshot(items)); err != nil {
		return err
	}
	c.saved = savedState{key, changes}
	// A snapshot that is left behind goes with the next save.
	if err := c.store.Objects.Delete(ctx, keys...); err != nil {
		c.log.Warn("cannot delete old snapshots of the catalog", "error", err)
	}
	return nil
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
// was interrupted. It also replaces a snapshot that has been removed, and moves the bookmark.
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

package catalog

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/tracefold/tracefold/avro"
)

// Table is the items of one kind. Of two writes to one id, the later in the topic wins.
type Table[T any] struct {
	catalog *Catalog
	kind    string
	items   map[string]T
	changes int
	// replaced says that the items come from a Source, and not from the topic.
	replaced bool
}

func newTable[T any](c *Catalog, kind string) *Table[T] {
	t := &Table[T]{catalog: c, kind: kind, items: map[string]T{}}
	c.tables[kind] = t.apply
	return t
}

func (t *Table[T]) apply(entry avro.CatalogEntry) error {
	if t.replaced {
		return nil
	}
	t.changes++
	if entry.Value == "" {
		delete(t.items, entry.ID)
		return nil
	}
	var item T
	if err := json.Unmarshal([]byte(entry.Value), &item); err != nil {
		return err
	}
	t.items[entry.ID] = item
	return nil
}

// Replace sets the items of this copy, which from then on neither follows the topic nor can be written to.
func (t *Table[T]) Replace(items map[string]T) {
	t.catalog.mu.Lock()
	defer t.catalog.mu.Unlock()
	t.items = items
	t.replaced = true
	t.changes++
}

func (t *Table[T]) checkWritable() error {
	t.catalog.mu.RLock()
	defer t.catalog.mu.RUnlock()
	if t.replaced {
		return ErrLangfuseOwns
	}
	return nil
}

func (t *Table[T]) write(ctx context.Context, entries ...avro.CatalogEntry) error {
	if err := t.checkWritable(); err != nil {
		return err
	}
	return t.catalog.write(ctx, entries...)
}

// everHad reports whether an item exists or has been removed.
func (t *Table[T]) everHad(id string) bool {
	t.catalog.mu.RLock()
	defer t.catalog.mu.RUnlock()
	_, known := t.catalog.versions.items[itemKey{t.kind, id}]
	return known
}

// Get returns an item, which the caller must not change.
func (t *Table[T]) Get(id string) (T, bool) {
	t.catalog.mu.RLock()
	defer t.catalog.mu.RUnlock()
	item, found := t.items[id]
	return item, found
}

// All returns the items in the order of their ids.
func (t *Table[T]) All() []T { return t.Where(func(T) bool { return true }) }

// IDs returns the ids of the items, sorted.
func (t *Table[T]) IDs() []string {
	t.catalog.mu.RLock()
	defer t.catalog.mu.RUnlock()
	return slices.Sorted(maps.Keys(t.items))
}

// Len returns the number of items.
func (t *Table[T]) Len() int {
	t.catalog.mu.RLock()
	defer t.catalog.mu.RUnlock()
	return len(t.items)
}

// Where returns the items that match, in the order of their ids.
func (t *Table[T]) Where(match func(T) bool) []T {
	t.catalog.mu.RLock()
	items := maps.Clone(t.items)
	t.catalog.mu.RUnlock()
	var ids []string
	for id, item := range items {
		if match(item) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	matching := make([]T, len(ids))
	for i, id := range ids {
		matching[i] = items[id]
	}
	return matching
}

// Put stores an item.
func (t *Table[T]) Put(ctx context.Context, id string, item T) error {
	return t.PutAll(ctx, map[string]T{id: item})
}

// PutAll stores items by id.
func (t *Table[T]) PutAll(ctx context.Context, items map[string]T) error {
	entries, err := t.entriesOf(items)
	if err != nil {
		return err
	}
	return t.write(ctx, entries...)
}

func (t *Table[T]) entriesOf(items map[string]T) (entries []avro.CatalogEntry, err error) {
	for _, id := range slices.Sorted(maps.Keys(items)) {
		value, err := json.Marshal(items[id])
		if err != nil {
			return nil, err
		}
		entries = append(entries, avro.CatalogEntry{Kind: t.kind, ID: id, Value: string(value)})
	}
	return entries, nil
}

// Delete removes an item.
func (t *Table[T]) Delete(ctx context.Context, id string) error {
	return t.write(ctx, avro.CatalogEntry{Kind: t.kind, ID: id})
}

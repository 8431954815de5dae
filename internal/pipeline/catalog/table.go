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

func (t *Table[T]) write(ctx context.Context, entries ...avro.CatalogEntry) error {
	t.catalog.mu.RLock()
	replaced := t.replaced
	t.catalog.mu.RUnlock()
	if replaced {
		return ErrLangfuseOwns
	}
	return t.catalog.write(ctx, entries...)
}

// Get returns an item, which the caller must not change.
func (t *Table[T]) Get(id string) (T, bool) {
	t.catalog.mu.RLock()
	defer t.catalog.mu.RUnlock()
	item, found := t.items[id]
	return item, found
}

// All returns the items in the order of their ids.
func (t *Table[T]) All() []T {
	t.catalog.mu.RLock()
	defer t.catalog.mu.RUnlock()
	all := make([]T, 0, len(t.items))
	for _, id := range slices.Sorted(maps.Keys(t.items)) {
		all = append(all, t.items[id])
	}
	return all
}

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
	return slices.DeleteFunc(t.All(), func(item T) bool { return !match(item) })
}

// Put stores an item.
func (t *Table[T]) Put(ctx context.Context, id string, item T) error {
	return t.PutAll(ctx, map[string]T{id: item})
}

// PutAll stores items by id.
func (t *Table[T]) PutAll(ctx context.Context, items map[string]T) error {
	var entries []avro.CatalogEntry
	for _, id := range slices.Sorted(maps.Keys(items)) {
		value, err := json.Marshal(items[id])
		if err != nil {
			return err
		}
		entries = append(entries, avro.CatalogEntry{Kind: t.kind, ID: id, Value: string(value)})
	}
	return t.write(ctx, entries...)
}

// Delete removes an item.
func (t *Table[T]) Delete(ctx context.Context, id string) error {
	return t.write(ctx, avro.CatalogEntry{Kind: t.kind, ID: id})
}

package sim

import (
	"context"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

// bucket is one process's connection to the object store.
type bucket struct{ *process }

func (p *process) rawStore() raw.Store { return raw.Store{Objects: bucket{p}} }

// call sorts calls by the time at which their objects' random names were first stored, in place of those names.
func (b bucket) call(ctx context.Context, verb, key string, write bool, apply func(objstore.Store) error) error {
	w := b.world
	name := verb + " " + strings.TrimPrefix(key, "tracefold/")
	id := randomIDIn(key)
	w.mu.Lock()
	sortKey := strings.Replace(name, id, fmt.Sprint(w.idNumbers[id]), 1)
	w.mu.Unlock()
	numberAndApply := func() error {
		w.mu.Lock()
		if id != "" && w.idNumbers[id] == 0 {
			w.idNumbers[id] = len(w.idNumbers) + 1
		}
		w.mu.Unlock()
		return apply(w.objects)
	}
	c := &call{store: bucketStore, name: name, sortKey: sortKey, write: write, apply: numberAndApply}
	return b.process.call(ctx, c)
}

// randomIDIn returns the UUID with which the last segment of a key begins, or "".
func randomIDIn(key string) string {
	const uuidLength = 36
	segment := key[strings.LastIndex(key, "/")+1:]
	if len(segment) < uuidLength || segment[8] != '-' {
		return ""
	}
	return segment[:uuidLength]
}

func (b bucket) Put(ctx context.Context, key string, data []byte) error {
	return b.call(ctx, "put", key, true, func(objects objstore.Store) error {
		defer b.world.checkStoredObject(key)
		return objects.Put(ctx, key, data)
	})
}

func (b bucket) PutFrom(ctx context.Context, key string, data io.Reader, size int64) error {
	return b.call(ctx, "put", key, true, func(objects objstore.Store) error {
		return objects.PutFrom(ctx, key, data, size)
	})
}

func (b bucket) Get(ctx context.Context, key string, offset, length int64) ([]byte, error) {
	var data []byte
	err := b.call(ctx, fmt.Sprint("get from ", offset), key, false, func(objects objstore.Store) (err error) {
		data, err = objects.Get(ctx, key, offset, length)
		return err
	})
	if err != nil {
		return nil, err
	}
	return data, nil
}

func (b bucket) Stat(ctx context.Context, key string) (objstore.Info, error) {
	var info objstore.Info
	err := b.call(ctx, "stat", key, false, func(objects objstore.Store) (err error) {
		info, err = objects.Stat(ctx, key)
		return err
	})
	if err != nil {
		return objstore.Info{}, err
	}
	return info, nil
}

func (b bucket) List(ctx context.Context, prefix string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		name := "list " + strings.TrimPrefix(prefix, "tracefold/")
		keys, err := read(ctx, b.process, bucketStore, name, func() []string { return b.world.listObjects(prefix) })
		if err != nil {
			yield("", err)
		}
		for _, key := range keys {
			if !yield(key, nil) {
				return
			}
		}
	}
}

func (b bucket) Delete(ctx context.Context, keys ...string) error {
	if len(keys) == 0 {
		return nil
	}
	return b.call(ctx, "delete", keys[0], true, func(objects objstore.Store) error {
		return objects.Delete(ctx, keys...)
	})
}

func (w *world) listObjects(prefix string) []string {
	var keys []string
	for key := range w.objects.List(context.Background(), prefix) {
		keys = append(keys, key)
	}
	return keys
}

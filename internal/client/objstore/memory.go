package objstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"sync"
	"time"
)

// Memory is a Store for tests and simulations. Its zero value is an empty store. It starts no goroutines.
type Memory struct {
	mutex   sync.Mutex
	objects map[string]memoryObject
}

type memoryObject struct {
	data     []byte
	modified time.Time
}

// Put implements Store.
func (m *Memory) Put(ctx context.Context, key string, data []byte) error {
	if err := errors.Join(ctx.Err(), CheckKey(key)); err != nil {
		return err
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.objects == nil {
		m.objects = map[string]memoryObject{}
	}
	m.objects[key] = memoryObject{data: bytes.Clone(data), modified: time.Now()}
	return nil
}

// PutFrom implements Store.
func (m *Memory) PutFrom(ctx context.Context, key string, data io.Reader, _ int64) error {
	whole, err := io.ReadAll(data)
	if err != nil {
		return fmt.Errorf("put %s: %w", key, err)
	}
	return m.Put(ctx, key, whole)
}

// Get implements Store.
func (m *Memory) Get(ctx context.Context, key string, offset, length int64) ([]byte, error) {
	if err := checkRange(key, offset); err != nil {
		return nil, err
	}
	object, err := m.find(ctx, key)
	if err != nil {
		return nil, err
	}
	length, err = rangeLength(int64(len(object.data)), offset, length)
	if err != nil {
		return nil, fmt.Errorf("get %s: %w", key, err)
	}
	return bytes.Clone(object.data[offset : offset+length]), nil
}

// Stat implements Store.
func (m *Memory) Stat(ctx context.Context, key string) (Info, error) {
	object, err := m.find(ctx, key)
	return Info{Size: int64(len(object.data)), Modified: object.modified}, err
}

func (m *Memory) find(ctx context.Context, key string) (memoryObject, error) {
	if err := errors.Join(ctx.Err(), CheckKey(key)); err != nil {
		return memoryObject{}, err
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	object, found := m.objects[key]
	if !found {
		return memoryObject{}, fmt.Errorf("get %s: %w", key, ErrNotFound)
	}
	return object, nil
}

// List implements Store. It yields the keys that existed when the caller started to read.
func (m *Memory) List(ctx context.Context, prefix string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		if err := ctx.Err(); err != nil {
			yield("", err)
			return
		}
		for _, key := range m.sortedKeys(prefix) {
			if !yield(key, nil) {
				return
			}
		}
	}
}

func (m *Memory) sortedKeys(prefix string) []string {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	var keys []string
	for key := range m.objects {
		if strings.HasPrefix(key, prefix) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// Delete implements Store.
func (m *Memory) Delete(ctx context.Context, keys ...string) error {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for _, key := range keys {
		if err := errors.Join(ctx.Err(), CheckKey(key)); err != nil {
			return err
		}
		delete(m.objects, key)
	}
	return nil
}

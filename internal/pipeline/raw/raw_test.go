package raw

import (
	"context"
	"crypto/rand"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/objstore"
)

type countingStore struct {
	objstore.Store
	gets atomic.Int32
}

func (c *countingStore) Get(ctx context.Context, key string, offset, length int64) ([]byte, error) {
	c.gets.Add(1)
	return c.Store.Get(ctx, key, offset, length)
}

func TestRangesAreReadTogetherAndFailAlone(t *testing.T) {
	dir, err := objstore.OpenDir(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	counter := &countingStore{Store: dir}
	store := Store{Objects: counter}
	object := store.NewObject(Events, "p", time.Now())
	var first, damaged, third, unwanted, far avro.Pointer
	object.Add(&first, []byte("first"))
	object.Add(&damaged, []byte("second"))
	object.Add(&third, []byte("third"))
	noise := make([]byte, 2*readGap)
	_, _ = rand.Read(noise)
	object.Add(&unwanted, noise)
	object.Add(&far, []byte("far"))
	object.Data[damaged.Offset+damaged.Length-6] ^= 1
	if err := dir.Put(t.Context(), object.Key, object.Data); err != nil {
		t.Fatal(err)
	}
	missing, absurd := first, first
	missing.Object, absurd.Offset = store.NewKey(Events, "p", time.Now()), -5

	pointers := []*avro.Pointer{&far, &third, &missing, &damaged, &first, &absurd, &third}
	frames, err := store.Read(t.Context(), pointers)
	if err != nil || counter.gets.Load() != 3 {
		t.Fatalf("%d reads, %v", counter.gets.Load(), err)
	}
	for i, want := range []string{"far", "third", "", "", "first", "", "third"} {
		if got, err := frames[i].Payload(pointers[i]); string(got) != want || errors.Is(err, ErrGone) != (want == "") {
			t.Errorf("pointer %d: got %q, %v", i, got, err)
		}
	}
}

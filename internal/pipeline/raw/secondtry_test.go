package raw_test

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

// fate is how long a write takes, and whether it then fails.
type fate struct {
	takes time.Duration
	err   error
}

// fatedStore gives its first writes the fates. Like a real store, it finishes a write whose client has hung up.
type fatedStore struct {
	objstore.Memory
	fates []fate
	puts  atomic.Int64
}

func (s *fatedStore) Put(ctx context.Context, key string, data []byte) error {
	var this fate
	if n := int(s.puts.Add(1)); n <= len(s.fates) {
		this = s.fates[n-1]
	}
	done := make(chan error, 1)
	time.AfterFunc(this.takes, func() {
		if this.err == nil {
			this.err = s.Memory.Put(context.Background(), key, data)
		}
		done <- this.err
	})
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *fatedStore) keys(ctx context.Context) (keys []string) {
	for key := range s.List(ctx, "") {
		keys = append(keys, key)
	}
	return keys
}

// forBothSizes runs a test with a payload that shares its object, and with one that is written alone.
func forBothSizes(t *testing.T, test func(t *testing.T, payload string)) {
	var large strings.Builder
	for large.Len() < 3<<20 {
		large.WriteString(rand.Text())
	}
	for name, payload := range map[string]string{"small": "event", "large": large.String()} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, payload) })
		})
	}
}

// The request has a minute, so its second write begins after 20 s.
func TestASlowWriteIsTriedAgain(t *testing.T) {
	const s = time.Second
	refused := errors.New("refused")
	for name, test := range map[string]struct {
		fates  []fate
		puts   int64
		takes  time.Duration
		stored bool
	}{
		"the first is in time":     {[]fate{{takes: 19 * s}}, 1, 19 * s, true},
		"the first is refused":     {[]fate{{s, refused}}, 1, s, false},
		"the first lands late":     {[]fate{{takes: 70 * s}}, 2, 20 * s, true},
		"the first is still ahead": {[]fate{{takes: 25 * s}, {takes: 25 * s}}, 2, 25 * s, true},
		"the first fails late":     {[]fate{{21 * s, refused}, {takes: 5 * s}}, 2, 25 * s, true},
		"the second is refused":    {[]fate{{takes: 30 * s}, {s, refused}}, 2, 30 * s, true},
		"both hang":                {[]fate{{time.Hour, refused}, {time.Hour, refused}}, 2, 60 * s, false},
	} {
		t.Run(name, func(t *testing.T) {
			forBothSizes(t, func(t *testing.T, payload string) {
				objects := &fatedStore{fates: test.fates}
				began := time.Now()
				pointers, err := put(t.Context(), &raw.Writer{Objects: objects}, "p", payload)
				took := time.Since(began)
				if (err == nil) != test.stored || took != test.takes || objects.puts.Load() != test.puts {
					t.Errorf("got %v after %v on the fake clock, and %d writes", err, took, objects.puts.Load())
				}
				time.Sleep(2 * time.Hour)
				if !test.stored {
					return
				}
				checkRanges(t, raw.Store{Objects: objects}, pointers, []string{payload}, true)
				if keys := objects.keys(t.Context()); len(keys) != 1 {
					t.Errorf("the store is left with %q", keys)
				}
			})
		})
	}
}

func TestALateWriteUndoesNoErasure(t *testing.T) {
	forBothSizes(t, func(t *testing.T, payload string) {
		objects := &fatedStore{fates: []fate{{takes: 30 * time.Second}}}
		store := raw.Store{Objects: objects}
		pointers, err := put(t.Context(), &raw.Writer{Objects: objects}, "p", payload)
		if err := errors.Join(err, store.Blank(t.Context(), pointers)); err != nil {
			t.Fatal(err)
		}

		time.Sleep(15 * time.Second)
		if frames, err := store.Read(t.Context(), pointers); err != nil || !frames[0].Blanked() {
			t.Errorf("the range is not blank any more: %v", err)
		}
		// Until the late object is removed, a search finds its events by its index.
		var found []*avro.Pointer
		for _, key := range objects.keys(t.Context()) {
			indexed, err := store.Index(t.Context(), key)
			if err != nil {
				t.Fatal(err)
			}
			found = append(found, indexed...)
		}
		if len(found) != 2 || raw.DeliveryOf(found[0]) != raw.DeliveryOf(found[1]) {
			t.Errorf("the indexes have %+v", found)
		}
	})
}

package raw_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

// slowStore takes some time for each write, and refuses those of the project "refused".
type slowStore struct {
	objstore.Memory
	latency time.Duration
	puts    atomic.Int64
}

func (s *slowStore) Put(ctx context.Context, key string, data []byte) error {
	time.Sleep(s.latency)
	if raw.ProjectOf(key) == "refused" {
		return errors.New("refused")
	}
	s.puts.Add(1)
	return s.Memory.Put(ctx, key, data)
}

// put stores a request with a pointer for each payload.
func put(ctx context.Context, writer *raw.Writer, project string, payloads ...string) ([]*avro.Pointer, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	object := raw.Store{}.NewObject(raw.Events, project, time.Now())
	var pointers []*avro.Pointer
	for _, payload := range payloads {
		pointer := &avro.Pointer{ProjectID: project, Arrival: row.TimeOf(time.Now())}
		object.Add(pointer, []byte(payload))
		pointers = append(pointers, pointer)
	}
	return pointers, writer.Put(ctx, object, pointers)
}

func TestEachRequestKeepsItsOwnRangesInASharedObject(t *testing.T) {
	for _, apart := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			objects := &slowStore{latency: time.Second}
			store := raw.Store{Objects: objects}
			writer := &raw.Writer{Objects: objects, Apart: apart}
			random := rand.New(rand.NewPCG(3, 4))
			// The requests run into the next hour.
			time.Sleep(time.Hour - 300*time.Millisecond)
			var requests sync.WaitGroup
			for i := range 600 {
				project := []string{"a", "b", "c"}[random.IntN(3)]
				ctx, hangUp := context.WithCancel(t.Context())
				defer hangUp()
				if random.IntN(5) == 0 {
					hangUp()
				}
				time.Sleep(time.Duration(random.IntN(2000)) * time.Microsecond)
				requests.Go(func() {
					payloads := []string{fmt.Sprint(i, " first"), fmt.Sprint(i, " second")}
					pointers, err := put(ctx, writer, project, payloads...)
					if (err == nil) != (ctx.Err() == nil) {
						t.Errorf("request %d has the error %v, and its context %v", i, err, ctx.Err())
					}
					if err == nil {
						checkRanges(t, store, pointers, payloads, apart)
					}
				})
			}
			requests.Wait()
			time.Sleep(time.Minute)
			if puts := objects.puts.Load(); puts > 30 {
				t.Errorf("600 requests have made %d objects", puts)
			}
		})
	}
}

func checkRanges(t *testing.T, store raw.Store, pointers []*avro.Pointer, payloads []string, apart bool) {
	frames, err := store.Read(t.Context(), pointers)
	if err != nil {
		t.Error(err)
		return
	}
	for i, p := range pointers {
		if payload, err := frames[i].Payload(p); string(payload) != payloads[i] {
			t.Errorf("%q is read as %q, %v", payloads[i], payload, err)
		}
		if !strings.Contains(p.Object, p.Arrival.Std().UTC().Format(raw.HourLayout)) {
			t.Errorf("%s has an event of %v", p.Object, p.Arrival.Std())
		}
		folder := raw.ProjectOf(p.Object)
		if folder != p.ProjectID && (apart || folder != raw.NoProject) {
			t.Errorf("%s has an event of %s", p.Object, p.ProjectID)
		}
	}
}

func TestAFailedWriteAcknowledgesNoneOfItsRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		writer := &raw.Writer{Objects: new(slowStore)}
		var requests sync.WaitGroup
		for range 10 {
			requests.Go(func() {
				if _, err := put(t.Context(), writer, "refused", "event"); err == nil {
					t.Error("a request is acknowledged")
				}
			})
		}
		requests.Wait()
	})
}

func TestObjectsAreFewAndNoClientIsHeldToTheirPace(t *testing.T) {
	const latency, duration = 5 * time.Millisecond, 20 * time.Second
	tests := []struct {
		name    string
		clients int
		// A client waits this long at most between an answer and its next request.
		think                   time.Duration
		minRequests, maxObjects int64
		maxWait                 time.Duration
	}{
		{"a request now and then", 1, 4 * time.Second, 5, 20, latency},
		{"one client without a pause", 1, 0, 3600, 4000, 125 * time.Millisecond},
		{"eight clients without a pause", 8, 0, 20_000, 4000, 125 * time.Millisecond},
		{"300 clients, with 100 requests a second", 300, 5 * time.Second, 1800, 300, 125 * time.Millisecond},
	}
	for _, test := range tests {
		synctest.Test(t, func(t *testing.T) {
			objects := &slowStore{latency: latency}
			writer := &raw.Writer{Objects: objects}
			end := time.Now().Add(duration)
			var requests atomic.Int64
			var clients sync.WaitGroup
			for client := range test.clients {
				random := rand.New(rand.NewPCG(5, uint64(client)))
				clients.Go(func() {
					for time.Now().Before(end) {
						time.Sleep(time.Duration((0.1 + 0.9*random.Float64()) * float64(test.think)))
						began := time.Now()
						_, err := put(t.Context(), writer, fmt.Sprint("p", client), "event")
						if waited := time.Since(began); err != nil || waited > test.maxWait {
							t.Errorf("%s: a request took %v, %v", test.name, waited, err)
						}
						requests.Add(1)
					}
				})
			}
			clients.Wait()
			time.Sleep(time.Second)
			if requests.Load() < test.minRequests || objects.puts.Load() > test.maxObjects {
				t.Errorf("%s: %d requests in %d objects", test.name, requests.Load(), objects.puts.Load())
			}
		})
	}
}

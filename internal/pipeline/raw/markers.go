package raw

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/tracefold/tracefold/avro"
)

const (
	markerWait    = 2 * time.Second
	markerTimeout = 4 * time.Second
)

// MarkerWriter stores the pointers of requests that have no events to store, such as those whose traces were all
// sampled out. No such request waits for the store: a project's pointers are gathered for markerWait, and then become
// one object that is only an index. It is safe for concurrent use.
type MarkerWriter struct {
	Store Store
	Log   *slog.Logger

	// mu guards waiting, which holds the pointers that are not stored yet, by project.
	mu      sync.Mutex
	waiting map[string][]*avro.Pointer
	// flushing is held during a flush, so that the last one waits for the one before it.
	flushing sync.Mutex
}

// Add queues pointers that have no range.
func (w *MarkerWriter) Add(pointers []*avro.Pointer) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, p := range pointers {
		if w.waiting == nil {
			w.waiting = map[string][]*avro.Pointer{}
			time.AfterFunc(markerWait, w.Flush)
		}
		// The id lies in the request's body, which it must not keep alive.
		kept := *p
		kept.EntityID = strings.Clone(p.EntityID)
		w.waiting[p.ProjectID] = append(w.waiting[p.ProjectID], &kept)
	}
}

// Flush stores what is queued. Kafka has these pointers already, so a failure is only logged.
func (w *MarkerWriter) Flush() {
	w.flushing.Lock()
	defer w.flushing.Unlock()
	w.mu.Lock()
	waiting := w.waiting
	w.waiting = nil
	w.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), markerTimeout)
	defer cancel()
	var writes sync.WaitGroup
	for projectID, pointers := range waiting {
		writes.Go(func() {
			object := w.Store.NewObject(Events, projectID, pointers[0].Arrival.Std())
			if err := w.Store.Put(ctx, object, pointers); err != nil {
				w.Log.Warn("cannot copy the markers of sampled-out traces to the bucket", "project", projectID,
					"error", err)
			}
		})
	}
	writes.Wait()
}

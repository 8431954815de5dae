package raw

import (
	"context"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/objstore"
)

const (
	// groupWait bounds the time that a request waits for an earlier write of its project.
	groupWait = 20 * time.Millisecond
	// groupBytes bounds an object that requests share. A deletion reads and writes it whole.
	groupBytes = 2 << 20
)

// Writer stores the objects of requests. While an object of a project is being written, the objects that follow are
// joined into one, because a store charges and syncs by the object. It is safe for concurrent use.
type Writer struct {
	Objects objstore.Store

	mu sync.Mutex
	// latest holds the newest unfinished group of each folder, which is one project's hour.
	latest map[string]*group
}

type group struct {
	// key becomes the object's final key before done is closed.
	key      string
	members  [][]byte
	pointers []*avro.Pointer
	size     int
	// closed says that the group takes no more members.
	closed bool
	// done is closed once err is set.
	done chan struct{}
	err  error
}

// Put returns once the object's bytes are stored, and makes the pointers name that place. ctx must have a deadline.
// If ctx ends first the write may go on, so the caller must not change the pointers after an error.
func (w *Writer) Put(ctx context.Context, object Object, pointers []*avro.Pointer) error {
	g := w.join(ctx, object, pointers)
	select {
	case <-g.done:
		pointTo(g.key, pointers)
		return g.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *Writer) join(ctx context.Context, object Object, pointers []*avro.Pointer) *group {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.latest == nil {
		w.latest = map[string]*group{}
	}
	folder := path.Dir(object.Key)
	g := w.latest[folder]
	if g == nil || g.closed || g.size+len(object.Data) > groupBytes {
		before := g
		g = &group{key: object.Key, done: make(chan struct{})}
		w.latest[folder] = g
		go w.write(ctx, g, before)
	}
	for _, p := range pointers {
		if p.Length > 0 {
			p.Offset += int64(g.size)
		}
	}
	g.members = append(g.members, object.Data)
	g.pointers = append(g.pointers, pointers...)
	g.size += len(object.Data)
	return g
}

// write goes on if the client of the group's first request hangs up, until that request's deadline.
func (w *Writer) write(ctx context.Context, g, before *group) {
	deadline, _ := ctx.Deadline()
	ctx, cancel := context.WithDeadline(context.WithoutCancel(ctx), deadline)
	defer cancel()
	if before != nil {
		select {
		case <-before.done:
		case <-time.After(groupWait):
		}
	}
	w.mu.Lock()
	g.closed = true
	w.mu.Unlock()

	data := g.members[0]
	if len(g.members) > 1 {
		data = slices.Concat(g.members...)
	}
	g.key, data = seal(g.key, data, g.pointers)
	g.members, g.pointers = nil, nil
	g.err = w.Objects.Put(ctx, g.key, data)
	close(g.done)

	w.mu.Lock()
	defer w.mu.Unlock()
	if folder := path.Dir(g.key); w.latest[folder] == g {
		delete(w.latest, folder)
	}
}

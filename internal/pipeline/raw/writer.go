package raw

import (
	"context"
	"path"
	"sync"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/objstore"
)

const (
	// objectInterval is how long after one object the next is written, at the latest.
	objectInterval = 120 * time.Millisecond
	// measureInterval is how soon a group waits for all of objectInterval again, to see if more requests come.
	measureInterval = 2 * time.Second
	// fullBytes is the size from which a request or a group is worth an object of its own, and waits for nothing.
	// An erasure reads and writes whole objects, so they should not be much larger.
	fullBytes = 1 << 20
)

// Writer stores the objects of requests. It joins those that come close together into one, because a store charges and
// syncs by the object. It is safe for concurrent use.
//
// After a pause, a request is written at once. Otherwise it joins a group, which is written objectInterval after the
// last one. A fixed number of clients that each wait for their answer would be held to that pace, and would gain
// nothing by it. They show as groups of the same size. Later groups are written as soon as they have that size.
type Writer struct {
	Objects objstore.Store
	// Apart keeps the requests of different projects in different objects.
	Apart bool

	// mu guards the queues and their open groups.
	mu sync.Mutex
	// queues has one queue for each project if Apart is set, and otherwise one for all.
	queues map[string]*queue
}

// queue is a series of groups.
type queue struct {
	// open is the group that takes requests, or nil.
	open *group
	// closedAt is when the write of the last group began.
	closedAt time.Time
	// clients is the number of requests in the last group that waited for all of objectInterval.
	clients int
	// settledAt is when two such groups in a row last had the same number.
	settledAt time.Time
}

// group is the requests that share one object.
type group struct {
	// key is that of the first request. It becomes the object's final key before done is closed.
	key      string
	members  [][]byte
	pointers []*avro.Pointer
	size     int
	// deadline is the latest among the requests. The write goes on until then even if all their clients hang up.
	deadline time.Time
	// measures says that the group waits however many requests it has.
	measures bool
	// done is closed once err is set.
	done chan struct{}
	err  error
}

// Put returns once the object's bytes are stored, and makes the pointers name that place. ctx must have a deadline.
// If ctx ends first the write may go on, so the caller must not change the pointers after an error.
func (w *Writer) Put(ctx context.Context, object Object, pointers []*avro.Pointer) error {
	if len(object.Data) >= fullBytes {
		return w.putAlone(ctx, object, pointers)
	}
	deadline, _ := ctx.Deadline()
	g := w.join(object, pointers, deadline)
	select {
	case <-g.done:
		pointTo(g.key, pointers)
		return g.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *Writer) putAlone(ctx context.Context, object Object, pointers []*avro.Pointer) error {
	key, data := seal(object.Key, object.Data, pointers)
	key, err := putWithSecondTry(ctx, w.Objects, key, data)
	if err == nil {
		pointTo(key, pointers)
	}
	return err
}

func (w *Writer) join(object Object, pointers []*avro.Pointer, deadline time.Time) *group {
	w.mu.Lock()
	defer w.mu.Unlock()
	q := w.queueOf(object.Key)
	// Objects expire by their hour.
	if q.open != nil && hourFolder(q.open.key) != hourFolder(object.Key) {
		w.close(q)
	}
	wait := time.Until(q.closedAt.Add(objectInterval))
	if q.open == nil {
		q.open = &group{key: object.Key, done: make(chan struct{})}
		if wait > 0 {
			w.closeAfter(wait, q)
		}
	}
	g := q.open
	g.add(object, pointers, deadline)
	if wait <= 0 || g.size >= fullBytes || (!g.measures && len(g.members) >= q.clients) {
		w.close(q)
	}
	return g
}

func (w *Writer) queueOf(key string) *queue {
	var name string
	if w.Apart {
		name = ProjectOf(key)
	}
	if w.queues == nil {
		w.queues = map[string]*queue{}
	}
	if w.queues[name] == nil {
		w.queues[name] = new(queue)
	}
	return w.queues[name]
}

// closeAfter has the open group written after a wait, unless it has been written by then.
func (w *Writer) closeAfter(wait time.Duration, q *queue) {
	g := q.open
	g.measures = time.Since(q.settledAt) > measureInterval
	time.AfterFunc(wait, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if q.open == g {
			g.measures = true
			w.close(q)
		}
	})
}

// close begins the write of the open group.
func (w *Writer) close(q *queue) {
	g := q.open
	q.open = nil
	q.closedAt = time.Now()
	if g.measures {
		q.settledAt = time.Time{}
		if len(g.members) == q.clients {
			q.settledAt = q.closedAt
		}
		q.clients = len(g.members)
	}
	go w.write(g)
}

func (g *group) add(object Object, pointers []*avro.Pointer, deadline time.Time) {
	if ProjectOf(object.Key) != ProjectOf(g.key) {
		g.key = hourFolder(g.key) + NoProject + "/" + path.Base(g.key)
	}
	for _, p := range pointers {
		if p.Length > 0 {
			p.Offset += int64(g.size)
		}
	}
	g.members = append(g.members, object.Data)
	g.pointers = append(g.pointers, pointers...)
	g.size += len(object.Data)
	if deadline.After(g.deadline) {
		g.deadline = deadline
	}
}

func (w *Writer) write(g *group) {
	ctx, cancel := context.WithDeadline(context.Background(), g.deadline)
	defer cancel()
	data := make([]byte, 0, g.size+entryBytes*len(g.pointers))
	for _, member := range g.members {
		data = append(data, member...)
	}
	g.key, data = seal(g.key, data, g.pointers)
	g.members, g.pointers = nil, nil
	g.key, g.err = putWithSecondTry(ctx, w.Objects, g.key, data)
	close(g.done)
}

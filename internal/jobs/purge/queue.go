package purge

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tracefold/tracefold/internal/pipeline/deletion"
)

// progress is what a leader knows of a request beyond the journal. The next leader starts without it, and
// repeats some work.
type progress struct {
	// marked says that the markers are written.
	marked bool
	// erasedEarly says that erasure has run, perhaps without waiting for the last check.
	erasedEarly bool
	// barrier is what the last check waits for.
	barrier *barrier
	// leftovers are what closing waits for.
	leftovers *leftovers
	retryAt   time.Time
}

// entry is an open request without its targets, which are read when a step needs them.
type entry struct {
	deletion.Request
	progress
	targets int
	// busy says that a step has the request, and will replace the entry.
	busy bool
}

func newEntry(r *deletion.Request, p progress) *entry {
	e := &entry{Request: *r, progress: p, targets: len(r.Targets)}
	// The strings of a decoded request share the memory of all of it.
	e.Targets = nil
	e.ID = strings.Clone(r.ID)
	e.ProjectID = strings.Clone(r.ProjectID)
	e.Origin = deletion.Origin(strings.Clone(string(r.Origin)))
	e.Parent = strings.Clone(r.Parent)
	e.Error = strings.Clone(r.Error)
	return e
}

// queue holds the open requests. It is safe for concurrent use.
type queue struct {
	mu      sync.Mutex
	entries map[string]*entry
	// unreadable has the errors of the objects in each folder that cannot be decoded.
	unreadable map[deletion.Folder][]error
}

func newQueue() *queue {
	return &queue{entries: map[string]*entry{}, unreadable: map[deletion.Folder][]error{}}
}

// add queues a request as the bucket has it. If the bucket shows other progress than the queue, the bucket is right.
func (q *queue) add(r *deletion.Request) {
	q.mu.Lock()
	defer q.mu.Unlock()
	old := q.entries[r.ID]
	agrees := old != nil && old.Removed == r.Removed && old.Checked == r.Checked && old.Failures == r.Failures
	if agrees || (old != nil && old.busy) {
		return
	}
	e := newEntry(r, progress{})
	q.entries[e.ID] = e
}

func (q *queue) has(id string) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.entries[id] != nil
}

func (q *queue) setUnreadable(folder deletion.Folder, errs []error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.unreadable[folder] = errs
}

// each calls f with every entry, under the lock.
func (q *queue) each(f func(*entry)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, e := range q.entries {
		f(e)
	}
}

// claim marks the oldest entries that are ready for a step as busy, and returns copies of them.
// No project can fill a round by itself.
func (q *queue) claim(s step, retrying bool, now time.Time) []*entry {
	q.mu.Lock()
	defer q.mu.Unlock()
	ready := q.readyFor(s, retrying, now)
	if len(ready) == 0 {
		return nil
	}
	if s.delay > 0 && !retrying && now.Sub(ready[0].Received.Std()) < s.delay {
		return nil
	}
	var claimed []*entry
	total := 0
	byProject := map[string]int{}
	for _, e := range ready {
		if total >= s.maxTargets || byProject[e.ProjectID] >= s.maxTargets/4 {
			continue
		}
		weight := max(e.targets, minWeight)
		total += weight
		byProject[e.ProjectID] += weight
		e.busy = true
		claimed = append(claimed, new(*e))
	}
	return claimed
}

// readyFor returns the entries that can take a step, the oldest first: with retrying those whose retry is due, and
// otherwise those that have not failed. The caller holds the lock.
func (q *queue) readyFor(s step, retrying bool, now time.Time) []*entry {
	var ready []*entry
	waiting := map[string]bool{}
	for _, e := range q.entries {
		if e.Parent != "" && s.waitsFor != nil && s.waitsFor(e) {
			waiting[e.Parent] = true
		}
		hasFailed := e.Failures > 0
		if !e.busy && hasFailed == retrying && !now.Before(e.retryAt) && s.ready(e, now) {
			ready = append(ready, e)
		}
	}
	ready = slices.DeleteFunc(ready, func(e *entry) bool { return waiting[e.ID] })
	slices.SortFunc(ready, func(a, b *entry) int {
		return cmp.Or(cmp.Compare(a.Received, b.Received), cmp.Compare(a.ID, b.ID))
	})
	return ready
}

// minWeight is how many targets a request counts as at least, for the reading and writing of its object.
const minWeight = 10

// release takes back a claimed entry as it is now.
func (q *queue) release(e *entry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	e.busy = false
	q.entries[e.ID] = e
}

func (q *queue) remove(id string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.entries, id)
}

package api

import (
	"context"
	"net/http"
	"sync"
)

const (
	// shareOfFree is how many times the free bytes one project may hold. A project that is alone gets four fifths of
	// the budget.
	shareOfFree = 4
	// However many projects are busy, a sixteenth of the budget stays for those that hold less than a 128th.
	reserveDivisor = 16
	littleDivisor  = 128
)

// budget shares bytes between projects.
type budget struct {
	limit int

	// mu guards the rest.
	mu        sync.Mutex
	used      int
	byProject map[string]int
	// waiting has the projects of which a request waits for room, and released wakes those requests.
	waiting  map[string]bool
	released sync.Cond
}

func newBudget(limit int) *budget {
	b := &budget{limit: limit, byProject: map[string]int{}, waiting: map[string]bool{}}
	b.released.L = &b.mu
	return b
}

// largest is the most that a project can hold.
func (b *budget) largest() int { return b.limit / (shareOfFree + 1) * shareOfFree }

// take refuses at once if there is no room, or if another request of the project waits for some.
func (b *budget) take(projectID string, bytes int) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiting[projectID] || !b.tryTake(projectID, bytes) {
		return b.refusal()
	}
	return nil
}

// await is take for a request whose work has begun, and which may wait until ctx ends. Only one request of a project
// waits, and the others are refused meanwhile. If all waited they would deadlock, and if none did, many large ones
// would stop each other halfway on every try.
func (b *budget) await(ctx context.Context, projectID string, bytes int) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiting[projectID] {
		return b.refusal()
	}
	b.waiting[projectID] = true
	defer delete(b.waiting, projectID)
	stopWaking := context.AfterFunc(ctx, func() { b.release(projectID, 0) })
	defer stopWaking()
	for !b.tryTake(projectID, bytes) {
		if ctx.Err() != nil {
			return b.refusal()
		}
		b.released.Wait()
	}
	return nil
}

func (b *budget) tryTake(projectID string, bytes int) bool {
	held := b.byProject[projectID] + bytes
	free := b.limit - b.used - bytes
	if held > shareOfFree*free || (held > b.limit/littleDivisor && free < b.limit/reserveDivisor) {
		return false
	}
	b.used += bytes
	b.byProject[projectID] = held
	return true
}

// refusal is a 503, because SDKs drop their events on a 429.
func (b *budget) refusal() error {
	return refuse(http.StatusServiceUnavailable,
		"The project has used its share of the limit of %d bytes in flight. Send the request again.", b.limit)
}

func (b *budget) release(projectID string, bytes int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= bytes
	b.byProject[projectID] -= bytes
	if b.byProject[projectID] == 0 {
		delete(b.byProject, projectID)
	}
	b.released.Broadcast()
}

func (b *budget) total() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}

package api

import (
	"net/http"
	"sync"
)

// shareOfFree is how many times the free bytes one project may hold. A project that is alone gets four fifths of
// the budget, and however many are busy, there is room for one that is not.
const shareOfFree = 4

// budget shares bytes between projects.
type budget struct {
	limit int

	// mu guards used and byProject.
	mu        sync.Mutex
	used      int
	byProject map[string]int
}

func newBudget(limit int) *budget { return &budget{limit: limit, byProject: map[string]int{}} }

// largest is the most that a project can hold.
func (b *budget) largest() int { return b.limit / (shareOfFree + 1) * shareOfFree }

// take refuses at once instead of waiting: requests that each hold some bytes and wait for more would deadlock.
// The refusal is a 503, because SDKs drop their events on a 429.
func (b *budget) take(projectID string, bytes int) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.byProject[projectID]+bytes > shareOfFree*(b.limit-b.used-bytes) {
		return refuse(http.StatusServiceUnavailable,
			"The project has used its share of the limit of %d bytes in flight. Send the request again.", b.limit)
	}
	b.used += bytes
	b.byProject[projectID] += bytes
	return nil
}

func (b *budget) release(projectID string, bytes int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used -= bytes
	b.byProject[projectID] -= bytes
	if b.byProject[projectID] == 0 {
		delete(b.byProject, projectID)
	}
}

func (b *budget) total() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}

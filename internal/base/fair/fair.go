// Package fair shares a few slots for work between tenants, by the time that each has lately had them.
package fair

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tracefold/tracefold/internal/base/fading"
)

// memory is how long a tenant's use of the slots counts against it.
const memory = 10 * time.Second

// Slots bounds the work that runs at once. It is safe for concurrent use.
//
// A free slot goes to the waiting tenant that has used the least time. Work cannot be interrupted, so there are also
// spare slots, which only a tenant without any slot may take. A quiet tenant then never waits for another's long work.
type Slots struct {
	regular, spare int

	mu      sync.Mutex
	taken   int
	tenants map[string]*tenant
	// waiting are the tenants that have a queue, in the order in which they began to wait.
	waiting  []*tenant
	prunedAt time.Time
}

type tenant struct {
	taken int
	// seconds is the time for which the tenant has had slots.
	seconds fading.Sum
	// queue has a channel for each call that waits. It is closed when the call has its slot.
	queue []chan struct{}
}

// New returns so many regular and spare slots.
func New(regular, spare int) *Slots {
	return &Slots{regular: regular, spare: spare, tenants: map[string]*tenant{}}
}

// Do runs work in a slot. It returns the error of ctx if that ends before a slot is free.
func (s *Slots) Do(ctx context.Context, tenantID string, work func() error) error {
	t, granted := s.enqueue(tenantID)
	select {
	case <-granted:
	case <-ctx.Done():
		if s.withdraw(t, granted) {
			return ctx.Err()
		}
	}
	defer s.release(t, time.Now())
	if err := ctx.Err(); err != nil {
		return err
	}
	return work()
}

func (s *Slots) enqueue(tenantID string) (*tenant, chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.prune()
	t := s.tenants[tenantID]
	if t == nil {
		t = new(tenant)
		s.tenants[tenantID] = t
	}
	if len(t.queue) == 0 {
		s.waiting = append(s.waiting, t)
	}
	granted := make(chan struct{})
	t.queue = append(t.queue, granted)
	s.grant()
	return t, granted
}

// withdraw ends a wait. It returns false if the call has been given its slot meanwhile.
func (s *Slots) withdraw(t *tenant, granted chan struct{}) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	place := slices.Index(t.queue, granted)
	if place < 0 {
		return false
	}
	t.queue = slices.Delete(t.queue, place, place+1)
	s.stopWaitingIfDone(t)
	return true
}

func (s *Slots) release(t *tenant, began time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	t.seconds.Add(now.Sub(began).Seconds(), now, memory)
	t.taken--
	s.taken--
	s.grant()
}

// grant hands out the slots that are free.
func (s *Slots) grant() {
	for t := s.next(); t != nil; t = s.next() {
		t.taken++
		s.taken++
		close(t.queue[0])
		t.queue = t.queue[1:]
		s.stopWaitingIfDone(t)
	}
}

// next returns the waiting tenant that has used the least time among those that may have a slot now, or nil.
func (s *Slots) next() (least *tenant) {
	now := time.Now()
	for _, t := range s.waiting {
		mayTake := s.taken < s.regular || (t.taken == 0 && s.taken < s.regular+s.spare)
		if mayTake && (least == nil || t.seconds.At(now, memory) < least.seconds.At(now, memory)) {
			least = t
		}
	}
	return least
}

func (s *Slots) stopWaitingIfDone(t *tenant) {
	if len(t.queue) == 0 {
		s.waiting = slices.DeleteFunc(s.waiting, func(other *tenant) bool { return other == t })
	}
}

// prune forgets the idle tenants whose time has faded.
func (s *Slots) prune() {
	now := time.Now()
	if now.Sub(s.prunedAt) < memory {
		return
	}
	s.prunedAt = now
	maps.DeleteFunc(s.tenants, func(_ string, t *tenant) bool {
		return t.taken == 0 && len(t.queue) == 0 && t.seconds.At(now, memory) < 0.001
	})
}

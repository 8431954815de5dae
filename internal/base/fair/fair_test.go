package fair

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// trial runs work that sleeps on the fake clock, and notes the order in which it begins.
type trial struct {
	*Slots
	calls sync.WaitGroup
	mu    sync.Mutex
	begun []string
}

func (r *trial) start(tenantID string, takes time.Duration) {
	r.calls.Go(func() {
		_ = r.Do(context.Background(), tenantID, func() error {
			r.mu.Lock()
			r.begun = append(r.begun, tenantID)
			r.mu.Unlock()
			time.Sleep(takes)
			return nil
		})
	})
	synctest.Wait()
}

func (r *trial) wantBegun(t *testing.T, want ...string) {
	t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Equal(r.begun, want) {
		t.Errorf("%v have begun, want %v", r.begun, want)
	}
}

func TestOnlyATenantWithoutASlotTakesASpareOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &trial{Slots: New(2, 1)}
		for _, tenantID := range []string{"busy", "busy", "busy", "quiet", "late"} {
			r.start(tenantID, time.Second)
		}
		r.wantBegun(t, "busy", "busy", "quiet")
		r.calls.Wait()
	})
}

func TestAFreeSlotGoesToWhoeverHasUsedLeast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &trial{Slots: New(1, 0)}
		r.start("costly", time.Second)
		r.start("costly", time.Second)
		for range 3 {
			r.start("cheap", time.Millisecond)
		}
		r.calls.Wait()
		r.wantBegun(t, "costly", "cheap", "cheap", "cheap", "costly")
	})
}

func TestAWaitThatEndsLeavesNothingBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &trial{Slots: New(1, 0)}
		r.start("first", time.Minute)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		mustNotRun := func() error { return errors.New("the work has run") }
		if err := r.Do(ctx, "impatient", mustNotRun); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
		r.calls.Wait()
		if err := r.Do(ctx, "late", mustNotRun); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("with a free slot, got %v", err)
		}
		if r.taken != 0 || len(r.waiting) != 0 {
			t.Errorf("%d slots are taken, and %d tenants wait", r.taken, len(r.waiting))
		}
	})
}

func TestAPanicFreesItsSlot(t *testing.T) {
	slots := New(1, 0)
	defer func() {
		if recover() == nil || slots.taken != 0 {
			t.Errorf("%d slots are taken", slots.taken)
		}
	}()
	_ = slots.Do(t.Context(), "tenant", func() error { panic("a fault") })
}

func TestIdleTenantsAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &trial{Slots: New(1, 0)}
		r.start("gone", time.Second)
		time.Sleep(20 * memory)
		r.start("new", time.Second)
		r.calls.Wait()
		if len(r.tenants) != 1 {
			t.Errorf("%d tenants are known", len(r.tenants))
		}
	})
}

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tracefold/tracefold/internal/base/pace"
)

const (
	// lookahead is how many faults may be passed over because their targets are busy.
	lookahead = 12
	// The load runs for one gap before the first fault, and for tailGaps after the last one has started.
	tailGaps = 2
)

// plan returns count faults. Every kind comes once before any comes again.
func plan(kinds []kind, seed uint64, count int) []fault {
	random := rand.New(rand.NewPCG(seed, ^uint64(0)))
	faults := make([]fault, count)
	due := slices.Clone(kinds)
	for i := range faults {
		if len(due) == 0 {
			for _, k := range kinds {
				due = append(due, slices.Repeat([]kind{k}, k.weight)...)
			}
		}
		if len(due) == 0 {
			// With nothing else to inject, a kind that is meant to come once comes again.
			due = slices.Clone(kinds)
		}
		chosen := random.IntN(len(due))
		faults[i] = due[chosen].newFault(random)
		due = slices.Delete(due, chosen, chosen+1)
	}
	return faults
}

// schedule returns the faults of a round, in the order in which they are due.
func (s settings) schedule() []fault {
	faults := s.sabotage.faults()
	if s.outage > 0 {
		return append(faults, longOutage(s.outage))
	}
	return append(faults, plan(s.kinds(), s.seed, s.faults)...)
}

// targets keeps two faults from having the same target at once.
type targets struct {
	mu   sync.Mutex
	busy map[string]*fault
}

// takeNext returns the first of the waiting faults whose targets are free, and makes those busy. It returns nil if
// there is none. No fault overtakes one that waits for the same target, so one with many targets gets its turn.
func (t *targets) takeNext(waiting []*fault) *fault {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.busy == nil {
		t.busy = map[string]*fault{}
	}
	var awaited []string
	isTaken := func(target string) bool { return t.busy[target] != nil || slices.Contains(awaited, target) }
	for place, f := range waiting[:min(len(waiting), lookahead)] {
		mustWait := slices.ContainsFunc(f.targets, isTaken)
		if f.keepsOrder && (mustWait || place > 0) {
			return nil
		}
		if mustWait {
			awaited = append(awaited, f.targets...)
			continue
		}
		for _, target := range f.targets {
			t.busy[target] = f
		}
		return f
	}
	return nil
}

// release frees the targets that a fault still has, except those named.
func (t *targets) release(f *fault, except ...string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, target := range f.targets {
		if t.busy[target] == f && !slices.Contains(except, target) {
			delete(t.busy, target)
		}
	}
}

type period struct{ from, to time.Time }

// incident is a fault that has happened.
type incident struct {
	fault
	period
	// ended is the work time at its end.
	ended time.Duration
	// unnoticed says that it was a fault of writes, and that no write came while it lasted.
	unnoticed bool
}

// disturb starts one fault in each gap, and releases that gap's share of the load beside it. While faults wait for
// their targets or go on after the last gap, the load only trickles, so that there is some left for each of them.
func (r *round) disturb(ctx context.Context) []incident {
	faults := r.schedule()
	incidents := make([]incident, len(faults))
	var waiting []*fault
	for i := range faults {
		waiting = append(waiting, &faults[i])
	}
	// Merges go on until the operator's earlier commands have ended, because those write thousands of parts.
	stopMerges := &fault{targets: []string{clickHouseServer, operator}, keepsOrder: true}
	waiting = slices.Insert(waiting, max(0, len(waiting)-r.unmerged), stopMerges)

	gaps := 1 + len(faults) + int(r.outage/r.gap) + tailGaps
	gapsPassed := 0
	passGap := func() {
		gapsPassed++
		r.load.release(ctx, r.events*gapsPassed/gaps, r.gap)
	}
	passGap()
	var running sync.WaitGroup
	for started := 0; len(waiting) > 0 && ctx.Err() == nil; {
		next := r.targets.takeNext(waiting)
		if next == nil {
			r.load.trickle(ctx)
			continue
		}
		waiting = slices.DeleteFunc(waiting, func(f *fault) bool { return f == next })
		if next == stopMerges {
			running.Go(func() { r.stopMergesAs(ctx, stopMerges) })
			continue
		}
		number := started
		started++
		running.Go(func() { incidents[number] = r.inject(ctx, next, fmt.Sprintf("%d of %d", number+1, len(faults))) })
		passGap()
	}
	for gapsPassed < gaps && ctx.Err() == nil {
		passGap()
	}

	trickling, stopTrickling := context.WithCancel(ctx)
	go func() {
		running.Wait()
		stopTrickling()
	}()
	for trickling.Err() == nil {
		r.load.trickle(ctx)
	}
	running.Wait()
	return incidents
}

// stopMergesAs has ClickHouse as its target like a fault, so that no restore undoes it.
func (r *round) stopMergesAs(ctx context.Context, f *fault) {
	defer r.targets.release(f)
	if err := r.stopMerges(ctx); err != nil {
		r.abort(err)
	}
}

func (r *round) inject(ctx context.Context, f *fault, position string) incident {
	defer r.targets.release(f)
	// A fault starts at any point of the writers' and propagation's rhythm.
	pace.Sleep(ctx, time.Duration(f.random.Int64N(int64(r.gap/2)+1)))
	r.logf("fault %s: %s [%s]", position, f.name, strings.Join(f.targets, "; "))
	began := time.Now()
	err := f.run(r, ctx, f)
	unnoticed := errors.Is(err, errNoWrite)
	if err != nil && !unnoticed {
		r.abort(fmt.Errorf("%s: %w", f.name, err))
	}
	r.logf("fault %s has ended after %.1f s", position, time.Since(began).Seconds())
	return incident{fault: *f, period: period{began, time.Now()}, ended: workTime(), unnoticed: unnoticed}
}

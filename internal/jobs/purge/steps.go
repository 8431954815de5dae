package purge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tracefold/tracefold/internal/base/bisect"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
)

const (
	// removalTargets keeps a round of removal short. erasureTargets is higher, because a round reads all pointers.
	removalTargets = 20_000
	erasureTargets = 1_000_000
	// checkTimeout is how long an erasure that is due waits for the last check. After that it erases what it can, and
	// runs again after the check.
	checkTimeout = 20 * time.Second

	firstRetry    = 2 * time.Second
	lastRetry     = time.Minute
	maxErrorRunes = 500
)

// step is one thing that is done to requests.
type step struct {
	// action completes "cannot …" in the log.
	action string
	// ready reports whether a request can take the step.
	ready func(*entry, time.Time) bool
	// waitsFor, if set, reports whether a request must leave the step until this child of it has come further.
	waitsFor func(child *entry) bool
	// delay holds all ready requests back until one of them is that old.
	delay      time.Duration
	maxTargets int
	run        func(*round, context.Context) error
}

func (p *Purger) steps() []step {
	return []step{
		{action: "mark a deletion", ready: readyForMarkers, maxTargets: removalTargets, run: (*round).matchAll},
		{action: "finish a deletion", ready: readyForRemoval, maxTargets: removalTargets, run: (*round).removeStep},
		{
			action:     "finish a recheck",
			ready:      readyForCheck,
			waitsFor:   func(child *entry) bool { return child.Checked == 0 },
			maxTargets: removalTargets,
			run:        (*round).checkStep,
		},
		{
			action:     "finish an erasure",
			ready:      readyForErasure,
			delay:      p.EraseAfter,
			maxTargets: erasureTargets,
			run:        (*round).eraseStep,
		},
		{
			action:     "close a deletion",
			ready:      readyForClosing,
			waitsFor:   func(*entry) bool { return true },
			maxTargets: erasureTargets,
			run:        (*round).closeStep,
		},
	}
}

// readyForMarkers picks a request whose rows are left to another program for now. What the rows lead to must be
// marked before that program removes them.
func readyForMarkers(e *entry, now time.Time) bool {
	return e.Removed == 0 && !e.marked && row.TimeOf(now) < e.NotBefore
}

func readyForRemoval(e *entry, now time.Time) bool {
	return e.Removed == 0 && row.TimeOf(now) >= e.NotBefore
}

func readyForCheck(e *entry, _ time.Time) bool {
	return e.Checked == 0 && e.barrier != nil && e.barrier.passed.Load()
}

func readyForErasure(e *entry, now time.Time) bool {
	if e.Checked > 0 {
		return e.leftovers == nil
	}
	return e.Removed > 0 && !e.erasedEarly && now.Sub(e.Removed.Std()) > checkTimeout
}

func readyForClosing(e *entry, _ time.Time) bool {
	return e.leftovers != nil && e.leftovers.gone.Load()
}

func (r *round) removeStep(ctx context.Context) error {
	if err := r.removeAll(ctx); err != nil {
		return err
	}
	for _, t := range r.tasks {
		if r.hasFullPage(t) {
			// The request comes back for its next page, along with whatever has arrived meanwhile.
			if err := r.splitOff(ctx, t); err != nil {
				return err
			}
			continue
		}
		if err := r.ResumeReads(ctx, t.Request); err != nil {
			return err
		}
		t.Removed = deletion.Now()
	}
	return nil
}

// checkStep passes only the requests for which it has found nothing. The others have lost their barrier and wait for
// a new one, because a stage may have copied the rows meanwhile, or may not have seen the new markers.
func (r *round) checkStep(ctx context.Context) error {
	if err := r.removeAll(ctx); err != nil {
		return err
	}
	if err := r.unlinkOwnTraces(ctx); err != nil {
		return err
	}
	for _, t := range r.tasks {
		if t.barrier != nil && t.failure == nil {
			t.Checked = deletion.Now()
		}
	}
	return nil
}

func (r *round) closeStep(ctx context.Context) error {
	err := inParallel(r.tasks, func(t *task) error {
		erased := *t.Request
		erased.Erased = deletion.Now()
		erased.Failures = 0
		erased.Error = ""
		if err := r.Journal().Close(ctx, &erased); err != nil {
			return err
		}
		*t.Request = erased
		return nil
	})
	if err == nil {
		r.Monitor.Log.Info("finished erasing: the old parts and records are gone", "requests", len(r.tasks))
	}
	return err
}

// advance takes one round of requests through a step: with retrying those that have failed, and otherwise the rest.
func (l *leader) advance(ctx context.Context, s step, retrying bool) error {
	claimed := l.queue.claim(s, retrying, time.Now())
	tasks, readErr := mapInParallel(claimed, func(e *entry) (*task, error) { return l.readTask(ctx, e) })
	tasks = slices.DeleteFunc(tasks, func(t *task) bool { return t == nil })

	// A round that fails is halved until each request that is to blame stands alone.
	blame := func(t *task, failure error) error {
		t.failure = failure
		return nil
	}
	try := func(some []*task) (refusal, err error) {
		failure := l.attempt(ctx, s, some, retrying)
		if failure == nil || !l.failsForAll(ctx, failure) {
			return failure, nil
		}
		for _, t := range some {
			t.failure = failure
		}
		return nil, nil
	}
	_ = bisect.Run(tasks, try, blame) // Neither function ends the run with an error.

	for _, t := range tasks {
		if t.failure != nil && ctx.Err() == nil {
			l.Monitor.Failed(s.action, fmt.Errorf("request %s: %s", t.ID, clickhouse.Redact(t.failure)))
		}
	}
	finishErr := inParallel(tasks, func(t *task) error { return l.finish(ctx, t) })
	return errors.Join(readErr, finishErr)
}

// readTask reads a claimed request from the journal. If it cannot, it ends the claim and returns nil.
func (l *leader) readTask(ctx context.Context, e *entry) (*task, error) {
	request, err := l.Journal().Get(ctx, deletion.Open, e.ProjectID, e.ID)
	if errors.Is(err, deletion.ErrNotFound) {
		// The leader before us has closed it.
		l.queue.remove(e.ID)
		return nil, nil
	}
	if err != nil {
		e.retryAt = time.Now().Add(failurePause)
		l.queue.release(e)
		return nil, err
	}
	return newTask(request, e.progress), nil
}

func (l *leader) attempt(ctx context.Context, s step, tasks []*task, retrying bool) error {
	if err := l.Sync(ctx); err != nil {
		return err
	}
	return s.run(&round{Purger: l.Purger, tasks: tasks, retrying: retrying, save: l.saveOpen}, ctx)
}

// saveOpen writes a request to the journal, and queues it if it is new.
func (l *leader) saveOpen(ctx context.Context, request *deletion.Request) error {
	// A write that fails may have been carried out. If it has not, the next step drops the entry.
	defer l.queue.add(request)
	return l.Journal().Put(ctx, deletion.Open, request)
}

// failsForAll reports whether an error is known not to be the fault of any one request.
func (l *leader) failsForAll(ctx context.Context, err error) bool {
	return ctx.Err() != nil || errors.Is(err, context.DeadlineExceeded) || l.Tables.Unavailable(ctx, err)
}

// finish records the outcome of a step, and gives the request back to the queue.
func (l *leader) finish(ctx context.Context, t *task) error {
	if t.Erased > 0 {
		l.queue.remove(t.ID)
		return nil
	}
	if t.failure == nil {
		t.Failures = 0
		t.Error = ""
	} else {
		t.retryAt = time.Now().Add(min(firstRetry<<min(t.Failures, 10), lastRetry))
		t.Failures++
		t.Error = fmt.Sprintf("%.*s", maxErrorRunes, clickhouse.Redact(t.failure))
	}
	// The next step reads the request from the bucket, so the queue must not get ahead of that.
	err := l.Monitor.Retry(ctx, "record a deletion's progress", func() error {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return l.saveOpen(ctx, t.Request)
	})
	l.queue.release(newEntry(t.Request, t.progress))
	return err
}

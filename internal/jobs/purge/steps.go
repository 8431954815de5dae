package purge

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
)

const (
	// removalTargets keeps a round of removal short. erasureTargets is higher, because a round reads all pointers.
	removalTargets = 20_000
	erasureTargets = 1_000_000
	// checkPatience is how long an erasure that is due waits for the last check. After that it erases what it can, and
	// runs again after the check.
	checkPatience = 20 * time.Second

	firstRetry = 2 * time.Second
	lastRetry  = time.Minute
	// concurrentCalls bounds the calls to the bucket that one step has under way.
	concurrentCalls = 16
	maxErrorRunes   = 500
)

// step is one thing that is done to requests.
type step struct {
	// action completes "cannot …" in the log.
	action string
	// ready reports whether a request can take the step. With due, all that can wait until one of them is due.
	ready, due func(*entry, time.Time) bool
	maxTargets int
	run        func(*round, context.Context) error
}

func (t *term) steps() []step {
	return []step{
		{action: "mark a deletion", ready: readyForMarkers, maxTargets: removalTargets, run: (*round).markStep},
		{action: "finish a deletion", ready: readyForRemoval, maxTargets: removalTargets, run: (*round).removeStep},
		{action: "finish a recheck", ready: readyForCheck, maxTargets: removalTargets, run: (*round).checkStep},
		{
			action: "finish an erasure", ready: readyForErasure, maxTargets: erasureTargets, run: (*round).eraseStep,
			due: func(e *entry, now time.Time) bool { return !now.Before(e.Received.Std().Add(t.EraseAfter)) },
		},
		{action: "close a deletion", ready: readyForClosing, maxTargets: erasureTargets, run: (*round).closeStep},
	}
}

// readyForMarkers is for a request whose rows must stay for now. What they match is marked before someone else
// removes them.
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
	return e.Removed > 0 && !e.erasedEarly && now.Sub(e.Removed.Std()) > checkPatience
}

func readyForClosing(e *entry, _ time.Time) bool {
	return e.leftovers != nil && e.leftovers.gone.Load()
}

func (r *round) markStep(ctx context.Context) error { return r.matchAll(ctx) }

func (r *round) removeStep(ctx context.Context) error {
	if err := r.removeAll(ctx); err != nil {
		return err
	}
	for _, j := range r.jobs {
		j.Removed = deletion.Now()
	}
	return nil
}

// checkStep asks for another barrier wherever it has found something. A stage that was at work meanwhile may have
// copied those rows, or may not have seen the new markers.
func (r *round) checkStep(ctx context.Context) error {
	if err := r.removeAll(ctx); err != nil {
		return err
	}
	for _, j := range r.jobs {
		if j.barrier != nil {
			j.Checked = deletion.Now()
		}
	}
	return nil
}

func (r *round) closeStep(ctx context.Context) error {
	err := inParallel(r.jobs, func(j *job) error {
		erased := *j.Request
		erased.Erased = deletion.Now()
		erased.Failures = 0
		erased.Error = ""
		if err := r.Journal().Close(ctx, &erased); err != nil {
			return err
		}
		*j.Request = erased
		return nil
	})
	if err == nil {
		r.Monitor.Log.Info("finished erasing: the old parts and records are gone", "requests", len(r.jobs))
	}
	return err
}

// advance takes one round of requests through a step.
func (t *term) advance(ctx context.Context, s step, failed bool) error {
	claimed := t.queue.claim(s, failed, time.Now())
	if len(claimed) == 0 {
		return nil
	}
	jobs, err := t.readJobs(ctx, claimed)
	if len(jobs) == 0 {
		return err
	}
	outcomes := map[*job]error{}
	isolate(jobs, outcomes, func(some []*job) (bool, error) {
		err := t.attempt(ctx, s, some)
		return err != nil && t.failsForAll(ctx, err), err
	})
	for j, failure := range outcomes {
		if failure != nil && ctx.Err() == nil {
			t.Monitor.Failed(s.action, fmt.Errorf("request %s: %s", j.ID, clickhouse.Redact(failure)))
		}
	}
	return errors.Join(err, inParallel(jobs, func(j *job) error { return t.finish(ctx, j, outcomes[j]) }))
}

// readJobs reads the claimed requests. It releases those that it cannot read.
func (t *term) readJobs(ctx context.Context, claimed []entry) ([]*job, error) {
	read := make([]*job, len(claimed))
	var group errgroup.Group
	group.SetLimit(concurrentCalls)
	for i := range claimed {
		e := &claimed[i]
		group.Go(func() error {
			r, err := t.Journal().Get(ctx, deletion.Open, e.ProjectID, e.ID)
			switch {
			case err == nil:
				read[i] = newJob(r, e.progress)
			case errors.Is(err, deletion.ErrNotFound):
				// The leader before us has closed it.
				t.queue.remove(e.ID)
				return nil
			default:
				e.retryAt = time.Now().Add(failurePause)
				t.queue.release(e)
			}
			return err
		})
	}
	err := group.Wait()
	var jobs []*job
	for _, j := range read {
		if j != nil {
			jobs = append(jobs, j)
		}
	}
	return jobs, err
}

func (t *term) attempt(ctx context.Context, s step, jobs []*job) error {
	if err := t.Sync(ctx); err != nil {
		return err
	}
	store := func(ctx context.Context, r *deletion.Request) error { return t.Journal().Put(ctx, deletion.Open, r) }
	return s.run(&round{Purger: t.Purger, jobs: jobs, retrying: jobs[0].Failures > 0, store: store}, ctx)
}

// failsForAll reports whether an error is known not to be the fault of any one request.
func (t *term) failsForAll(ctx context.Context, err error) bool {
	tooSlow := errors.Is(err, errMutationsPending) || errors.Is(err, context.DeadlineExceeded)
	return tooSlow || t.ClickHouse.Ping(ctx) != nil
}

// isolate tries all items together. If that fails, and may be the fault of some, it halves them until each that
// fails stands alone. It gives every item its outcome.
func isolate[T comparable](items []T, outcomes map[T]error, try func([]T) (forAll bool, err error)) {
	forAll, err := try(items)
	if err != nil && !forAll && len(items) > 1 {
		isolate(items[:len(items)/2], outcomes, try)
		isolate(items[len(items)/2:], outcomes, try)
		return
	}
	for _, item := range items {
		outcomes[item] = err
	}
}

// finish records the outcome of a step, and gives the request back to the queue.
func (t *term) finish(ctx context.Context, j *job, failure error) error {
	if j.Erased > 0 {
		t.queue.remove(j.ID)
		return nil
	}
	if failure == nil {
		j.Failures = 0
		j.Error = ""
	} else {
		j.retryAt = time.Now().Add(min(firstRetry<<min(j.Failures, 10), lastRetry))
		j.Failures++
		j.Error = fmt.Sprintf("%.*s", maxErrorRunes, clickhouse.Redact(failure))
	}
	// The next step reads the request from the bucket, so the queue must not get ahead of that.
	err := t.Monitor.Retry(ctx, "record a deletion's progress", func() error {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return t.Journal().Put(ctx, deletion.Open, j.Request)
	})
	t.queue.release(newEntry(j.Request, j.progress))
	return err
}

// inParallel calls f for every item, also after one has failed, and returns the first error.
func inParallel[T any](items []T, f func(T) error) error {
	var group errgroup.Group
	group.SetLimit(concurrentCalls)
	for _, item := range items {
		group.Go(func() error { return f(item) })
	}
	return group.Wait()
}

// Package jobs runs the background work that one process does for the whole installation. The packages below this
// one are the jobs.
//
// The candidates (see Assign) hold an Election, and the winner calls every job's Run. A leader that was frozen or cut
// off learns late that it has been replaced, so every job must be safe to run in two processes for a while.
package jobs

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
)

// leadInterval is how soon the runner notices that its process has begun or ceased to lead.
const leadInterval = 100 * time.Millisecond

// Job is background work.
type Job interface {
	// Run is called when this process begins to lead, and ctx ends when it stops leading. Run is called again in each
	// later term, but never before the previous call has returned.
	Run(ctx context.Context)
}

// Func is a function that is a Job.
type Func func(ctx context.Context)

// Run implements Job.
func (f Func) Run(ctx context.Context) { f(ctx) }

// Run runs the jobs whenever leads reports true. It returns once ctx has ended and the jobs have returned.
func Run(ctx context.Context, leads func() bool, jobs ...Job) {
	for pace.Sleep(ctx, leadInterval) {
		if leads() {
			runTerm(ctx, leads, jobs)
		}
	}
}

// runTerm runs the jobs for one unbroken period of leading.
func runTerm(ctx context.Context, leads func() bool, jobs []Job) {
	term, endTerm := context.WithCancel(ctx)
	var running sync.WaitGroup
	for _, job := range jobs {
		running.Go(func() { job.Run(term) })
	}
	for range pace.Every(ctx, leadInterval) {
		if !leads() {
			break
		}
	}
	endTerm()
	running.Wait()
}

// Monitor logs and counts the failures of a job. *stage.Monitor is one.
type Monitor interface {
	Failed(action string, err error)
}

// Step is work that a job repeats.
type Step struct {
	// Action completes "cannot …" in the report of a failure.
	Action string
	// Interval is the pause after each attempt.
	Interval time.Duration
	// FailurePause replaces Interval after a failed attempt, if it is longer.
	FailurePause time.Duration
	Do           func(ctx context.Context) error
}

// Repeat attempts the step at once, and again after each pause, until ctx ends. It reports each failure, without any
// stored value that ClickHouse's message may quote. An attempt that the end of ctx cuts short has not failed.
func Repeat(ctx context.Context, monitor Monitor, step Step) {
	for ctx.Err() == nil {
		pause := step.Interval
		if err := step.Do(ctx); err != nil && ctx.Err() == nil {
			monitor.Failed(step.Action, errors.New(clickhouse.Redact(err)))
			pause = max(pause, step.FailurePause)
		}
		pace.Sleep(ctx, pause)
	}
}

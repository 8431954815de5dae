package jobs

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// countingJob counts its terms, and takes a while to stop.
type countingJob struct {
	stopDelay      time.Duration
	terms, running atomic.Int32
}

func (j *countingJob) Run(ctx context.Context) {
	j.terms.Add(1)
	j.running.Add(1)
	defer j.running.Add(-1)
	<-ctx.Done()
	time.Sleep(j.stopDelay)
}

func (j *countingJob) want(t *testing.T, terms, running int32) {
	t.Helper()
	synctest.Wait()
	if j.terms.Load() != terms || j.running.Load() != running {
		t.Errorf("%d terms began and %d run, want %d and %d", j.terms.Load(), j.running.Load(), terms, running)
	}
}

func TestJobsRunOnlyWhileTheProcessLeads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var leads atomic.Bool
		job := new(countingJob)
		returnsAtOnce := Func(func(context.Context) {})
		go Run(t.Context(), leads.Load, returnsAtOnce, job)

		time.Sleep(time.Minute)
		job.want(t, 0, 0)
		for term := int32(1); term <= 3; term++ {
			leads.Store(true)
			time.Sleep(2 * leadInterval)
			job.want(t, term, 1)
			time.Sleep(time.Minute)
			job.want(t, term, 1)
			leads.Store(false)
			time.Sleep(2 * leadInterval)
			job.want(t, term, 0)
		}
	})
}

func TestATermBeginsOnlyAfterEveryJobOfTheLastHasReturned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var leads atomic.Bool
		leads.Store(true)
		quick, slow := new(countingJob), &countingJob{stopDelay: time.Minute}
		ctx, cancel := context.WithCancel(t.Context())
		returned := make(chan struct{})
		go func() {
			defer close(returned)
			Run(ctx, leads.Load, quick, slow)
		}()

		time.Sleep(time.Second)
		leads.Store(false)
		time.Sleep(time.Second)
		leads.Store(true)
		time.Sleep(time.Second)
		quick.want(t, 1, 0)
		slow.want(t, 1, 1)
		time.Sleep(time.Minute)
		quick.want(t, 2, 1)
		slow.want(t, 2, 1)

		cancel()
		<-returned
		slow.want(t, 2, 0)
	})
}

type failureLog []string

func (l *failureLog) Failed(action string, err error) { *l = append(*l, action+": "+err.Error()) }

func TestRepeatPausesAndReportsFailures(t *testing.T) {
	for _, c := range []struct {
		failurePause time.Duration
		wantSeconds  []float64
	}{
		{0, []float64{0, 1, 2, 3}},
		{5 * time.Second, []float64{0, 1, 6, 7}},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			began := time.Now()
			var seconds []float64
			attempt := func(ctx context.Context) error {
				seconds = append(seconds, time.Since(began).Seconds())
				switch len(seconds) {
				case 2:
					return errors.New("refused")
				case 4:
					cancel()
				}
				return ctx.Err()
			}
			var failures failureLog
			step := Step{Action: "sweep", Interval: time.Second, FailurePause: c.failurePause, Do: attempt}
			Repeat(ctx, &failures, step)

			if !slices.Equal(seconds, c.wantSeconds) {
				t.Errorf("the attempts came after %v seconds, want %v", seconds, c.wantSeconds)
			}
			if !slices.Equal(failures, failureLog{"sweep: refused"}) {
				t.Errorf("the failures are %q", failures)
			}
		})
	}
}

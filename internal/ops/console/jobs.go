package console

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/tracefold/tracefold/internal/ops/replay"
)

const (
	// maxRunning bounds what jobs put into the overflow lane together, and maxEnded those that stay listed.
	maxRunning = 4
	maxEnded   = 20
)

// The states of a job.
const (
	running = "running"
	done    = "done"
	failed  = "failed"
	stopped = "stopped"
	// unfinished is a replay in the catalog that this process does not run.
	unfinished = "unfinished"
)

// job is a replay or a repricing.
type job struct {
	ID   string `json:"id"`
	Kind string `json:"kind"`
	// Project is a name, or empty for all.
	Project   string    `json:"project"`
	Model     string    `json:"model"`
	From      time.Time `json:"from"`
	To        time.Time `json:"to"`
	StartedAt time.Time `json:"startedAt"`
	State     string    `json:"state"`
	// Message is the error of a job that failed, and else a warning, if there is one.
	Message  string          `json:"message"`
	Progress replay.Progress `json:"progress"`

	cancel context.CancelFunc
}

// work carries out a job, and returns its message.
type work func(ctx context.Context, report func(replay.Progress)) (string, error)

// jobs are the replays and repricings of this process. The zero value is ready.
type jobs struct {
	working sync.WaitGroup

	mu sync.Mutex
	// all has the newest first.
	all    []*job
	closed bool
}

// start runs a job beyond the end of ctx, whose values it keeps. It replaces an ended job with the same id.
func (js *jobs) start(ctx context.Context, j job, run work) error {
	js.mu.Lock()
	defer js.mu.Unlock()
	active := slices.DeleteFunc(slices.Clone(js.all), func(other *job) bool { return other.State != running })
	switch {
	case js.closed:
		return refuse(http.StatusServiceUnavailable, "This process is shutting down.")
	case slices.ContainsFunc(active, func(other *job) bool { return other.ID == j.ID }):
		return refuse(http.StatusConflict, "The same job is running already.")
	case len(active) >= maxRunning:
		return refuse(http.StatusConflict, "%d jobs are running. Wait for one, or stop it.", maxRunning)
	}
	ended := 0
	js.all = slices.DeleteFunc(js.all, func(other *job) bool {
		if other.State == running {
			return false
		}
		ended++
		return other.ID == j.ID || ended >= maxEnded
	})
	j.State = running
	ctx, j.cancel = context.WithCancel(context.WithoutCancel(ctx))
	js.all = slices.Insert(js.all, 0, &j)
	js.working.Go(func() { js.execute(ctx, &j, run) })
	return nil
}

func (js *jobs) execute(ctx context.Context, j *job, run work) {
	defer j.cancel()
	message, err := run(ctx, func(progress replay.Progress) {
		js.mu.Lock()
		defer js.mu.Unlock()
		j.Progress = progress
	})
	js.mu.Lock()
	defer js.mu.Unlock()
	switch {
	case err == nil:
		j.State, j.Message = done, message
	case ctx.Err() != nil:
		j.State = stopped
	default:
		j.State, j.Message = failed, err.Error()
	}
}

func (js *jobs) list() []job {
	js.mu.Lock()
	defer js.mu.Unlock()
	copies := []job{}
	for _, j := range js.all {
		copies = append(copies, *j)
	}
	return copies
}

// stop reports whether the job was running.
func (js *jobs) stop(id string) bool {
	js.mu.Lock()
	defer js.mu.Unlock()
	at := slices.IndexFunc(js.all, func(j *job) bool { return j.ID == id && j.State == running })
	if at >= 0 {
		js.all[at].cancel()
	}
	return at >= 0
}

func (js *jobs) close() {
	js.mu.Lock()
	js.closed = true
	for _, j := range js.all {
		j.cancel()
	}
	js.mu.Unlock()
	js.working.Wait()
}

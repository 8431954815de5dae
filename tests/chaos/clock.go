package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tracefold/tracefold/internal/base/pace"
)

const (
	// patience is how much work time a request, a statement or a command gets before the round fails.
	patience  = 5 * time.Minute
	clockTick = 100 * time.Millisecond
)

var errNoPatience = errors.New("the round's patience has run out")

// workTime reads the clock by which every limit of a round is measured. It runs at the speed at which a thread
// gets on: with ten threads waiting for each core, a second takes ten. So a busy machine fails no round, while a
// pipeline that waits for nothing leaves the cores free, and meets its limit in real time.
func workTime() time.Duration { return time.Duration(workClock().Load()) }

var workClock = sync.OnceValue(func() *atomic.Int64 {
	var elapsed atomic.Int64
	go func() {
		for range time.Tick(clockTick) {
			load, _ := os.ReadFile("/proc/loadavg")
			elapsed.Add(int64(workIn(clockTick, string(load), runtime.NumCPU())))
		}
	}()
	return &elapsed
})

// workIn returns the part of a time for which a thread has had a core. Without Linux's load figures that is all of it.
func workIn(wall time.Duration, loadFigures string, cores int) time.Duration {
	var average float64
	var runnable int
	_, _ = fmt.Sscanf(loadFigures, "%f %f %f %d/", &average, &average, &average, &runnable)
	return wall * time.Duration(cores) / time.Duration(max(runnable, cores))
}

// withPatience returns a context that ends once the patience has run out.
func withPatience(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	deadline := workTime() + patience
	go func() {
		for pace.Sleep(ctx, time.Second) {
			if workTime() > deadline {
				cancel(errNoPatience)
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

// retry calls try until it succeeds, because other faults may be in its way. It gives up after patience.
func retry(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := withPatience(ctx)
	defer cancel()
	for {
		err := try(ctx)
		if err == nil || !pace.Sleep(ctx, 500*time.Millisecond) {
			return err
		}
	}
}

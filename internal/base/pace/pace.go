// Package pace waits for time to pass, unless a context ends first.
package pace

import (
	"context"
	"iter"
	"time"
)

// Sleep waits for d, or until ctx ends. It reports whether ctx is still alive.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Every yields after each interval, until ctx ends. A slow loop misses turns.
func Every(ctx context.Context, interval time.Duration) iter.Seq[time.Time] {
	return func(yield func(time.Time) bool) {
		ticks := time.Tick(interval)
		for {
			select {
			case <-ctx.Done():
				return
			case at := <-ticks:
				if !yield(at) {
					return
				}
			}
		}
	}
}

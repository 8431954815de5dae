// Package pace waits for time to pass, unless a context ends first.
package pace

import (
	"context"
	"iter"
	"time"
)

// Sleep reports whether d has passed and ctx has not ended.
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
		for ticks := time.Tick(interval); ; {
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

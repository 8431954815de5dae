package main

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	quietTenantCount    = 10
	quietSpansPerSecond = 3
)

// quietTenants send single spans at a steady rate, and time each until it is queryable.
type quietTenants struct {
	*workload
	*watcher
	tenants  []*tenant
	refusals atomic.Int64
}

func (b *bench) newQuietTenants(inst *installation) *quietTenants {
	q := &quietTenants{workload: b.workload, watcher: inst.newWatcher(pollInterval)}
	for range quietTenantCount {
		q.tenants = append(q.tenants, inst.newTenant())
	}
	return q
}

// during sends while work runs, and returns once every acknowledged span has been seen.
func (q *quietTenants) during(ctx context.Context, work func(context.Context) error) error {
	return q.watcher.during(ctx, func(ctx context.Context) error {
		group, ctx := errgroup.WithContext(ctx)
		done := make(chan struct{})
		group.Go(func() error {
			defer close(done)
			return work(ctx)
		})
		ticks := time.Tick(time.Second / (quietTenantCount * quietSpansPerSecond))
		for n := 0; ; n++ {
			select {
			case <-done:
				return group.Wait()
			case due := <-ticks:
				group.Go(func() error { return q.sendOne(ctx, n, due) })
			}
		}
	})
}

// sendOne makes every third span a generation whose tokens must be counted. It never repeats a refused request.
func (q *quietTenants) sendOne(ctx context.Context, n int, due time.Time) error {
	spans := q.lone(n)
	if n%3 == 0 {
		spans[0].kind = generation
		spans[0].dropUsage()
	}
	err := q.send(ctx, q.tenants[n%quietTenantCount], spans, due)
	if _, refused := errors.AsType[*refusal](err); refused {
		q.refusals.Add(1)
		return nil
	}
	return err
}

func (q *quietTenants) report(f *figures) {
	slowest := 0.0
	for _, t := range q.tenants {
		slowest = max(slowest, t.acks.millis(100))
	}
	f.add(quietRefusals, "requests", float64(q.refusals.Load()))
	f.add(slowestAck, "ms", slowest)
	f.add("quiet tenants to queryable p50", "ms", q.delays.millis(50))
	f.add("quiet tenants to queryable p99", "ms", q.delays.millis(99))
}

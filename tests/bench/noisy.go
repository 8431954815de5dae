package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
)

const (
	floodSeconds = 60
	// The flood starts with headStart spans at full rate, and then sends excess times what has been stored. So it
	// outruns the pipeline on any machine, and its backlog at the end takes only a quarter of its time to drain.
	headStart = 30_000
	excess    = 1.25
	// maxFloodSpans bounds the disk, whatever the scale: it is 5.4 GB of requests.
	maxFloodSpans = 3_000_000

	quietTenants        = 10
	quietSpansPerSecond = 3

	lanesOn       = "lanes on: "
	lanesOff      = "lanes off: "
	quietRefusals = "quiet tenants' refusals"
	quietP99      = "quiet tenants to queryable p99"
	backlogGrowth = "flood's backlog, growth from the first third"
)

var noisyScenario = scenario{
	name: "noisy", about: "ten quiet tenants beside one that sends more than the pipeline can store", runs: 1,
	marks: []mark{
		none(lanesOn + quietRefusals), under(lanesOn+quietP99, 3000),
		atLeast(lanesOn+backlogGrowth, 1), atLeast(lanesOff+backlogGrowth, 1),
	},
	run: func(ctx context.Context, b *bench, f *figures) error {
		err := onInstallation(nil, func(inst *installation) error { return b.noisy(ctx, inst, lanesOn, f) })
		if err != nil {
			return err
		}
		return onInstallation([]string{"--no-lanes"}, func(inst *installation) error {
			return b.noisy(ctx, inst, lanesOff, f)
		})
	},
}

func (b *bench) noisy(ctx context.Context, inst *installation, label string, f *figures) error {
	quiet := make([]*tenant, quietTenants)
	for i := range quiet {
		quiet[i] = inst.newTenant()
	}
	seconds := b.scaled(floodSeconds)
	w := inst.newWatcher(pollInterval)
	loud := &flood{bench: b, installation: inst}
	var refusals atomic.Int64
	err := w.during(ctx, func(ctx context.Context) error {
		const requestsPerSecond = quietTenants * quietSpansPerSecond
		group, ctx := errgroup.WithContext(ctx)
		group.Go(func() error { return loud.run(ctx, time.Duration(seconds)*time.Second) })
		group.Go(func() error {
			const gap = time.Second / requestsPerSecond
			return paced(ctx, seconds*requestsPerSecond, gap, func(ctx context.Context, n int, due time.Time) error {
				err := w.send(ctx, quiet[n%quietTenants], b.lone(n), due)
				if _, refused := errors.AsType[*refusal](err); refused {
					refusals.Add(1)
					return nil
				}
				return err
			})
		})
		return group.Wait()
	})
	if err != nil {
		return err
	}
	if err := inst.await(ctx, loud.rows(), inst.first.spans()); err != nil {
		return err
	}
	if err := inst.verify(ctx, append(quiet, inst.first)...); err != nil {
		return err
	}
	f.add(label+quietRefusals, "requests", float64(refusals.Load()))
	f.add(label+"quiet tenants to queryable p50", "ms", w.delays.millis(50))
	f.add(label+quietP99, "ms", w.delays.millis(99))
	f.add(label+"quiet tenants to queryable at most", "ms", w.delays.millis(100))
	loud.report(label, f)
	return nil
}

// flood is the load of the installation's first tenant.
type flood struct {
	*bench
	*installation

	groups, stored, refusals atomic.Int64
	// backlog is the course of the spans that are acknowledged and not stored.
	backlog []int
	// sampled is the time from the start to the last count of the stored spans, and took that to the last answer.
	sampled, took time.Duration
}

func (l *flood) rows() string {
	return row.EventsFull + " WHERE project_id = " + clickhouse.Quote(l.first.ID)
}

func (l *flood) run(ctx context.Context, duration time.Duration) error {
	began := time.Now()
	sample := func(ctx context.Context) error {
		stored, err := l.count(ctx, "count()", l.rows())
		l.stored.Store(int64(stored))
		l.backlog = append(l.backlog, l.first.spans()-stored)
		l.sampled = time.Since(began)
		return err
	}
	return sampling(ctx, 3*pollInterval, sample, func(ctx context.Context) error {
		defer func() { l.took = time.Since(began) }()
		return each(ctx, burstSenders, burstSenders, func(ctx context.Context, _ int) error {
			for time.Since(began) < duration {
				if err := l.step(ctx); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

// step sends one request, or pauses if the flood is as far ahead as it should be.
func (l *flood) step(ctx context.Context) error {
	switch sent := l.first.spans(); {
	case sent > maxFloodSpans:
		return fmt.Errorf("the flood has passed its limit of %d spans; lower -scale", maxFloodSpans)
	case sent > l.scaled(headStart)+int(excess*float64(l.stored.Load())):
		pace.Sleep(ctx, pollInterval)
		return ctx.Err()
	}
	err := l.first.export(ctx, l.wholeGroup(int(l.groups.Add(1))), false, time.Now())
	if refused, ok := errors.AsType[*refusal](err); ok && refused.status == http.StatusTooManyRequests {
		l.refusals.Add(1)
		pace.Sleep(ctx, pollInterval)
		return ctx.Err()
	}
	return err
}

func (l *flood) report(label string, f *figures) {
	f.add(label+"flood accepted", "spans/s", perSecond(l.first.spans(), l.took))
	f.add(label+"flood stored", "spans/s", perSecond(int(l.stored.Load()), l.sampled))
	f.add(label+"flood's refusals", "requests", float64(l.refusals.Load()))
	thirds := peaks(l.backlog, 3)
	for i, spans := range thirds {
		f.add(fmt.Sprintf("%sflood's backlog, most in third %d", label, i+1), "spans", float64(spans))
	}
	f.add(label+backlogGrowth, "spans", float64(thirds[2]-thirds[0]))
}

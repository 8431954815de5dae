package main

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/tracefold/tracefold/internal/base/pace"
)

const (
	floodSeconds = 40
	// The flood starts with headStart spans at full rate, and then sends excess times what has been stored. So it
	// outruns the pipeline on any machine, and its backlog at the end takes only a quarter of its time to drain.
	headStart = 30_000
	excess    = 1.25
	// maxFloodSpans bounds the disk, whatever the scale: it is 5.4 GB of requests.
	maxFloodSpans = 3_000_000

	// The throttled flood sends at full rate what takes throttledSeconds to store.
	throttledSpansPerSecond = 2000
	throttledSeconds        = 25

	backlogGrowth = "backlog, growth from the first third"
)

func (h *neighbourhood) throttledFlood(ctx context.Context) error {
	_, err := h.Try(h.scope, "tenants", "throttle", h.first.ID, strconv.Itoa(throttledSpansPerSecond))
	if err != nil {
		return err
	}
	requests := h.scaled(throttledSeconds * throttledSpansPerSecond / spansPerRequest)
	err = each(ctx, requests, burstSenders, func(ctx context.Context, n int) error {
		return h.export(ctx, h.wholeGroup(n), false)
	})
	if err != nil {
		return err
	}
	return h.await(ctx, h.ownRows(), h.first.spans())
}

func (h *neighbourhood) flood(ctx context.Context) error {
	load := &flood{neighbourhood: h}
	err := load.run(ctx, time.Duration(h.scaled(floodSeconds))*time.Second)
	load.report()
	if err != nil {
		return err
	}
	return h.await(ctx, h.ownRows(), h.first.spans())
}

// flood sends more than the pipeline can store.
type flood struct {
	*neighbourhood

	groups, stored atomic.Int64
	// backlog is the course of the spans that are acknowledged and not stored.
	backlog []int
	// sampled is the time from the start to the last count of the stored spans, and took that to the last answer.
	sampled, took time.Duration
}

func (l *flood) run(ctx context.Context, duration time.Duration) error {
	began := time.Now()
	sample := func(ctx context.Context) error {
		stored, err := l.count(ctx, "count()", l.ownRows())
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
	return l.export(ctx, l.wholeGroup(int(l.groups.Add(1))), false)
}

func (l *flood) report() {
	l.figures.add("accepted", "spans/s", perSecond(l.first.spans(), l.took))
	l.figures.add("stored", "spans/s", perSecond(int(l.stored.Load()), l.sampled))
	thirds := peaks(l.backlog, 3)
	l.figures.add(backlogGrowth, "spans", float64(thirds[2]-thirds[0]))
}

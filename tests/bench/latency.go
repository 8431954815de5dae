package main

import (
	"context"
	"time"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/base/row"
)

const (
	loneSpans = 7
	// idleFor is longer than a writer waits between inserts.
	idleFor      = time.Second
	loneInterval = 10 * time.Millisecond

	halfRateSeconds = 12

	loneDelay   = "lone span: to queryable p50"
	halfRateAck = "half rate: acknowledgement p99"
	halfRateRSS = "half rate: pipeline peak RSS"
)

var latencyScenario = scenario{
	name: "latency", about: "a lone span on an idle pipeline, then OTLP at half the highest rate", runs: 3,
	marks: []mark{under(loneDelay, 500), under(halfRateAck, 150), under(halfRateRSS, 500)},
	run: func(ctx context.Context, b *bench, f *figures) error {
		// The highest rate is found on another installation, whose memory does not count here.
		if len(b.otlpRates) == 0 {
			if err := onInstallation(nil, func(inst *installation) error {
				_, err := b.otlpBurst(ctx, inst)
				return err
			}); err != nil {
				return err
			}
		}
		return onInstallation(nil, func(inst *installation) error {
			if err := b.loneSpans(ctx, inst, f); err != nil {
				return err
			}
			if err := b.steady(ctx, inst, median(b.otlpRates)/2, f); err != nil {
				return err
			}
			return inst.verify(ctx, inst.first)
		})
	},
}

func (b *bench) loneSpans(ctx context.Context, inst *installation, f *figures) error {
	w := inst.newWatcher(loneInterval)
	for n := range b.scaled(loneSpans) {
		if !pace.Sleep(ctx, idleFor) {
			return ctx.Err()
		}
		err := w.during(ctx, func(ctx context.Context) error { return w.send(ctx, inst.first, b.lone(n), time.Now()) })
		if err != nil {
			return err
		}
	}
	f.add("lone span: acknowledgement p50", "ms", inst.first.acks.millis(50))
	f.add(loneDelay, "ms", w.delays.millis(50))
	f.add("lone span: to queryable at most", "ms", w.delays.millis(100))
	inst.first.acks = timings{}
	return nil
}

// steady sends so many spans a second, and watches one of each request.
func (b *bench) steady(ctx context.Context, inst *installation, rate float64, f *figures) error {
	requests := b.scaled(int(halfRateSeconds * rate / spansPerRequest))
	gap := time.Duration(spansPerRequest / rate * float64(time.Second))
	w := inst.newWatcher(pollInterval)
	u, err := inst.measure(func() error {
		return w.during(ctx, func(ctx context.Context) error {
			return paced(ctx, requests, gap, func(ctx context.Context, n int, due time.Time) error {
				return w.send(ctx, inst.first, b.wholeGroup(n), due)
			})
		})
	})
	if err != nil {
		return err
	}
	f.add("half rate", "spans/s", rate)
	f.add("half rate: acknowledgement p50", "ms", inst.first.acks.millis(50))
	f.add(halfRateAck, "ms", inst.first.acks.millis(99))
	f.add("half rate: to queryable p50", "ms", w.delays.millis(50))
	f.add("half rate: to queryable p99", "ms", w.delays.millis(99))
	f.add(halfRateRSS, "MB", u.pipeline.peakMB)
	return inst.await(ctx, row.EventsFull, inst.first.spans())
}

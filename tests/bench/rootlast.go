package main

import (
	"context"
	"fmt"
	"time"

	"github.com/tracefold/tracefold/internal/base/row"
)

const (
	rootLastGroups = 4000
	backlogRise    = "superseded, the last quarter against the second"
	// rootDelay is the number of requests from a trace's other spans to its root. It is more than one insert takes,
	// so that rows are stored without the trace's fields and must be replaced.
	rootDelay = 200
)

var rootLastScenario = scenario{
	name:  "root-last",
	about: "the mending of rows whose root brings the trace's fields late, with --root-wait 0",
	runs:  1,
	marks: []mark{under(backlogRise, 1.5)},
	run: func(ctx context.Context, b *bench, f *figures) error {
		noWait := []string{"--root-wait", "0"}
		return onInstallation(noWait, func(inst *installation) error { return b.rootLast(ctx, inst, f) })
	},
}

// rootLast counts a span as stored once it has a row with its trace's fields.
func (b *bench) rootLast(ctx context.Context, inst *installation, f *figures) error {
	groups := b.scaled(rootLastGroups)
	delay := min(rootDelay, b.scaled(rootDelay))
	send := func(ctx context.Context, n int) error {
		return inst.first.export(ctx, b.lateRoots(n, groups, delay, func(n int) int { return n }), true, time.Now())
	}
	var sent burst
	var superseded []int
	sample := func(ctx context.Context) error {
		rows, err := inst.count(ctx, "count() - uniqExact(cityHash64(span_id))", row.EventsFull)
		superseded = append(superseded, rows)
		return err
	}
	err := sampling(ctx, time.Second, sample, func(ctx context.Context) (err error) {
		sent, err = inst.burst(ctx, completeSpans, atFullRate(groups+delay, send))
		return err
	})
	if err != nil {
		return err
	}
	stored := time.Now()
	if err := sample(ctx); err != nil {
		return err
	}
	if err := inst.verify(ctx, inst.first); err != nil {
		return err
	}
	sent.report(f)
	most := peaks(superseded, 4)
	for i, rows := range most {
		f.add(fmt.Sprintf("superseded, most in quarter %d", i+1), "rows", float64(rows))
	}
	f.add(backlogRise, "times", ratio(float64(most[3]), float64(most[1])))
	f.add("none superseded, from when all were stored", "s", time.Since(stored).Seconds())
	return nil
}

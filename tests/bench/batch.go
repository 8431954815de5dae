package main

import (
	"context"

	"github.com/tracefold/tracefold/internal/base/row"
)

// batchGroups each take two requests.
const batchGroups = 375

var batchScenario = scenario{
	name: "batch", about: "the batch API at full rate, with creates and updates in separate requests", runs: 3,
	marks: []mark{atLeast(shareOfDirect, 8)},
	run: func(ctx context.Context, b *bench, f *figures) error {
		return onInstallation(nil, func(inst *installation) error { return b.batch(ctx, inst, f) })
	},
}

// batch counts a span as stored once its row in observations has both events.
func (b *bench) batch(ctx context.Context, inst *installation, f *figures) error {
	var sent burst
	whole, err := inst.measure(func() (err error) {
		ended := row.Observations + " WHERE end_time IS NOT NULL"
		sent, err = inst.burst(ctx, ended, atFullRate(b.scaled(batchGroups), func(ctx context.Context, n int) error {
			return inst.first.ingest(ctx, b.wholeGroup(n))
		}))
		if err != nil {
			return err
		}
		return inst.await(ctx, completeSpans, inst.first.spans())
	})
	if err != nil {
		return err
	}
	if err := inst.verify(ctx, inst.first); err != nil {
		return err
	}
	// Readers of this table use FINAL.
	const hasBothEvents = "input IS NOT NULL AND output IS NOT NULL"
	if err := inst.audit(ctx, inst.first, row.Observations+" FINAL", "id", hasBothEvents); err != nil {
		return err
	}
	sent.report(f)
	f.add("all in events_full, from the first request", "s", whole.took.Seconds())
	f.add("all in events_full, from when all were stored", "s", (whole.took - sent.took).Seconds())
	f.add("ClickHouse CPU until then", "µs/span", microsEach(whole.database.cpu, inst.first.spans()))
	return sent.compare(ctx, inst, f)
}

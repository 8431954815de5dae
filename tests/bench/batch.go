package main

import (
	"context"

	"github.com/tracefold/tracefold/internal/base/row"
)

// batchGroups each take two requests.
const batchGroups = 375

var batchScenario = scenario{
	name: "batch", about: "the batch API at full rate, with creates and updates in separate requests", runs: 3,
	marks: []mark{atLeast(shareOfDirect, 15)},
	run: func(ctx context.Context, b *bench, f *figures) error {
		return onSite(nil, func(s *site) error { return b.batch(ctx, s, f) })
	},
}

// batch counts a span as stored once its row in observations has both events.
func (b *bench) batch(ctx context.Context, s *site, f *figures) error {
	var sent burst
	whole, err := s.measure(func() (err error) {
		sent, err = s.burst(ctx, b.scaled(batchGroups), row.Observations+" WHERE end_time IS NOT NULL", func(ctx context.Context, n int) error {
			return s.first.ingest(ctx, b.wholeGroup(n))
		})
		if err != nil {
			return err
		}
		return s.await(ctx, row.EventsFull+" WHERE "+complete+" AND "+sentSpan, s.first.spans())
	})
	if err != nil {
		return err
	}
	if err := s.verify(ctx, s.first); err != nil {
		return err
	}
	// Readers of this table use FINAL.
	if err := s.audit(ctx, s.first, row.Observations+" FINAL", "id", "input IS NOT NULL AND output IS NOT NULL"); err != nil {
		return err
	}
	sent.report(f)
	f.add("all in events_full, from the first request", "s", whole.took.Seconds())
	f.add("all in events_full, from when all were stored", "s", (whole.took - sent.took).Seconds())
	f.add("ClickHouse CPU until then", "µs/span", microsEach(whole.database.cpu, s.first.spans()))
	return sent.compare(ctx, s, f)
}

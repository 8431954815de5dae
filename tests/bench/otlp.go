package main

import (
	"context"
	"time"

	"github.com/tracefold/tracefold/internal/base/row"
)

const otlpRequests = 1000

var otlpScenario = scenario{
	name: "otlp", about: "whole traces over OTLP at full rate, beside a direct insert", runs: 3,
	marks: []mark{atLeast(shareOfDirect, 55), under(cpuAgainstDirect, 0.6)},
	run: func(ctx context.Context, b *bench, f *figures) error {
		return onSite(nil, func(s *site) error {
			sent, err := b.otlpBurst(ctx, s)
			if err != nil {
				return err
			}
			sent.report(f)
			return sent.compare(ctx, s, f)
		})
	},
}

func (b *bench) otlpBurst(ctx context.Context, s *site) (burst, error) {
	sent, err := s.burst(ctx, b.scaled(otlpRequests), row.EventsFull, func(ctx context.Context, n int) error {
		return s.first.export(ctx, b.wholeGroup(n), false, time.Now())
	})
	if err != nil {
		return sent, err
	}
	b.otlpRates = append(b.otlpRates, sent.rate())
	return sent, s.verify(ctx, s.first)
}

package main

import (
	"context"
	"time"

	"github.com/tracefold/tracefold/internal/base/row"
)

const otlpRequests = 1000

var otlpScenario = scenario{
	name: "otlp", about: "whole traces over OTLP at full rate, beside a direct insert", runs: 3,
	marks: []mark{atLeast(shareOfDirect, 24), under(cpuAgainstDirect, 1.7)},
	run: func(ctx context.Context, b *bench, f *figures) error {
		return onInstallation(nil, func(inst *installation) error {
			sent, err := b.otlpBurst(ctx, inst)
			if err != nil {
				return err
			}
			sent.report(f)
			return sent.compare(ctx, inst, f)
		})
	},
}

func (b *bench) otlpBurst(ctx context.Context, inst *installation) (burst, error) {
	send := atFullRate(b.scaled(otlpRequests), func(ctx context.Context, n int) error {
		return inst.first.export(ctx, b.wholeGroup(n), false, time.Now())
	})
	sent, err := inst.burst(ctx, row.EventsFull, send)
	if err != nil {
		return sent, err
	}
	b.otlpRates = append(b.otlpRates, sent.rate())
	return sent, inst.verify(ctx, inst.first)
}

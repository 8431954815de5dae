package main

import (
	"context"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

const (
	// agentProcesses send about 40,000 spans.
	agentProcesses = 205
	// steadyProcesses send about 600 spans a second, if a turn takes turnTime.
	steadyProcesses = 277
	turnTime        = 3 * time.Second
	// Roots are watched in one turn of so many, because the queries count towards ClickHouse's CPU.
	watchedTurns = 10

	settledAgainstDirect = "settled CPU against the direct insert's"
	rowsWritten          = "rows written for a span"
	objectsWritten       = "raw objects written"
)

var agentsScenario = scenario{
	name: "agents", about: "twenty tenants' agents at full rate, beside a direct insert", runs: 3,
	marks: []mark{atLeast(shareOfDirect, 30), under(allCPUAgainstDirect, 3)},
	run: func(ctx context.Context, b *bench, f *figures) error {
		return onInstallation(nil, func(inst *installation) error {
			agents := b.newFleet(inst.growTo(agentTenants), b.scaled(agentProcesses), agentTurns, usualShape)
			sent, err := inst.burst(ctx, completeSpans, agents.sendAll)
			if err != nil {
				return err
			}
			if err := inst.verify(ctx, inst.tenants...); err != nil {
				return err
			}
			sent.report(f)
			if err := inst.reportWrites(ctx, sent.accepted, f); err != nil {
				return err
			}
			return sent.compare(ctx, inst, f)
		})
	},
}

var agentsSteadyScenario = scenario{
	name: "agents-steady", about: "twenty tenants' agents at 600 spans a second, until all is merged", runs: 1,
	marks: []mark{
		under(settledAgainstDirect, 3.5), under(rowsWritten, 1.25), under(objectsWritten, 20), under(ackP99, 250),
	},
	run: func(ctx context.Context, b *bench, f *figures) error {
		return onInstallation(nil, func(inst *installation) error { return b.steadyAgents(ctx, inst, f) })
	},
}

func (b *bench) steadyAgents(ctx context.Context, inst *installation, f *figures) error {
	turns := max(minTurns, b.scaled(agentTurns))
	agents := b.newFleet(inst.growTo(agentTenants), steadyProcesses, turns, usualShape)
	w := inst.newWatcher(2 * pollInterval)
	send := func(ctx context.Context, n int, due time.Time) error {
		t, spans, err := agents.send(ctx, n, due)
		watched := n/steadyProcesses%watchedTurns == turns/2%watchedTurns
		for _, s := range spans {
			if watched && s.isRoot() {
				w.watch(t, s.id)
			}
		}
		return err
	}
	var sent burst
	settled, err := inst.measure(func() error {
		err := w.during(ctx, func(ctx context.Context) (err error) {
			sent, err = inst.burst(ctx, completeSpans, func(ctx context.Context) error {
				return paced(ctx, agents.requests, turnTime/steadyProcesses, send)
			})
			return err
		})
		if err != nil {
			return err
		}
		return inst.settle(ctx)
	})
	if err != nil {
		return err
	}
	if err := inst.verify(ctx, inst.tenants...); err != nil {
		return err
	}
	sent.report(f)
	f.add("a root, to queryable p50", "ms", w.delays.millis(50))
	f.add("a root, to queryable p99", "ms", w.delays.millis(99))
	if err := inst.reportWrites(ctx, sent.accepted, f); err != nil {
		return err
	}

	direct, err := inst.insertDirectly(ctx)
	if err != nil {
		return err
	}
	merging, err := inst.measure(func() error { return inst.settle(ctx) })
	if err != nil {
		return err
	}
	if err := inst.verify(ctx, inst.tenants...); err != nil {
		return err
	}
	directCPU := direct.database.cpu + merging.database.cpu
	f.add("settled: pipeline CPU", "µs/span", microsEach(settled.pipeline.cpu, sent.spans))
	f.add("settled: ClickHouse CPU", "µs/span", microsEach(settled.database.cpu, sent.spans))
	f.add("settled: direct insert's ClickHouse CPU", "µs/span", microsEach(directCPU, sent.spans))
	f.add(settledAgainstDirect, "times", ratio(settled.cpu().Seconds(), directCPU.Seconds()))
	return nil
}

// reportWrites adds what an installation has written for OTLP spans that came within the given time.
func (inst *installation) reportWrites(ctx context.Context, sending time.Duration, f *figures) error {
	rows, err := inst.metric(ctx, `tracefold_writer_rows_total{stage="`+kafka.Writer(row.EventsFull)+`"}`)
	if err != nil {
		return err
	}
	objects := 0
	folder := filepath.Join(inst.Dir.Objects(), raw.Store{}.Folder(raw.Events))
	err = filepath.WalkDir(folder, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			objects++
		}
		return err
	})
	f.add(rowsWritten, "rows", ratio(float64(rows), float64(inst.spans())))
	f.add(objectsWritten, "objects/s", perSecond(objects, sending))
	return err
}

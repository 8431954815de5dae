package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tracefold/tracefold/internal/base/row"
)

const (
	soakSeconds = 1800
	// Each second has so many requests of whole traces, of traces whose root comes ten seconds late,
	// and of the batch API.
	soakWhole     = 8
	soakRootLast  = 1
	soakBatch     = 1
	soakRootDelay = 10 * soakRootLast
	soakSamples   = 180
	soakPeriods   = 4
)

// gauge is something that must not grow while the load stays the same.
type gauge struct {
	name, unit string
	read       func(context.Context, *installation) (int, error)
}

var gauges = []gauge{
	{"pipeline RSS", "MB", func(_ context.Context, inst *installation) (int, error) {
		stat, err := inst.pipeline.Stat()
		return stat.ResidentMemory() / 1e6, err
	}},
	{"ClickHouse RSS", "MB", func(_ context.Context, inst *installation) (int, error) {
		stat, err := inst.database.Stat()
		return stat.ResidentMemory() / 1e6, err
	}},
	{"goroutines", "", func(ctx context.Context, inst *installation) (int, error) {
		return inst.metric(ctx, "go_goroutines")
	}},
	{"active parts but staging's", "", func(ctx context.Context, inst *installation) (int, error) {
		return inst.count(ctx, "count()", "system.parts WHERE active AND table != '"+row.Staging+"'")
	}},
	// Staging begins a partition every three minutes, and keeps it for longer than a soak lasts.
	{"active parts of staging", "", func(ctx context.Context, inst *installation) (int, error) {
		return inst.count(ctx, "count()", "system.parts WHERE active AND table = '"+row.Staging+"'")
	}},
	{"superseded rows", "", func(ctx context.Context, inst *installation) (int, error) {
		return inst.count(ctx, "count() - uniqExact(cityHash64(span_id))", "events_core")
	}},
	{"Kafka on disk", "MB", func(_ context.Context, inst *installation) (int, error) {
		size, err := sizeOf(inst.Dir.Kafka())
		return size / 1e6, err
	}},
	// Rows and raw events are kept for longer than a soak lasts, so the whole can only be steady for each span.
	{"all on disk", "bytes/span", func(_ context.Context, inst *installation) (int, error) {
		size, err := sizeOf(string(inst.Dir))
		return size / max(inst.first.spans(), 1), err
	}},
}

var soakScenario = scenario{
	name:  "soak",
	about: "half an hour of both protocols at a steady rate; it runs only when it is named",
	runs:  1,
	long:  true,
	run: func(ctx context.Context, b *bench, f *figures) error {
		return onInstallation(nil, func(inst *installation) error { return b.soak(ctx, inst, f) })
	},
}

func (b *bench) soak(ctx context.Context, inst *installation, f *figures) error {
	seconds := b.scaled(soakSeconds)
	series := make([][]int, len(gauges))
	sample := func(ctx context.Context) error {
		if inst.first.spans() == 0 {
			return nil
		}
		for i, g := range gauges {
			value, err := g.read(ctx, inst)
			if err != nil {
				return fmt.Errorf("%s: %w", g.name, err)
			}
			series[i] = append(series[i], value)
		}
		return nil
	}
	err := sampling(ctx, time.Duration(seconds)*time.Second/soakSamples, sample, func(ctx context.Context) error {
		group, ctx := errgroup.WithContext(ctx)
		// The three streams take every third group.
		group.Go(func() error {
			const gap = time.Second / soakWhole
			return paced(ctx, seconds*soakWhole, gap, func(ctx context.Context, n int, due time.Time) error {
				return inst.first.export(ctx, b.wholeGroup(3*n), false, due)
			})
		})
		group.Go(func() error {
			groups := seconds * soakRootLast
			const gap = time.Second / soakRootLast
			return paced(ctx, groups+soakRootDelay, gap, func(ctx context.Context, n int, due time.Time) error {
				spans := b.lateRoots(n, groups, soakRootDelay, func(n int) int { return 3*n + 1 })
				return inst.first.export(ctx, spans, true, due)
			})
		})
		group.Go(func() error {
			const gap = time.Second / soakBatch
			return paced(ctx, seconds*soakBatch, gap, func(ctx context.Context, n int, _ time.Time) error {
				return inst.first.ingest(ctx, b.wholeGroup(3*n+2))
			})
		})
		return group.Wait()
	})
	if err != nil {
		return err
	}
	f.add("sent", "spans", float64(inst.first.spans()))
	for i, g := range gauges {
		for period, most := range peaks(series[i], soakPeriods) {
			f.add(fmt.Sprintf("%s, most in quarter %d", g.name, period+1), g.unit, float64(most))
		}
	}
	return inst.verify(ctx, inst.first)
}

// sizeOf sums the files under a folder that is being changed.
func sizeOf(folder string) (size int, err error) {
	err = filepath.Walk(folder, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			size += int(info.Size())
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	return size, err
}

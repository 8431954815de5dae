package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tracefold/tracefold/internal/base/row"
)

const (
	soakSeconds = 1800
	// Each second has so many requests of whole traces, of traces whose root comes ten seconds late, and of the batch API.
	soakWhole, soakRootLast, soakBatch = 8, 1, 1
	soakRootDelay                      = 10 * soakRootLast
	soakSamples                        = 180
	soakParts                          = 4
)

// gauge is something that must not grow while the load stays the same.
type gauge struct {
	name, unit string
	read       func(context.Context, *site) (int, error)
}

var gauges = []gauge{
	{"pipeline RSS", "MB", func(_ context.Context, s *site) (int, error) {
		stat, err := s.pipeline.Stat()
		return stat.ResidentMemory() / 1e6, err
	}},
	{"ClickHouse RSS", "MB", func(_ context.Context, s *site) (int, error) {
		stat, err := s.database.Stat()
		return stat.ResidentMemory() / 1e6, err
	}},
	{"goroutines", "", goroutines},
	{"active parts but staging's", "", func(ctx context.Context, s *site) (int, error) {
		return s.count(ctx, "count()", "system.parts WHERE active AND table != '"+row.Staging+"'")
	}},
	// Staging begins a partition every three minutes, and keeps it for longer than a soak lasts.
	{"active parts of staging", "", func(ctx context.Context, s *site) (int, error) {
		return s.count(ctx, "count()", "system.parts WHERE active AND table = '"+row.Staging+"'")
	}},
	{"superseded rows", "", func(ctx context.Context, s *site) (int, error) {
		return s.count(ctx, "count() - uniqExact(cityHash64(span_id))", "events_core")
	}},
	{"Kafka on disk", "MB", func(_ context.Context, s *site) (int, error) {
		size, err := sizeOf(s.Dir.Kafka())
		return size / 1e6, err
	}},
	// Rows and raw events are kept for longer than a soak lasts, so the whole can only be steady for each span.
	{"all on disk", "bytes/span", func(_ context.Context, s *site) (int, error) {
		size, err := sizeOf(string(s.Dir))
		return size / max(s.first.spans(), 1), err
	}},
}

var soakScenario = scenario{
	name: "soak", about: "half an hour of both protocols at a steady rate; it runs only when it is named", runs: 1, long: true,
	run: func(ctx context.Context, b *bench, f *figures) error {
		return onSite(nil, func(s *site) error { return b.soak(ctx, s, f) })
	},
}

func (b *bench) soak(ctx context.Context, s *site, f *figures) error {
	seconds := b.scaled(soakSeconds)
	series := make([][]int, len(gauges))
	sample := func(ctx context.Context) error {
		if s.first.spans() == 0 {
			return nil
		}
		for i, g := range gauges {
			value, err := g.read(ctx, s)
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
			return paced(ctx, seconds*soakWhole, time.Second/soakWhole, func(ctx context.Context, n int, due time.Time) error {
				return s.first.export(ctx, b.wholeGroup(3*n), false, due)
			})
		})
		group.Go(func() error {
			groups := seconds * soakRootLast
			return paced(ctx, groups+soakRootDelay, time.Second/soakRootLast, func(ctx context.Context, n int, due time.Time) error {
				return s.first.export(ctx, b.lateRoots(n, groups, soakRootDelay, func(n int) int { return 3*n + 1 }), true, due)
			})
		})
		group.Go(func() error {
			return paced(ctx, seconds*soakBatch, time.Second/soakBatch, func(ctx context.Context, n int, _ time.Time) error {
				return s.first.ingest(ctx, b.wholeGroup(3*n+2))
			})
		})
		return group.Wait()
	})
	if err != nil {
		return err
	}
	f.add("sent", "spans", float64(s.first.spans()))
	for i, g := range gauges {
		for part, most := range peaks(series[i], soakParts) {
			f.add(fmt.Sprintf("%s, most in quarter %d", g.name, part+1), g.unit, float64(most))
		}
	}
	return s.verify(ctx, s.first)
}

var goroutineMetric = regexp.MustCompile(`(?m)^go_goroutines (\d+)$`)

func goroutines(ctx context.Context, s *site) (int, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.AdminURL+"/metrics", nil)
	if err != nil {
		return 0, err
	}
	metrics, err := exchange(request, http.StatusOK)
	if err != nil {
		return 0, err
	}
	match := goroutineMetric.FindSubmatch(metrics)
	if match == nil {
		return 0, errors.New("the metric is missing")
	}
	return strconv.Atoi(string(match[1]))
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

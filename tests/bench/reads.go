package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
)

const (
	// readRequests bring 100,000 spans. They are dated as a project that sends readSpansPerSecond would have them.
	readRequests       = 100_000 / spansPerRequest
	readSpansPerSecond = 100
	readSamples        = 31

	readPage, readTrace, readRise = "a page of 50", "a trace by id", " rises"
)

var readsScenario = scenario{
	name: "reads", about: "the read API on 100,000 spans, and on a million", runs: 1,
	marks: []mark{under(readPage, 100), under(readTrace, 100), under(readPage+readRise, 2), under(readTrace+readRise, 2)},
	run: func(ctx context.Context, b *bench, f *figures) error {
		return onSite(nil, func(s *site) error {
			few, err := b.fillAndRead(ctx, s, 0, b.scaled(readRequests))
			if err != nil {
				return err
			}
			many, err := b.fillAndRead(ctx, s, b.scaled(readRequests), growthFactor*b.scaled(readRequests))
			for _, name := range slices.Sorted(maps.Keys(many)) {
				f.add(name+", on a tenth", "ms", few[name])
				f.add(name, "ms", many[name])
				f.add(name+readRise, "times", ratio(many[name], few[name]))
			}
			return err
		})
	},
}

// fillAndRead adds earlier history to a site, and returns the median time of each read.
func (b *bench) fillAndRead(ctx context.Context, s *site, from, to int) (map[string]float64, error) {
	if err := each(ctx, to-from, burstSenders, func(ctx context.Context, n int) error {
		spans, age := b.wholeGroup(from+n), time.Duration((from+n)*spansPerRequest)*time.Second/readSpansPerSecond
		for i := range spans {
			spans[i].start, spans[i].end = spans[i].start.Add(-age), spans[i].end.Add(-age)
		}
		return s.first.export(ctx, spans, false, time.Now())
	}); err != nil {
		return nil, err
	}
	if err := errors.Join(s.await(ctx, row.EventsFull, to*spansPerRequest), s.awaitMerges(ctx)); err != nil {
		return nil, err
	}
	ids, err := clickhouse.Select[row.Event](ctx, s.DB, fmt.Sprintf("SELECT trace_id FROM events_core ORDER BY cityHash64(span_id) LIMIT %d", readSamples))
	if err != nil {
		return nil, err
	}
	medians := map[string]float64{}
	for name, path := range map[string]string{
		readPage: "/v2/observations", readPage + " with input and output": "/v2/observations?fields=basic,io,metadata,usage",
		readTrace: "/traces/{id}", "50 traces of the last 10 minutes": "/traces?fromTimestamp=10m",
	} {
		var took timings
		for _, id := range ids {
			request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.URL+"/api/public"+strings.Replace(path, "{id}", id.TraceID, 1), nil)
			if err != nil {
				return nil, err
			}
			request.SetBasicAuth(s.first.PublicKey, s.first.SecretKey)
			began := time.Now()
			if _, err := exchange(request, http.StatusOK); err != nil {
				return nil, err
			}
			took.add(time.Since(began))
		}
		medians[name] = took.millis(50)
	}
	return medians, nil
}

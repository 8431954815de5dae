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

	readPage  = "a page of 50"
	readTrace = "a trace by id"
	readRise  = " rises"
)

var readsScenario = scenario{
	name: "reads", about: "the read API on 100,000 spans, and on a million", runs: 1,
	marks: []mark{
		under(readPage, 100), under(readTrace, 100), under(readPage+readRise, 2), under(readTrace+readRise, 2),
	},
	run: func(ctx context.Context, b *bench, f *figures) error {
		return onInstallation(nil, func(inst *installation) error {
			few, err := b.fillAndRead(ctx, inst, 0, b.scaled(readRequests))
			if err != nil {
				return err
			}
			many, err := b.fillAndRead(ctx, inst, b.scaled(readRequests), growthFactor*b.scaled(readRequests))
			for _, name := range slices.Sorted(maps.Keys(many)) {
				f.add(name+", on a tenth", "ms", few[name])
				f.add(name, "ms", many[name])
				f.add(name+readRise, "times", ratio(many[name], few[name]))
			}
			return err
		})
	},
}

// fillAndRead adds earlier history to an installation, and returns the median time of each read.
func (b *bench) fillAndRead(ctx context.Context, inst *installation, from, to int) (map[string]float64, error) {
	if err := each(ctx, to-from, burstSenders, func(ctx context.Context, n int) error {
		spans := b.wholeGroup(from + n)
		age := time.Duration((from+n)*spansPerRequest) * time.Second / readSpansPerSecond
		for i := range spans {
			spans[i].start = spans[i].start.Add(-age)
			spans[i].end = spans[i].end.Add(-age)
		}
		return inst.first.export(ctx, spans, false, time.Now())
	}); err != nil {
		return nil, err
	}
	if err := errors.Join(inst.await(ctx, row.EventsFull, to*spansPerRequest), inst.awaitMerges(ctx)); err != nil {
		return nil, err
	}
	query := fmt.Sprintf("SELECT trace_id FROM events_core ORDER BY cityHash64(span_id) LIMIT %d", readSamples)
	ids, err := clickhouse.Select[row.Event](ctx, inst.DB, query)
	if err != nil {
		return nil, err
	}
	medians := map[string]float64{}
	for name, path := range map[string]string{
		readPage:                            "/v2/observations",
		readPage + " with input and output": "/v2/observations?fields=basic,io,metadata,usage",
		readTrace:                           "/traces/{id}",
		"50 traces of the last 10 minutes":  "/traces?fromTimestamp=10m",
	} {
		var took timings
		for _, id := range ids {
			address := inst.URL + "/api/public" + strings.Replace(path, "{id}", id.TraceID, 1)
			request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
			if err != nil {
				return nil, err
			}
			request.SetBasicAuth(inst.first.PublicKey, inst.first.SecretKey)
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

package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
)

// watcher times spans from their acknowledgement until a query has returned them. One query serves all that wait,
// so a time is too long by up to one interval and one query.
type watcher struct {
	*installation
	interval time.Duration
	delays   timings

	mu      sync.Mutex
	waiting map[string]awaited
}

type awaited struct {
	projectID string
	acked     time.Time
}

func (inst *installation) newWatcher(interval time.Duration) *watcher {
	return &watcher{installation: inst, interval: interval, waiting: map[string]awaited{}}
}

// send exports spans, and watches for the first of them.
func (w *watcher) send(ctx context.Context, t *tenant, spans []span, due time.Time) error {
	if err := t.export(ctx, spans, false, due); err != nil {
		return err
	}
	w.watch(t, spans[0].id)
	return nil
}

// watch starts timing a span that has just been acknowledged.
func (w *watcher) watch(t *tenant, spanID uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiting[fmt.Sprintf("%016x", spanID)] = awaited{t.ID, time.Now()}
}

// during watches while send runs, and then until every watched span has been seen.
func (w *watcher) during(ctx context.Context, send func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	sent := make(chan struct{})
	group.Go(func() error {
		defer close(sent)
		return send(ctx)
	})
	group.Go(func() error {
		for last := false; ; {
			select {
			case <-sent:
				last = true
			default:
			}
			if left, err := w.look(ctx); err != nil || (last && left == 0) {
				return err
			}
			if !pace.Sleep(ctx, w.interval) {
				return ctx.Err()
			}
		}
	})
	return group.Wait()
}

// look queries for the spans that wait, and returns how many still do.
func (w *watcher) look(ctx context.Context) (left int, err error) {
	var projects, ids []string
	var longest time.Duration
	w.mu.Lock()
	for id, a := range w.waiting {
		projects = append(projects, clickhouse.Quote(a.projectID))
		ids = append(ids, clickhouse.Quote(id))
		longest = max(longest, time.Since(a.acked))
	}
	w.mu.Unlock()
	if len(ids) == 0 {
		return 0, nil
	}
	if longest > 2*stallTimeout {
		return 0, fmt.Errorf("an acknowledged span is not queryable after %s", longest.Round(time.Second))
	}
	slices.Sort(projects)
	type found struct {
		ID string `col:"span_id"`
	}
	// The bound on time keeps the query out of old partitions, as that of any reader does.
	query := fmt.Sprintf(`SELECT DISTINCT span_id FROM %s
		WHERE project_id IN (%s) AND span_id IN (%s) AND start_time > now() - INTERVAL 1 DAY`,
		row.EventsFull, strings.Join(slices.Compact(projects), ","), strings.Join(ids, ","))
	rows, err := clickhouse.Select[found](ctx, w.DB, query)
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, r := range rows {
		w.delays.add(time.Since(w.waiting[r.ID].acked))
		delete(w.waiting, r.ID)
	}
	return len(w.waiting), err
}

// sampling calls sample at once and then after every interval, for as long as work runs.
func sampling(ctx context.Context, interval time.Duration, sample, work func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	done := make(chan struct{})
	group.Go(func() error {
		defer close(done)
		return work(ctx)
	})
	group.Go(func() error {
		for {
			if err := sample(ctx); err != nil {
				return err
			}
			select {
			case <-done:
				return nil
			case <-time.After(interval):
			}
		}
	})
	return group.Wait()
}

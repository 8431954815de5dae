package backfill

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/client/clickhouse"
)

const (
	// pageKeys is about how many keys are in memory at once. A trace's are never split.
	pageKeys    = 100_000
	maxExamples = 10
)

// findings are what a survey has found.
type findings struct {
	counts           map[string]*Counts
	differing, tasks int
	examples         []Difference
}

// survey compares the tables, and leaves what there is to do in the scratch table of tasks.
func (r *run) survey(ctx context.Context) (*findings, error) {
	if err := r.retry(ctx, "wait for earlier inserts", func() error { return r.awaitInserts(ctx) }); err != nil {
		return nil, err
	}
	if err := r.scratch.renew(ctx); err != nil {
		return nil, err
	}
	total, err := r.listKeys(ctx)
	if err != nil {
		return nil, err
	}
	listed, err := r.now(ctx)
	if err != nil {
		return nil, err
	}
	found := &findings{counts: map[string]*Counts{}}
	for page, pages := 0, (total+pageKeys-1)/pageKeys; page < pages; page++ {
		r.Progress(Progress{PhaseComparing, total / pages * page, total})
		keys, err := selectCurrent[key](ctx, r, r.scratch.keys, fmt.Sprintf("SELECT %s FROM %s WHERE bucket >= %d AND bucket < %d",
			strings.Join(clickhouse.Columns[key](), ", "), r.scratch.keys, page<<32/pages, (page+1)<<32/pages))
		if err == nil {
			err = r.compare(ctx, keys, period{r.began, listed + clockSkew}, found)
		}
		if err != nil {
			return nil, err
		}
	}
	return found, nil
}

func (r *run) compare(ctx context.Context, keys []key, live period, found *findings) error {
	traces := map[Trace][]*key{}
	for i := range keys {
		trace := Trace{ProjectID: keys[i].ProjectID, ID: keys[i].TraceID}
		traces[trace] = append(traces[trace], &keys[i])
	}
	deleted, err := r.deleted(ctx, slices.Collect(maps.Keys(traces)))
	if err != nil {
		return err
	}
	var tasks []*task
	for trace, keys := range traces {
		for _, v := range judgeTrace(keys, deleted[trace], live) {
			found.add(v)
			tasks = append(tasks, v.tasks...)
		}
	}
	if found.tasks += len(tasks); r.CheckOnly {
		return nil
	}
	return r.retry(ctx, "write down the work", func() error { return clickhouse.Insert(ctx, r.ClickHouse, r.scratch.tasks, tasks) })
}

func (r *run) deleted(ctx context.Context, traces []Trace) (deleted map[Trace]bool, err error) {
	err = r.retry(ctx, "look up deletions", func() (err error) {
		deleted, err = r.Deleted(ctx, traces)
		return err
	})
	return deleted, err
}

func (f *findings) add(v verdict) {
	if v.problem != "" {
		if f.differing++; len(f.examples) < maxExamples {
			f.examples = append(f.examples, Difference{v.source.ProjectID, v.source.TraceID, v.source.SpanID, v.problem})
		}
	}
	if v.source.Deleted {
		return
	}
	counts := f.counts[v.source.ProjectID]
	if counts == nil {
		counts = &Counts{ProjectID: v.source.ProjectID}
		f.counts[counts.ProjectID] = counts
	}
	count := func(n *int, holds bool) {
		if holds {
			*n++
		}
	}
	count(&counts.Traces, v.source.Kind == kindTrace)
	count(&counts.Observations, v.source.Kind == kindObservation)
	count(&counts.Deleted, v.deleted)
	count(&counts.Live, v.live)
	count(&counts.EventsFull, v.inFull)
	count(&counts.EventsCore, v.inCore)
}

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
	// pageRows is about how many listed rows are in memory at once. The rows of a trace are never split.
	pageRows    = 100_000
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
	total, err := r.listRows(ctx)
	if err != nil {
		return nil, err
	}
	listedAt, err := r.now(ctx)
	if err != nil {
		return nil, err
	}
	running := period{from: r.began, to: listedAt + clockSkew}
	found := &findings{counts: map[string]*Counts{}}
	columns := strings.Join(clickhouse.Columns[listedRow](), ", ")
	pages := (total + pageRows - 1) / pageRows
	for page := range pages {
		r.Progress(Progress{Phase: PhaseComparing, Done: total / pages * page, Total: total})
		// A page is an equal share of the 2³² buckets.
		query := fmt.Sprintf("SELECT %s FROM %s WHERE bucket >= %d AND bucket < %d",
			columns, r.scratch.rows, page<<32/pages, (page+1)<<32/pages)
		rows, err := selectCurrent[listedRow](ctx, r, r.scratch.rows, query)
		if err != nil {
			return nil, err
		}
		if err := r.comparePage(ctx, rows, running, found); err != nil {
			return nil, err
		}
	}
	return found, nil
}

func (r *run) comparePage(ctx context.Context, rows []listedRow, running period, found *findings) error {
	byTrace := map[Trace][]*listedRow{}
	for i := range rows {
		trace := Trace{ProjectID: rows[i].ProjectID, ID: rows[i].TraceID}
		byTrace[trace] = append(byTrace[trace], &rows[i])
	}
	isDeleted, err := r.lookUpDeleted(ctx, slices.Collect(maps.Keys(byTrace)))
	if err != nil {
		return err
	}
	var tasks []*task
	for trace, rows := range byTrace {
		for _, span := range compareTrace(rows, isDeleted[trace], running) {
			found.add(span)
			tasks = append(tasks, span.tasks...)
		}
	}
	if r.CheckOnly {
		return nil
	}
	return r.retry(ctx, "store the tasks", func() error {
		return clickhouse.Insert(ctx, r.ClickHouse, r.scratch.tasks, tasks)
	})
}

func (r *run) lookUpDeleted(ctx context.Context, traces []Trace) (isDeleted map[Trace]bool, err error) {
	err = r.retry(ctx, "look up deletions", func() (err error) {
		isDeleted, err = r.Deleted(ctx, traces)
		return err
	})
	return isDeleted, err
}

func (f *findings) add(span result) {
	source := span.source
	f.tasks += len(span.tasks)
	if span.problem != "" {
		f.differing++
		if len(f.examples) < maxExamples {
			f.examples = append(f.examples, Difference{source.ProjectID, source.TraceID, source.SpanID, span.problem})
		}
	}
	if source.Deleted {
		return
	}
	counts := f.counts[source.ProjectID]
	if counts == nil {
		counts = &Counts{ProjectID: source.ProjectID}
		f.counts[source.ProjectID] = counts
	}
	countIf := func(counter *int, condition bool) {
		if condition {
			*counter++
		}
	}
	countIf(&counts.Traces, source.Table == inTraces)
	countIf(&counts.Observations, source.Table == inObservations)
	countIf(&counts.Deleted, span.isDeleted)
	countIf(&counts.Live, span.isLive)
	countIf(&counts.EventsFull, span.inFull)
	countIf(&counts.EventsCore, span.inCore)
}

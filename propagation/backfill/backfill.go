// Package backfill moves history from traces, observations and dataset run items into events_full.
//
// It keeps no cursor. A survey compares the keys of all the tables and writes down what differs, that work is done in
// chunks, and the next survey checks it. So a run that was killed is resumed by the next, and the last survey is the proof.
package backfill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
)

// The defaults of a Config.
const (
	DefaultChunk   = 50_000
	DefaultThreads = 2
)

const (
	// maxSurveys allows for a span that is copied, is linked, loses its former place, meets a fault in each, and is then found right.
	maxSurveys = 6
	// maxPause ends the tries of a statement, after about four minutes in all.
	maxPause = 2 * time.Minute
)

// Config is what a backfill works with.
type Config struct {
	ClickHouse *clickhouse.Client
	// Deleted returns those of the traces that must not come back.
	Deleted func(context.Context, []Trace) (map[Trace]bool, error)
	// Projects are ids. With none, it covers every project in the tables.
	Projects []string
	// Chunk is the most spans of one statement, Threads its threads in ClickHouse, and Rate, unless 0, the most spans a second.
	Chunk, Threads, Rate int
	// CheckOnly compares, and changes nothing.
	CheckOnly bool
	Progress  func(Progress)
	Log       *slog.Logger
}

// Trace identifies a trace.
type Trace = deletion.Trace

// The phases of a run, in the order in which they repeat.
const (
	PhaseListing   = "listing keys"
	PhaseComparing = "comparing keys"
	PhaseWriting   = "writing spans"
)

// Progress is how far a phase has come.
type Progress struct {
	Phase       string
	Done, Total int
}

// Counts compare one project's history with the events tables.
type Counts struct {
	ProjectID string `json:"projectId"`
	// Traces and Observations are the live ones in their tables. Each stands for one span.
	Traces       int `json:"traces"`
	Observations int `json:"observations"`
	// Deleted spans are left out on purpose. Live ones have changed since the run began, and are the pipeline's to store.
	Deleted int `json:"deleted"`
	Live    int `json:"live"`
	// EventsFull and EventsCore are the spans that the table holds exactly once, and up to date.
	EventsFull int `json:"eventsFull"`
	EventsCore int `json:"eventsCore"`
}

// Expected is what each events table must hold.
func (c Counts) Expected() int { return c.Traces + c.Observations - c.Deleted - c.Live }

// Agree reports whether both do.
func (c Counts) Agree() bool { return c.EventsFull == c.Expected() && c.EventsCore == c.Expected() }

// Difference names a span that is not as it should be.
type Difference struct {
	ProjectID string `json:"projectId"`
	TraceID   string `json:"traceId"`
	SpanID    string `json:"spanId"`
	Problem   string `json:"problem"`
}

// Report is the outcome of a run.
type Report struct {
	Agree bool `json:"agree"`
	// Written counts the spans that this run has copied.
	Written  int      `json:"written"`
	Projects []Counts `json:"projects"`
	// Differing counts the spans that are not as they should be, and Differences holds the first few.
	Differing   int          `json:"differing"`
	Differences []Difference `json:"differences,omitempty"`
}

// run is one call of Run.
type run struct {
	Config
	scratch scratch
	began   micros
	limiter *rate.Limiter
	written int
}

// Run backfills until the counts agree or stop getting closer. That they differ is not an error: the report says so.
// A run that starts later ends this one.
func Run(ctx context.Context, config Config) (report Report, err error) {
	r := &run{Config: config, scratch: newScratch(config.ClickHouse), limiter: rate.NewLimiter(rate.Inf, 0)}
	if r.Rate > 0 {
		r.Chunk = min(r.Chunk, r.Rate)
		r.limiter = rate.NewLimiter(rate.Limit(r.Rate), r.Chunk)
	}
	if r.began, err = r.now(ctx); err != nil {
		return report, err
	}
	if err := r.scratch.dropAll(ctx); err != nil {
		return report, err
	}
	defer func() { err = errors.Join(r.scratch.explain(ctx, err), r.scratch.drop(context.WithoutCancel(ctx))) }()

	for surveys := 1; ; surveys++ {
		found, err := r.survey(ctx)
		if err != nil {
			return report, err
		}
		report = r.report(found)
		if r.CheckOnly || (surveys == maxSurveys && !report.Agree) {
			return report, nil
		}
		// When the counts agree, all that can be left is to delete what a live change has superseded.
		changed, err := r.work(ctx, found.tasks)
		switch {
		case err != nil:
			return report, err
		case report.Agree && len(r.Projects) == 0:
			r.dropLangfuseScratch(ctx)
			return report, nil
		case report.Agree || !changed:
			return report, nil
		}
	}
}

func (r *run) report(found *findings) Report {
	report := Report{Agree: found.differing == 0, Written: r.written, Projects: []Counts{}, Differing: found.differing, Differences: found.examples}
	for _, project := range slices.Sorted(maps.Keys(found.counts)) {
		report.Projects = append(report.Projects, *found.counts[project])
		report.Agree = report.Agree && found.counts[project].Agree()
	}
	return report
}

// number is the result of a query for one.
type number struct {
	N int64 `col:"n"`
}

// now is ClickHouse's time, so that the clock of the operator's machine does not matter.
func (r *run) now(ctx context.Context) (micros, error) {
	rows, err := clickhouse.Select[number](ctx, r.ClickHouse, "SELECT toUnixTimestamp64Micro(now64(6)) AS n")
	if err != nil {
		return 0, err
	}
	return rows[0].N, nil
}

// retry outlasts a short outage. What a try that failed has left behind, the next survey finds.
func (r *run) retry(ctx context.Context, action string, try func() error) error {
	for pause := time.Second; ; pause *= 2 {
		err := try()
		if err == nil || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), err)
		}
		if pause > maxPause || clickhouse.Classify(err) != clickhouse.Transient {
			return fmt.Errorf("%s: %s", action, clickhouse.Redact(err))
		}
		r.Log.Warn("cannot "+action+", trying again", "in", pause, "error", clickhouse.Redact(err))
		if !pace.Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
}

// selectCurrent is a query that sees every acknowledged insert into table, and is tried again.
func selectCurrent[T any](ctx context.Context, r *run, table, query string, tables ...clickhouse.Table) (rows []T, err error) {
	err = r.retry(ctx, "read "+table, func() error {
		return r.ClickHouse.Current(ctx, []string{table}, func(q clickhouse.Querier) (err error) {
			rows, err = clickhouse.Select[T](ctx, q, fmt.Sprintf("%s SETTINGS max_threads = %d", query, r.Threads), tables...)
			return err
		})
	})
	return rows, err
}

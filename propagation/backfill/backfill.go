// Package backfill moves history from traces, observations and dataset run items into events_full.
//
// It keeps no cursor. A survey compares the keys of all the tables and writes down a task for each difference. The
// tasks are done in chunks, and the next survey checks the result. So a run that was killed is resumed by the next
// run, and the last survey is the proof.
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

	"github.com/tracefold/tracefold/avro"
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
	// maxSurveys is enough for a span that must be copied, linked and deleted at its former start time, with some of
	// those steps failing once, and for the survey that then finds it right.
	maxSurveys = 6
	// maxPause ends the retries of a statement, after about four minutes in all.
	maxPause = 2 * time.Minute
)

// Config is what a backfill works with.
type Config struct {
	ClickHouse *clickhouse.Client
	// Deleted returns those of the traces that must not come back.
	Deleted func(context.Context, []Trace) (map[Trace]bool, error)
	// Announce, if set, tells the feed of places at which rows may have been written or removed.
	Announce func(context.Context, []avro.Place) error
	// Projects are ids. With none, the run covers every project in the tables.
	Projects []string
	// Chunk is the most spans that one statement writes, and Threads the threads that it may use in ClickHouse.
	Chunk, Threads int
	// Rate is the most spans a second, or 0 for no limit.
	Rate int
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
	// Deleted spans are left out on purpose.
	Deleted int `json:"deleted"`
	// Live spans have changed since the run began, and are left to the pipeline.
	Live int `json:"live"`
	// EventsFull and EventsCore are the spans that the table holds exactly once, and up to date.
	EventsFull int `json:"eventsFull"`
	EventsCore int `json:"eventsCore"`
}

// Expected is what each events table must hold.
func (c Counts) Expected() int { return c.Traces + c.Observations - c.Deleted - c.Live }

// Agree reports whether both events tables hold what is expected.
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

// Run backfills until the counts agree or stop getting closer. Counts that differ are not an error: the report shows
// them. A run that starts later ends this one.
func Run(ctx context.Context, config Config) (report Report, err error) {
	r := &run{Config: config, scratch: newScratch(config.ClickHouse), limiter: rate.NewLimiter(rate.Inf, 0)}
	if r.Rate > 0 {
		r.Chunk = min(r.Chunk, r.Rate)
		r.limiter = rate.NewLimiter(rate.Limit(r.Rate), r.Chunk)
	}
	r.began, err = r.now(ctx)
	if err != nil {
		return report, err
	}
	if err := r.scratch.dropAll(ctx); err != nil {
		return report, err
	}
	defer func() {
		// A takeover is the cause of whatever error the missing tables have led to.
		if r.scratch.isTakenOver(ctx) {
			err = errTakenOver
		}
		err = errors.Join(err, r.scratch.drop(context.WithoutCancel(ctx)))
	}()

	for surveys := 1; ; surveys++ {
		found, err := r.survey(ctx)
		if err != nil {
			return report, err
		}
		report = r.report(found)
		if r.CheckOnly || (surveys == maxSurveys && !report.Agree) {
			return report, nil
		}
		// Even when the counts agree, there may be rows to delete that the running pipeline has superseded.
		changed, err := r.work(ctx, found.tasks)
		switch {
		case err != nil:
			return report, err
		case report.Agree || !changed:
			return report, nil
		}
	}
}

func (r *run) report(found *findings) Report {
	report := Report{
		Agree:       found.differing == 0,
		Written:     r.written,
		Projects:    []Counts{},
		Differing:   found.differing,
		Differences: found.examples,
	}
	for _, project := range slices.Sorted(maps.Keys(found.counts)) {
		report.Projects = append(report.Projects, *found.counts[project])
		report.Agree = report.Agree && found.counts[project].Agree()
	}
	return report
}

// number is the result of a query for a single number.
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

// retry outlasts a short outage. The next survey finds whatever a failed attempt has left behind.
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

// selectCurrent runs a query that sees every acknowledged insert into table, with retries.
func selectCurrent[T any](ctx context.Context, r *run, table, query string) (rows []T, err error) {
	query = fmt.Sprintf("%s SETTINGS max_threads = %d", query, r.Threads)
	err = r.retry(ctx, "read "+table, func() error {
		return r.ClickHouse.Current(ctx, []string{table}, func(q clickhouse.Querier) (err error) {
			rows, err = clickhouse.Select[T](ctx, q, query)
			return err
		})
	})
	return rows, err
}

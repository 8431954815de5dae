package backfill

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/pipeline/state"
	"github.com/tracefold/tracefold/propagation"
)

// way ends the source of each row.
const way = "backfill"

// blockSettings keep a statement's memory flat, whatever the size of its chunk.
const blockSettings = "do_not_merge_across_partitions_select_final = 1, max_block_size = 1024, min_insert_block_size_bytes = 67108864, "

const (
	codeTimeout     = 159
	codeMemoryLimit = 241
	// maxRefusals stops a run in which the fault cannot be that of single rows.
	maxRefusals = 100
)

var (
	//go:embed roots.sql
	rootsSQL string
	//go:embed observations.sql
	observationsSQL string
)

// work does the tasks that a survey has left, and reports whether it has changed anything.
func (r *run) work(ctx context.Context, total int) (changed bool, err error) {
	w := &worker{run: r}
	for done, after := 0, ""; total > 0; {
		r.Progress(Progress{PhaseWriting, min(done, total), total})
		tasks, err := selectCurrent[task](ctx, r, r.scratch.tasks, fmt.Sprintf("SELECT %s FROM %s WHERE position > %s ORDER BY position LIMIT %d",
			strings.Join(clickhouse.Columns[task](), ", "), r.scratch.tasks, clickhouse.Quote(after), r.Chunk))
		if err != nil {
			return false, err
		}
		if len(tasks) == 0 {
			break
		}
		done, after = done+len(tasks), tasks[len(tasks)-1].Position
		// An insert of tasks that was tried again may have landed twice.
		if err := w.chunk(ctx, slices.CompactFunc(tasks, func(a, b task) bool { return a.Position == b.Position })); err != nil {
			return false, err
		}
	}
	return w.changed, nil
}

// worker is one pass over the tasks.
type worker struct {
	*run
	changed  bool
	refusals int
}

func (w *worker) chunk(ctx context.Context, tasks []task) error {
	if err := w.limiter.WaitN(ctx, len(tasks)); err != nil {
		return err
	}
	traces := map[Trace]bool{}
	var distinct []Trace
	for _, t := range tasks {
		if trace := (Trace{ProjectID: t.ProjectID, ID: t.TraceID}); !traces[trace] {
			traces[trace], distinct = true, append(distinct, trace)
		}
	}
	// The survey may be hours old.
	deleted, err := w.deleted(ctx, distinct)
	if err != nil {
		return err
	}
	writes, retired := map[action][]task{}, map[row.SpanKey]row.Time{}
	var replaced []row.SpanKey
	for _, t := range tasks {
		place := row.SpanKey{ProjectID: t.ProjectID, TraceID: t.TraceID, SpanID: t.SpanID, StartTime: row.Time(t.Time)}
		switch {
		case t.Action == actionPrune:
			replaced, retired[place] = append(replaced, place), row.Time(t.Version)
		case deleted[Trace{ProjectID: t.ProjectID, ID: t.TraceID}]:
			w.changed = true
		case t.Action == actionEcho || t.Action == actionLink:
			writes[t.Action], replaced = append(writes[t.Action], t), append(replaced, place)
		case t.Replaces:
			place.StartTime = row.Time(start(t.Time))
			writes[t.Action], replaced = append(writes[t.Action], t), append(replaced, place)
		default:
			writes[t.Action] = append(writes[t.Action], t)
		}
	}
	for _, do := range []action{actionRoot, actionObservation, actionLink, actionEcho} {
		if err := w.isolate(ctx, writes[do]); err != nil {
			return err
		}
	}
	return w.retry(ctx, "delete superseded rows", func() error {
		deleted, err := propagation.Prune(ctx, propagation.NewStore(w.ClickHouse), replaced, retired)
		w.changed = w.changed || deleted > 0
		return err
	})
}

// isolate does tasks of one action. It halves them if they are too much for one statement, or until it has found the
// rows that ClickHouse refuses, which the closing comparison then misses.
func (w *worker) isolate(ctx context.Context, tasks []task) error {
	if len(tasks) == 0 {
		return nil
	}
	var refusal error
	err := w.retry(ctx, "write spans", func() error {
		err := w.insert(ctx, tasks)
		tooMuch := errors.Is(err, context.DeadlineExceeded) || clickhouse.Code(err) == codeTimeout || clickhouse.Code(err) == codeMemoryLimit
		if (tooMuch && len(tasks) > 1) || (err != nil && clickhouse.Classify(err) == clickhouse.Data) {
			refusal, err = err, nil
		}
		return err
	})
	switch {
	case err != nil:
		return err
	case refusal == nil:
		w.changed, w.written = true, w.written+len(tasks)
		return nil
	case len(tasks) == 1:
		w.Log.Warn("cannot copy a span", "project", tasks[0].ProjectID, "trace", tasks[0].TraceID, "span", tasks[0].SpanID, "error", clickhouse.Redact(refusal))
		if w.refusals++; w.refusals == maxRefusals {
			return fmt.Errorf("%d spans were refused, the last so: %s", maxRefusals, clickhouse.Redact(refusal))
		}
		return nil
	case clickhouse.Classify(refusal) != clickhouse.Data:
		w.Chunk = min(w.Chunk, (len(tasks)+1)/2)
		w.Log.Warn("a chunk was too large", "next", w.Chunk, "error", clickhouse.Redact(refusal))
	}
	if err := w.isolate(ctx, tasks[:len(tasks)/2]); err != nil {
		return err
	}
	return w.isolate(ctx, tasks[len(tasks)/2:])
}

func (w *worker) insert(ctx context.Context, tasks []task) error {
	owners, seen := []propagation.TraceRef{}, map[Trace]bool{}
	for _, t := range tasks {
		if trace := (Trace{ProjectID: t.ProjectID, ID: t.TraceID}); t.TraceTime != nil && !seen[trace] {
			seen[trace], owners = true, append(owners, propagation.TraceRef{TraceKey: row.TraceKey{ProjectID: t.ProjectID, ID: t.TraceID, Timestamp: row.Time(*t.TraceTime)}})
		}
	}
	statement := statementOf(tasks[0].Action) + ", " + blockSettings + w.settings()
	return w.ClickHouse.Current(ctx, []string{row.Traces, row.Observations, row.RunItems, row.EventsFull}, func(q clickhouse.Querier) error {
		if tasks[0].Action == actionLink {
			return q.Exec(ctx, statement, membersOf(tasks))
		}
		return q.Exec(ctx, statement, clickhouse.NewTable("tasks", tasks), clickhouse.NewTable("trace_refs", owners))
	})
}

// statementOf returns the INSERT for the table tasks. It ends in its SETTINGS.
func statementOf(do action) string {
	if do == actionLink {
		return strings.TrimSpace(propagation.LinkStatement())
	}
	if do == actionEcho {
		return fmt.Sprintf("INSERT INTO %s SELECT * FROM %[1]s FINAL PREWHERE (%s) IN (SELECT %s FROM tasks AS t) SETTINGS use_skip_indexes = 0", row.EventsFull,
			state.SpanKey("trace_id", "span_id", "start_time"), state.SpanKey("t.trace_id", "t.span_id", "fromUnixTimestamp64Micro(t.time)"))
	}
	source := map[action]string{actionRoot: rootsSQL, actionObservation: observationsSQL}[do]
	return strings.TrimSpace(propagation.CopyStatement(strings.ReplaceAll(source, "{max time}", strconv.FormatInt(int64(row.MaxTime), 10)), way))
}

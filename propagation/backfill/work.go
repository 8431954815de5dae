package backfill

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/bisect"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/propagation"
)

// sourceSuffix ends the source of each row that a backfill copies.
const sourceSuffix = "backfill"

// blockSettings keep a statement's memory flat, whatever the size of its chunk.
const blockSettings = "max_block_size = 1024, min_insert_block_size_bytes = 67108864"

const (
	codeTimeout     = 159
	codeMemoryLimit = 241
	// maxRefusals stops a run in which so many rows are refused that the fault cannot lie with single rows.
	maxRefusals = 100
	// announceTimeout is how long a run waits for Kafka.
	announceTimeout = 30 * time.Second
)

var (
	//go:embed roots.sql
	rootsSQL string
	//go:embed observations.sql
	observationsSQL string
)

// worker is one pass over the tasks.
type worker struct {
	*run
	changed  bool
	refusals int
}

// work does the tasks that a survey has left, and reports whether it has changed anything.
func (r *run) work(ctx context.Context, total int) (changed bool, err error) {
	if total == 0 {
		return false, nil
	}
	w := &worker{run: r}
	done := 0
	lastPosition := ""
	for {
		r.Progress(Progress{Phase: PhaseWriting, Done: min(done, total), Total: total})
		query := fmt.Sprintf("SELECT %s FROM %s WHERE position > %s ORDER BY position LIMIT %d",
			strings.Join(clickhouse.Columns[task](), ", "), r.scratch.tasks, clickhouse.Quote(lastPosition), r.Chunk)
		tasks, err := selectCurrent[task](ctx, r, r.scratch.tasks, query)
		if err != nil || len(tasks) == 0 {
			return w.changed, err
		}
		done += len(tasks)
		lastPosition = tasks[len(tasks)-1].Position
		// An insert of tasks that was retried may have landed twice.
		tasks = slices.CompactFunc(tasks, func(a, b task) bool { return a.Position == b.Position })
		if err := errors.Join(w.doChunk(ctx, tasks), w.announce(ctx, tasks)); err != nil {
			return false, err
		}
	}
}

// announce also follows a chunk that has failed or was interrupted, because no later run finds the rows that it wrote.
func (w *worker) announce(ctx context.Context, tasks []task) error {
	if w.Announce == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), announceTimeout)
	defer cancel()
	places := make([]avro.Place, len(tasks))
	for i, t := range tasks {
		places[i] = avro.SpanPlace(t.spanKey())
	}
	if err := w.Announce(ctx, places); err != nil {
		return fmt.Errorf("tell the feed of the spans, which now need `tracefold feed resend`: %w", err)
	}
	return nil
}

// doChunk writes the rows of some tasks, and then deletes the rows that those supersede.
func (w *worker) doChunk(ctx context.Context, tasks []task) error {
	if err := w.limiter.WaitN(ctx, len(tasks)); err != nil {
		return err
	}
	traces := map[Trace]bool{}
	for _, t := range tasks {
		traces[t.trace()] = true
	}
	// The survey has checked this too, but it may be hours old.
	isDeleted, err := w.lookUpDeleted(ctx, slices.Collect(maps.Keys(traces)))
	if err != nil {
		return err
	}
	writes := map[action][]task{}
	retired := map[row.SpanKey]row.Time{}
	var toPrune []row.SpanKey
	for _, t := range tasks {
		switch {
		case t.Action == actionPrune:
			retired[t.spanKey()] = row.Time(t.Version)
			toPrune = append(toPrune, t.spanKey())
		case isDeleted[t.trace()]:
			// The next survey will count the span as deleted.
			w.changed = true
		default:
			writes[t.Action] = append(writes[t.Action], t)
			if t.Replaces || !t.isCopy() {
				toPrune = append(toPrune, t.spanKey())
			}
		}
	}
	for _, todo := range []action{actionCopyRoot, actionCopyObservation, actionLink, actionReinsert} {
		write := func(tasks []task) (refusal, err error) { return w.write(ctx, tasks) }
		if err := bisect.Run(writes[todo], write, w.skip); err != nil {
			return err
		}
	}
	return w.retry(ctx, "delete superseded rows", func() error {
		deleted, err := propagation.Prune(ctx, propagation.NewStore(w.ClickHouse), toPrune, retired)
		w.changed = w.changed || deleted > 0
		return err
	})
}

// write does tasks of one action in one statement. It returns a refusal if ClickHouse refuses a row, or if the tasks
// are too much for one statement. In that case it also makes the later chunks smaller.
func (w *worker) write(ctx context.Context, tasks []task) (refusal, err error) {
	err = w.retry(ctx, "write spans", func() error {
		err := w.insert(ctx, tasks)
		switch {
		case err == nil:
			w.changed = true
			w.written += len(tasks)
		case clickhouse.Classify(err) == clickhouse.Data:
			refusal = err
		case isOverload(err) && len(tasks) > 1:
			refusal = err
			w.Chunk = min(w.Chunk, (len(tasks)+1)/2)
			w.Log.Warn("a chunk was too large", "next", w.Chunk, "error", clickhouse.Redact(err))
		default:
			return err
		}
		return nil
	})
	return refusal, err
}

func isOverload(err error) bool {
	code := clickhouse.Code(err)
	return code == codeTimeout || code == codeMemoryLimit || errors.Is(err, context.DeadlineExceeded)
}

// skip leaves out a span that ClickHouse refuses. The last survey then reports it as missing.
func (w *worker) skip(refused task, refusal error) error {
	cause := clickhouse.Redact(refusal)
	w.Log.Warn("cannot copy a span",
		"project", refused.ProjectID, "trace", refused.TraceID, "span", refused.SpanID, "error", cause)
	w.refusals++
	if w.refusals == maxRefusals {
		return fmt.Errorf("ClickHouse has refused %d spans; the last error was: %s", maxRefusals, cause)
	}
	return nil
}

func (w *worker) insert(ctx context.Context, tasks []task) error {
	statement, inputs := statementFor(tasks)
	statement += ", " + blockSettings + ", " + w.settings()
	read := []string{row.Traces, row.Observations, row.RunItems, row.EventsFull}
	return w.ClickHouse.Current(ctx, read, func(q clickhouse.Querier) error {
		return q.Exec(ctx, statement, inputs...)
	})
}

// statementFor returns the INSERT for tasks of one action, and the external tables that it reads. The statement ends
// in its SETTINGS.
func statementFor(tasks []task) (string, []clickhouse.Table) {
	switch tasks[0].Action {
	case actionCopyRoot:
		return copyStatement(rootsSQL, tasks)
	case actionCopyObservation:
		return copyStatement(observationsSQL, tasks)
	case actionLink:
		links := make([]propagation.SpanLink, len(tasks))
		for i, t := range tasks {
			links[i] = propagation.SpanLink{
				SpanKey:   t.spanKey(),
				RowID:     propagation.RowID{Block: t.Block, Offset: t.Offset},
				DatasetID: t.DatasetID,
				RunID:     t.RunID,
				RunItemID: t.ItemID,
				RootID:    t.ItemRoot,
			}
		}
		return propagation.LinkStatement(), []clickhouse.Table{clickhouse.NewTable("span_links", links)}
	default:
		keys := make([]row.SpanKey, len(tasks))
		for i, t := range tasks {
			keys[i] = t.spanKey()
		}
		statement := fmt.Sprintf("INSERT INTO %s SELECT * FROM %[1]s FINAL PREWHERE %s SETTINGS use_skip_indexes = 0",
			row.EventsFull, row.AtKeys(row.SpanIdentity, "wanted"))
		return statement, []clickhouse.Table{clickhouse.NewTable("wanted", keys)}
	}
}

// copyStatement feeds propagation's own INSERT from a query on the history tables.
func copyStatement(source string, tasks []task) (string, []clickhouse.Table) {
	var refs []propagation.TraceRef
	seen := map[Trace]bool{}
	for _, t := range tasks {
		if t.TraceTime != nil && !seen[t.trace()] {
			seen[t.trace()] = true
			key := row.TraceKey{ProjectID: t.ProjectID, ID: t.TraceID, Timestamp: row.Time(*t.TraceTime)}
			refs = append(refs, propagation.TraceRef{TraceKey: key})
		}
	}
	source = strings.NewReplacer(
		"{trace key}", row.TraceSortKey,
		"{observation key}", row.ObservationSortKey,
		"{max time}", strconv.FormatInt(int64(row.MaxTime), 10),
	).Replace(source)
	inputs := []clickhouse.Table{clickhouse.NewTable("tasks", tasks), clickhouse.NewTable("trace_refs", refs)}
	return propagation.CopyStatement(source, sourceSuffix), inputs
}

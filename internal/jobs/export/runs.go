package export

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tracefold/tracefold/internal/client/clickhouse"
)

const runsTable = "tracefold_export_runs"

var errReplaced = errors.New("another process has taken the export over")

// Run is one window of a scheduled export.
type Run struct {
	Number uint64 `json:"number"`
	Window
	// Batch names the marks of its rows. It is zero until they have been chosen.
	Batch uint64 `json:"batch,omitempty,string"`
	// Began is when the search for changes began. Unless Behind is set, all that was stored by then is in this run or
	// an earlier one.
	Began  time.Time `json:"began,omitzero"`
	Behind bool      `json:"behind,omitempty"`
	// Finished is when its manifest was written.
	Finished time.Time `json:"finished,omitzero"`
	Worker   string    `json:"worker"`
	// Error is why the latest attempt failed, and Failed when.
	Error  string    `json:"error,omitempty"`
	Failed time.Time `json:"failed,omitzero"`
	// Asked is the export's field of that name, as it was when the search began.
	Asked time.Time `json:"asked,omitzero"`

	// revision is, from its highest bit down: whether the run is finished, the attempt, a random number, and the
	// attempt's step. The highest counts, so a process that was replaced can neither undo nor pass for its successor.
	revision uint64
}

func (r Run) isFinished() bool { return !r.Finished.IsZero() }

const (
	finishedBit  = 1 << 63
	attemptShift = 32
	stepBits     = 8
)

type runRow struct {
	Export        string `col:"export"`
	Number        uint64 `col:"number"`
	Revision      uint64 `col:"revision"`
	FinishedBatch uint64 `col:"finished_batch"`
	Data          string `col:"data"`
}

// Runs returns the latest runs of an export, newest first. Only the first can be unfinished.
func Runs(ctx context.Context, db *clickhouse.Client, id string, limit int) (runs []Run, err error) {
	err = db.Current(ctx, []string{runsTable}, func(q clickhouse.Querier) error {
		rows, err := clickhouse.Select[runRow](ctx, q, fmt.Sprintf(
			`SELECT revision, data FROM %s WHERE export = %s
			ORDER BY number DESC, revision DESC LIMIT 1 BY number LIMIT %d`, runsTable, clickhouse.Quote(id), limit))
		runs = make([]Run, len(rows))
		for i, r := range rows {
			runs[i].revision = r.Revision
			err = errors.Join(err, json.Unmarshal([]byte(r.Data), &runs[i]))
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read the runs: %w", err)
	}
	return runs, nil
}

// lastTwoRuns returns a zero Run for each that the export has not had.
func lastTwoRuns(ctx context.Context, db *clickhouse.Client, id string) (latest, previous Run, err error) {
	runs, err := Runs(ctx, db, id, 2)
	runs = append(runs, Run{}, Run{})
	return runs[0], runs[1], err
}

// latestRun is zero for an export that has had none.
func latestRun(ctx context.Context, db *clickhouse.Client, id string) (Run, error) {
	latest, _, err := lastTwoRuns(ctx, db, id)
	return latest, err
}

// claim starts a new attempt at a run.
func (l ledger) claim(ctx context.Context, run *Run, worker string) error {
	run.revision = (run.revision>>attemptShift+1)<<attemptShift | uint64(rand.Uint32())>>stepBits<<stepBits
	run.Worker = worker
	if err := l.save(ctx, run); err != nil {
		return err
	}
	return l.owns(ctx, run)
}

func (l ledger) save(ctx context.Context, run *Run) error {
	run.revision++
	saved := runRow{Export: l.export.ID, Number: run.Number, Revision: run.revision}
	if run.isFinished() {
		saved.Revision |= finishedBit
		saved.FinishedBatch = run.Batch
	}
	data, err := json.Marshal(run)
	if err != nil {
		return err
	}
	saved.Data = string(data)
	return clickhouse.Insert(ctx, l.db, runsTable, []*runRow{&saved})
}

// owns fails unless the attempt is the latest, of the latest run.
func (l ledger) owns(ctx context.Context, run *Run) error {
	latest, err := latestRun(ctx, l.db, l.export.ID)
	if err == nil && (latest.Number != run.Number || latest.revision != run.revision) {
		return errReplaced
	}
	return err
}

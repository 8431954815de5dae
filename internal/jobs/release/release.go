// Package release moves held pointers to the overflow lane, once their tenant and their table allow it.
//
// It counts each pointer into its line once, and reads it once more to release it. So a line that cannot move costs
// nothing, however long it is. A step that is repeated, or runs twice at once, only makes duplicates, which the fold
// ignores.
package release

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/jobs"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/held"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
)

const (
	interval = 500 * time.Millisecond
	// turnRecords bounds what is read for one line in a step, so that a long line does not hold up the others.
	turnRecords  = 100_000
	probeTimeout = 2 * time.Second
)

var errTurnOver = errors.New("no line can move here")

// Releaser is the job.
type Releaser struct {
	Kafka   *kafka.Cluster
	Client  *kgo.Client
	Catalog *catalog.Catalog
	Monitor *stage.Monitor
	// WriterIsDown reports whether a table's writer is known to be failing, paused or stopped.
	WriterIsDown func(table string) bool
	// Probe returns an error if a table cannot be read.
	Probe func(ctx context.Context, table string) error

	// lines is nil until the first step, and after a failure. committed is the commit that goes with it.
	lines     *lines
	committed kafka.Commit
	writers   writers
}

// Run releases until ctx ends.
func (r *Releaser) Run(ctx context.Context) {
	step := func(ctx context.Context) error {
		err := r.step(ctx)
		if err != nil {
			// The lines may count a pointer as released that Kafka has not taken.
			r.lines = nil
		}
		return err
	}
	jobs.Repeat(ctx, r.Monitor, jobs.Step{Action: "release held events", Interval: interval, Do: step})
}

func (r *Releaser) step(ctx context.Context) error {
	admin := kadm.NewClient(r.Client)
	state, err := held.Read(ctx, admin, r.Kafka.Names)
	if err != nil || state.Committed == state.End {
		return err
	}
	// The next commit passes any records that Kafka has lost.
	if state.Commit().Offset < state.Start {
		if err := r.Monitor.Skipped(ctx, r.Kafka.Held(), 0, state.Start); err != nil {
			return err
		}
		r.lines = nil
	}
	// Another leader may have committed, or the topic may have been made again.
	if r.lines == nil || state.Commit() != r.committed {
		r.lines = newLines(state.Committed, r.Catalog.Tenant)
		r.committed = state.Commit()
	}
	uncounted := kafka.Range{From: r.lines.counted, To: state.End}
	err = r.scan(ctx, uncounted, func(records []*kgo.Record) error {
		r.lines.count(records, state.Progress)
		return nil
	})
	if err != nil {
		return err
	}
	// A producer may know of a pause or a throttle that this process has not heard of yet.
	if err := r.Catalog.Sync(ctx); err != nil {
		return err
	}
	blocked, err := r.blockedTables(ctx, admin)
	if err != nil {
		return err
	}
	r.lines.beginStep(blocked, time.Now())
	if err := r.moveLines(ctx); err != nil {
		return err
	}
	return r.commit(ctx, admin)
}

// blockedTables returns those of the lines' tables that cannot be read, or whose writers have not lately been seen to
// work. The processors would hold a pointer for such a table again.
func (r *Releaser) blockedTables(ctx context.Context, admin *kadm.Client) (blocked []string, err error) {
	for _, table := range r.lines.tables() {
		positions, err := kafka.Positions(ctx, admin, r.Kafka.Stage(kafka.Writer(table)))
		if err != nil {
			return nil, err
		}
		if !r.writers.observe(table, positions, time.Now()) || r.WriterIsDown(table) || !r.canRead(ctx, table) {
			blocked = append(blocked, table)
		}
	}
	return blocked, nil
}

func (r *Releaser) canRead(ctx context.Context, table string) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return r.Probe(ctx, table) == nil
}

// moveLines gives each line that may move a turn. One read serves all the lines that it comes to.
func (r *Releaser) moveLines(ctx context.Context) error {
	for from, found := r.lines.nextTurn(); found; from, found = r.lines.nextTurn() {
		turn := kafka.Range{From: from, To: min(from+turnRecords, r.lines.counted)}
		err := r.scan(ctx, turn, func(records []*kgo.Record) error {
			due, goesOn := r.lines.take(from, records)
			from = records[len(records)-1].Offset + 1
			for i, record := range due {
				due[i] = held.Release(r.Kafka.Names, record)
			}
			if err := kafka.Send(r.Client, due...)(ctx); err != nil || goesOn {
				return err
			}
			return errTurnOver
		})
		if err != nil && !errors.Is(err, errTurnOver) {
			return err
		}
	}
	return nil
}

func (r *Releaser) scan(ctx context.Context, offsets kafka.Range, each func([]*kgo.Record) error) error {
	return r.Kafka.Scan(ctx, r.Kafka.Held(), map[int32]kafka.Range{0: offsets}, each)
}

func (r *Releaser) commit(ctx context.Context, admin *kadm.Client) error {
	commit := r.lines.progress().Commit()
	if commit == r.committed {
		return nil
	}
	offsets := kadm.Offsets{}
	offsets.Add(kadm.Offset{Topic: r.Kafka.Held(), At: commit.Offset, LeaderEpoch: -1, Metadata: commit.Metadata})
	r.committed = commit
	return admin.CommitAllOffsets(ctx, r.Kafka.Release().Group, offsets)
}

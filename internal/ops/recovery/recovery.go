// Package recovery makes pointers again from the bucket, for what Kafka or ClickHouse has lost.
//
// It writes no row. The pointers go through the processor as a replay's do, so deletions and edits outrank them, live
// traffic goes first, and whatever is sent twice only writes the same rows again.
package recovery

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/ops/replay"
	"github.com/tracefold/tracefold/internal/ops/resend"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
)

// Service needs the Kafka, catalog and bucket of a replay.
type Service struct{ replay.Service }

// Progress is how far a recovery has come. Scanned and Total count objects.
type Progress = replay.Progress

func (s Service) planKey() string { return s.Raw.Folder("recovery") + "plan.json" }

// Plan returns the unfinished recovery for the same request and gaps, or else a new one. It changes nothing.
func (s Service) Plan(ctx context.Context, request Request) (plan Plan, resumed bool, err error) {
	plan, err = newPlan(s.Kafka.Names, request, s.Catalog.OpenGaps(), time.Now().UTC())
	if err != nil {
		return plan, false, err
	}
	data, err := s.Raw.Objects.Get(ctx, s.planKey(), 0, -1)
	if err != nil && !errors.Is(err, objstore.ErrNotFound) {
		return plan, false, fmt.Errorf("read the progress of the last recovery: %w", err)
	}
	var earlier Plan
	if json.Unmarshal(data, &earlier) == nil && earlier.ID == plan.ID {
		return earlier, true, nil
	}
	return plan, false, nil
}

// Run carries out a plan. Once the rows are stored and propagated it closes the plan's gaps, if the plan IsComplete.
// It calls report often, on the caller's goroutine. If it is interrupted, a later Plan goes on from the saved progress.
func (s Service) Run(ctx context.Context, plan Plan, report func(Progress)) (Plan, error) {
	telemetry.Audit(ctx, s.Log, "recover", "id", plan.ID, "gaps", len(plan.Gaps), "windows", len(plan.Windows))
	r := &run{Service: s, plan: plan}
	err := r.count(ctx)
	if err != nil {
		return plan, err
	}
	r.sender, err = s.NewSender(ctx, plan.Events, func(p Progress) {
		p.Scanned = r.scanned
		p.Total = r.total
		report(p)
	})
	if err != nil {
		return plan, err
	}
	steps := []func(context.Context) error{
		r.sendIndexed, r.sendUnindexed, r.sendDeadLetters, r.save, r.sender.Finish, r.sendLatecomers,
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return r.plan, err
		}
	}
	if r.plan.IsComplete() {
		if err := s.close(ctx, r.plan.Gaps); err != nil {
			return r.plan, err
		}
	}
	return r.plan, s.Raw.Objects.Delete(ctx, s.planKey())
}

// GiveUp closes every open gap without filling it, and returns the gaps.
func (s Service) GiveUp(ctx context.Context) ([]catalog.Gap, error) {
	open := s.Catalog.OpenGaps()
	for _, gap := range open {
		telemetry.AuditLoss(ctx, s.Log, "accept a loss", "gap", gap.String())
	}
	return open, s.close(ctx, open)
}

// close has the feed follow the tables as they are now, and closes the gaps. It leaves a gap open that has grown since
// it was planned for.
func (s Service) close(ctx context.Context, gaps []catalog.Gap) error {
	if err := resend.Service(s).AfterGaps(ctx, gaps); err != nil {
		return fmt.Errorf("mend the feed: %w", err)
	}
	if err := s.Catalog.Sync(ctx); err != nil {
		return err
	}
	closed := map[string]catalog.Gap{}
	for _, planned := range gaps {
		if gap, known := s.Catalog.Gaps.Get(planned.ID); known && gap.ToOffset == planned.ToOffset {
			gap.ClosedAt = time.Now().UTC()
			closed[gap.ID] = gap
		}
	}
	if len(closed) == 0 {
		return nil
	}
	return s.Catalog.Gaps.PutAll(ctx, closed)
}

// run is a recovery under way.
type run struct {
	Service
	plan   Plan
	sender *replay.Sender
	// total counts the objects that the plan may need. scanned counts those that have been looked at, and unindexed
	// those that are of format 1.
	scanned, total, unindexed int64
	savedAt                   time.Time
}

// save returns once Kafka has all that was added, and the bucket has the plan that says so.
func (r *run) save(ctx context.Context) (err error) {
	r.plan.Events, err = r.sender.Flush(ctx)
	if err != nil {
		return err
	}
	data, err := json.Marshal(r.plan)
	if err == nil {
		err = r.Raw.Objects.Put(ctx, r.planKey(), data)
	}
	if err != nil {
		return fmt.Errorf("save the recovery's progress: %w", err)
	}
	r.savedAt = time.Now()
	return nil
}

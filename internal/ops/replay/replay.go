package replay

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/isotime"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
)

// The catalog keeps every entry, so progress is saved ever more rarely: the wait doubles from the first to the last.
const (
	firstSave = time.Second
	lastSave  = 5 * time.Minute
)

// Request asks for the events of a project, named by id or name, that arrived in a period.
type Request struct {
	Project string `json:"project"`
	Period
	// Restart drops the progress of an unfinished replay of the same request.
	Restart bool `json:"restart"`
	// Rebuild makes rows again that were stored and have gone, also beside Langfuse.
	Rebuild bool `json:"rebuild"`
}

// Plan is a replay that is ready to run.
type Plan struct {
	catalog.Replay
	// Resumed says that it was begun earlier. Its From and To are those of that time.
	Resumed bool `json:"resumed"`
	// ExpiredBefore is set if the period begins before the oldest events that are kept.
	ExpiredBefore time.Time `json:"expiredBefore,omitzero"`
	// LostBefore is set if Kafka has lost pointers that may be of the period, the last of them by that time.
	LostBefore time.Time `json:"lostBefore,omitzero"`
}

// Warning says which part of the period cannot be replayed, or is empty.
func (p Plan) Warning() string {
	if !p.LostBefore.IsZero() {
		return fmt.Sprintf("Kafka has lost pointers from before %s, whose events a replay does not find. "+
			"`tracefold recover --from TIME` reads them from the bucket.", p.LostBefore.Format(time.RFC3339))
	}
	if p.ExpiredBefore.IsZero() {
		return ""
	}
	expired := "That part of the range is"
	if !p.ExpiredBefore.Before(p.To) {
		expired = "The whole range is"
	}
	return fmt.Sprintf("Events that arrived before %s have expired. %s left as it is; "+
		"`tracefold reprice` needs no events.",
		p.ExpiredBefore.Format(time.RFC3339), expired)
}

// Plan returns the unfinished replay of the same request, or else a new one. It changes nothing.
func (s Service) Plan(ctx context.Context, request Request) (Plan, error) {
	now := time.Now().UTC()
	from, to, err := request.resolve(now)
	if err != nil {
		return Plan{}, err
	}
	project, err := s.project(ctx, request.Project)
	if err != nil {
		return Plan{}, err
	}
	id := replayID(project.ID, request.Period)
	earlier, found := s.Catalog.Replays.Get(id)
	if found && earlier.FinishedAt.IsZero() && earlier.Rebuild == request.Rebuild && !request.Restart {
		return s.plan(ctx, earlier, true)
	}
	offsets, err := s.between(ctx, from, to)
	if err != nil {
		return Plan{}, err
	}
	return s.plan(ctx, catalog.Replay{
		ID: id, ProjectID: project.ID, From: from, To: to, Rebuild: request.Rebuild,
		StartedAt: now, Records: countRecords(offsets), Left: offsets,
	}, false)
}

// Resume returns the plan of an unfinished replay in the catalog.
func (s Service) Resume(ctx context.Context, id string) (Plan, error) {
	if err := s.Catalog.Sync(ctx); err != nil {
		return Plan{}, err
	}
	earlier, found := s.Catalog.Replays.Get(id)
	if !found || !earlier.FinishedAt.IsZero() {
		return Plan{}, invalidf("there is no unfinished replay with the id %q", id)
	}
	return s.plan(ctx, earlier, true)
}

func (s Service) plan(ctx context.Context, replay catalog.Replay, resumed bool) (Plan, error) {
	if s.Catalog.Tenant(replay.ProjectID).Paused {
		return Plan{}, invalidf("the project %s is paused, so nothing would be stored: resume it first",
			replay.ProjectID)
	}
	plan := Plan{Replay: replay, Resumed: resumed}
	for _, gap := range s.Catalog.Gaps.All() {
		inLane := gap.Topic == s.Kafka.Pointers() || gap.Topic == s.Kafka.Overflow()
		if inLane && gap.To.After(replay.From) && gap.To.After(plan.LostBefore) {
			plan.LostBefore = gap.To
		}
	}
	horizon, err := s.horizon(ctx)
	project, _ := s.Catalog.Projects.Get(replay.ProjectID)
	if replay.From.Before(horizon) && project.CreatedAt.Before(horizon) {
		plan.ExpiredBefore = horizon
	}
	return plan, err
}

// replayID is the same for requests that differ only in spelling. Times are read against a fixed moment, so that
// "2h" names the same replay an hour later.
func replayID(projectID string, period Period) string {
	var fixed time.Time
	from, _ := isotime.Moment(period.From, fixed)
	to, _ := isotime.Moment(period.To, fixed)
	return fmt.Sprintf("%.6x", sha256.Sum256(fmt.Appendf(nil, "%s %d %d", projectID, from.UnixMilli(), to.UnixMilli())))
}

// Run carries out a plan, and returns once its rows are stored and propagated. It calls report often, on the caller's
// goroutine. However it ends, a later Plan or Resume goes on from the last progress that was saved.
func (s Service) Run(ctx context.Context, plan Plan, report func(Progress)) (catalog.Replay, error) {
	r := &run{state: plan.Replay, saveAfter: firstSave, feed: feed{Service: s, report: report}}
	r.state.Left = maps.Clone(plan.Left)
	r.onWait = r.saveIfDue
	r.Progress = Progress{
		Phase: Sending, Scanned: plan.Records - countRecords(plan.Left), Total: plan.Records, Sent: plan.Events,
	}
	if err := r.save(ctx); err != nil {
		return r.state, err
	}
	telemetry.Audit(ctx, s.Log, "replay",
		"id", plan.ID, "project", plan.ProjectID, "from", plan.From, "to", plan.To, "resumed", plan.Resumed)
	if err := r.execute(ctx); err != nil {
		return r.state, errors.Join(err, r.save(context.WithoutCancel(ctx)))
	}
	r.state.Left = nil
	r.state.FinishedAt = time.Now().UTC()
	if err := r.save(ctx); err != nil {
		return r.state, err
	}
	r.setPhase(Done)
	return r.state, nil
}

// run is a replay under way. Its state counts as done only what Kafka has acknowledged.
type run struct {
	feed
	state     catalog.Replay
	saveAfter time.Duration
	unsaved   bool
}

func (r *run) execute(ctx context.Context) error {
	if err := r.awaitEarlier(ctx); err != nil {
		return err
	}
	for _, topic := range slices.Sorted(maps.Keys(r.state.Left)) {
		if err := r.scan(ctx, topic); err != nil {
			return err
		}
	}
	r.Scanned = r.Total
	if err := r.finish(ctx); err != nil {
		return err
	}
	if r.Catalog.Tenant(r.state.ProjectID).Paused {
		return errors.New("the project was paused meanwhile: the last of its events are stored once it is resumed")
	}
	return nil
}

func (r *run) scan(ctx context.Context, topic string) error {
	left := maps.Clone(r.state.Left[topic])
	prefix := kafka.RecordKey(r.state.ProjectID, "")
	checkpoint := func() error {
		for r.Catalog.Tenant(r.state.ProjectID).Paused {
			r.Phase = Paused
			if err := r.pause(ctx); err != nil {
				return err
			}
		}
		r.Phase = Sending
		if err := r.flush(ctx); err != nil {
			return err
		}
		r.state.Left[topic] = maps.Clone(left)
		r.state.Events = r.Sent
		r.unsaved = true
		return r.saveIfDue(ctx)
	}
	err := r.Kafka.Scan(ctx, topic, r.state.Left[topic], func(records []*kgo.Record) error {
		for _, record := range records {
			rest := left[record.Partition]
			r.Scanned += record.Offset + 1 - rest.From
			left[record.Partition] = kafka.Range{From: record.Offset + 1, To: rest.To}
			if !bytes.HasPrefix(record.Key, prefix) {
				continue
			}
			p, err := pointerIn(record)
			if err != nil {
				return err
			}
			if !isWanted(r.state, p) {
				continue
			}
			p.Rebuild = r.state.Rebuild
			p.Evaluated = r.state.Rebuild
			if full := r.add(p, p.Events); full {
				if err := checkpoint(); err != nil {
					return err
				}
			}
		}
		r.report(r.Progress)
		if time.Since(r.state.UpdatedAt) >= r.saveAfter {
			return checkpoint()
		}
		return nil
	})
	if err != nil {
		return err
	}
	return checkpoint()
}

// isWanted leaves out a forced pointer, which is a copy of a pointer that the scan meets as well.
func isWanted(replay catalog.Replay, p avro.Pointer) bool {
	arrival := p.Arrival.Std()
	return p.ProjectID == replay.ProjectID && !p.Force && !arrival.Before(replay.From) && arrival.Before(replay.To)
}

func (r *run) saveIfDue(ctx context.Context) error {
	if !r.unsaved || time.Since(r.state.UpdatedAt) < r.saveAfter {
		return nil
	}
	r.saveAfter = min(2*r.saveAfter, lastSave)
	r.unsaved = false
	return r.save(ctx)
}

func (r *run) save(ctx context.Context) error {
	r.state.UpdatedAt = time.Now().UTC()
	if err := r.Catalog.Replays.Put(ctx, r.state.ID, r.state); err != nil {
		return fmt.Errorf("save the replay's progress: %w", err)
	}
	return nil
}

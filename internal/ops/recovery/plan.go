package recovery

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/isotime"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

// margin covers the time that a request takes, the difference between clocks, and the time between the copies that
// a backup makes of two tables.
const margin = 10 * time.Minute

// Request is what an operator asks for. The zero Request fills every open gap.
type Request struct {
	// From and To, if set, take the place of the gaps' own times. They are written as isotime.Moment takes them.
	From, To string
	// Rebuild makes rows again that were stored and have gone, also beside Langfuse.
	Rebuild bool
}

// Window is a period in which the events to send again arrived. A zero From is the oldest that the bucket has.
type Window struct {
	From    time.Time `json:"from,omitzero"`
	To      time.Time `json:"to"`
	Rebuild bool      `json:"rebuild"`
}

// Plan is a recovery and how far it has come. It is kept in the bucket until the recovery is finished.
type Plan struct {
	// ID is the same for the same request on the same gaps.
	ID string `json:"id"`
	// Gaps are those that the recovery fills.
	Gaps    []catalog.Gap `json:"gaps"`
	Windows []Window      `json:"windows"`
	// RestoredAt is a time by which ClickHouse had been restored from a backup, if an open gap says so.
	RestoredAt time.Time `json:"restoredAt,omitzero"`
	// After is the key of the last object whose pointers Kafka has.
	After string `json:"after,omitempty"`
	// Objects and Events count what has been sent.
	Objects int64 `json:"objects"`
	Events  int64 `json:"events"`
	// Unreadable counts the objects whose index is damaged.
	Unreadable int64 `json:"unreadable"`
	// Unindexed counts the objects of format 1 for which Kafka has no pointer left, so that they could not be sent.
	Unindexed int64 `json:"unindexed"`
	// DeadLetters counts the copies of lost dead letters that were sent.
	DeadLetters int64 `json:"deadLetters"`
}

// IsComplete reports whether every object could be sent. If not, events may still be missing.
func (p *Plan) IsComplete() bool { return p.Unreadable == 0 && p.Unindexed == 0 }

// newPlan works out what a request has to send, given the open gaps.
func newPlan(names kafka.Names, request Request, open []catalog.Gap, now time.Time) (Plan, error) {
	from, to, err := request.times(now)
	if err != nil {
		return Plan{}, err
	}
	plan := Plan{ID: planID(request, open), Gaps: []catalog.Gap{}, Windows: []Window{}}
	for _, gap := range open {
		if gap.Cause == catalog.GapRestored && gap.To.After(plan.RestoredAt) {
			plan.RestoredAt = gap.To
		}
		startsInside := request.From == "" || !gap.From.Before(from)
		endsInside := request.To == "" || !gap.To.After(to)
		if startsInside && endsInside {
			plan.Gaps = append(plan.Gaps, gap)
		}
		// Dead letters have copies of their own, no evaluation is asked for twice, and the feed reads the tables.
		needsNoEvents := []string{names.DeadLetters(), names.Evaluations(), names.FeedNotices()}
		if slices.Contains(needsNoEvents, gap.Topic) || request.From != "" {
			continue
		}
		window := Window{To: cmp.Or(to, gap.To.Add(margin))}
		window.Rebuild = request.Rebuild || gap.Cause == catalog.GapRestored
		if !gap.From.IsZero() {
			window.From = gap.From.Add(-margin)
		}
		plan.Windows = append(plan.Windows, window)
	}
	if request.From != "" {
		rebuild := request.Rebuild || !plan.RestoredAt.IsZero()
		plan.Windows = []Window{{From: from, To: cmp.Or(to, now), Rebuild: rebuild}}
	}
	if len(open) == 0 && request.From == "" && request != (Request{}) {
		return plan, errors.New("there is no gap to take the time from: say with --from since when to recover")
	}
	plan.Windows = joined(plan.Windows)
	return plan, nil
}

// times returns the zero time for one that is not given.
func (r Request) times(now time.Time) (from, to time.Time, err error) {
	if r.From != "" {
		from, err = isotime.Moment(r.From, now)
		if err != nil {
			return from, to, fmt.Errorf("--from: %w", err)
		}
	}
	if r.To != "" {
		to, err = isotime.Moment(r.To, now)
		if err != nil {
			return from, to, fmt.Errorf("--to: %w", err)
		}
	}
	if !from.Before(cmp.Or(to, now)) {
		return from, to, errors.New("--from must be in the past, and before --to")
	}
	return from, to, nil
}

// planID reads the times against a fixed moment, so that "2h" names the same recovery an hour later.
func planID(request Request, open []catalog.Gap) string {
	var fixed time.Time
	from, _ := isotime.Moment(request.From, fixed)
	to, _ := isotime.Moment(request.To, fixed)
	text, _ := json.Marshal([]any{from.UnixMilli(), to.UnixMilli(), request.Rebuild, open})
	return fmt.Sprintf("%.8x", sha256.Sum256(text))
}

// joined returns the windows in order, with those of one kind that overlap made into one.
func joined(windows []Window) []Window {
	slices.SortFunc(windows, func(a, b Window) int { return a.From.Compare(b.From) })
	result := []Window{}
	for _, w := range windows {
		at := slices.IndexFunc(result, func(r Window) bool { return r.Rebuild == w.Rebuild && !r.To.Before(w.From) })
		if at < 0 {
			result = append(result, w)
		} else if w.To.After(result[at].To) {
			result[at].To = w.To
		}
	}
	return result
}

// mark reports whether a window holds the moment at which a pointer entered the pipeline. If so, it readies the pointer
// to be sent again.
func (p *Plan) mark(pointer *avro.Pointer, at time.Time) (covered bool) {
	rebuild := false
	for _, w := range p.Windows {
		if !at.Before(w.From) && at.Before(w.To) {
			covered = true
			rebuild = rebuild || w.Rebuild
		}
	}
	pointer.Rebuild = rebuild
	pointer.Evaluated = rebuild
	if rebuild && !p.RestoredAt.IsZero() {
		pointer.RestoredAt = row.TimeOf(p.RestoredAt)
	}
	return covered
}

// touches reports whether an object that was made between two times may hold events that a window covers.
func (p *Plan) touches(from, to time.Time) bool {
	return slices.ContainsFunc(p.Windows, func(w Window) bool {
		return !to.Add(margin).Before(w.From) && from.Add(-margin).Before(w.To)
	})
}

// bounds returns the start of the first window and the end of the last.
func (p *Plan) bounds() (from, to time.Time) {
	last := slices.MaxFunc(p.Windows, func(a, b Window) int { return a.To.Compare(b.To) })
	return p.Windows[0].From, last.To
}

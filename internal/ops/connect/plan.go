package connect

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/client/kafka"
)

// Target says where offsets go. Exactly one of its first five fields is set.
type Target struct {
	Earliest bool `json:"earliest,omitempty"`
	// Datetime is the first record that was produced then or later.
	Datetime *time.Time `json:"datetime,omitempty"`
	// Offset and Shift, which is negative for going back, apply to each partition and stop at its ends.
	Offset *int64 `json:"offset,omitempty"`
	Shift  *int64 `json:"shift,omitempty"`
	// Exact names partitions one by one. An offset before a partition's start means its start.
	Exact map[Partition]int64 `json:"-"`

	// Topic and Partitions, if set, leave all others as they are.
	Topic      string  `json:"topic,omitempty"`
	Partitions []int32 `json:"partitions,omitempty"`
}

// Plan is what moving to a target does.
type Plan struct {
	Connector string `json:"connector"`
	Moves     []Move `json:"moves"`
	// Repeated counts the records that are handled again, and Skipped those that are never handled.
	Repeated int64 `json:"repeated"`
	Skipped  int64 `json:"skipped"`
	// Warnings are sentences for the operator.
	Warnings []string `json:"warnings"`
}

// Move is what a plan does to one partition.
type Move struct {
	Partition
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// Plan changes nothing.
func (s *Service) Plan(ctx context.Context, name string, to Target) (Plan, error) {
	offsets, err := s.Offsets(ctx, name)
	if err == nil {
		err = to.check(name, offsets)
	}
	if err != nil {
		return Plan{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	dated := map[string]map[int32]int64{}
	for _, at := range offsets {
		if to.Datetime == nil || dated[at.Topic] != nil {
			continue
		}
		// Kafka gives negative times other meanings.
		millis := max(to.Datetime.UnixMilli(), 0)
		dated[at.Topic], err = kafka.Offsets(s.admin.ListOffsetsAfterMilli(ctx, millis, at.Topic))
		if err != nil {
			return Plan{}, err
		}
	}
	return to.plan(name, offsets, dated), nil
}

// Single reports whether the target names exactly one position.
func (t Target) Single() bool {
	given := []bool{t.Earliest, t.Datetime != nil, t.Offset != nil, t.Shift != nil, len(t.Exact) > 0}
	return len(slices.DeleteFunc(given, func(set bool) bool { return !set })) == 1
}

func (t Target) check(name string, offsets []Offset) error {
	if !t.Single() {
		return refuse(http.StatusBadRequest, "Name exactly one target: "+
			"the earliest offset, a time, an offset or a shift.")
	}
	if t.Offset != nil && *t.Offset < 0 {
		return refuse(http.StatusBadRequest, "An offset cannot be negative.")
	}
	if t.Topic != "" && !slices.ContainsFunc(offsets, func(at Offset) bool { return at.Topic == t.Topic }) {
		return refuse(http.StatusBadRequest, "%s does not read the topic %q.", name, t.Topic)
	}
	for _, partition := range t.Partitions {
		if !slices.ContainsFunc(offsets, func(at Offset) bool { return at.Partition.Partition == partition }) {
			return refuse(http.StatusBadRequest, "%s has no partition %d.", name, partition)
		}
	}
	for partition, offset := range t.Exact {
		i := slices.IndexFunc(offsets, func(at Offset) bool { return at.Partition == partition })
		if i < 0 {
			return refuse(http.StatusBadRequest, "%s does not read partition %d of the topic %q.",
				name, partition.Partition, partition.Topic)
		}
		if offset < 0 || offset > offsets[i].End {
			return refuse(http.StatusBadRequest, "The offset %d is outside partition %d of %s, which ends at %d.",
				offset, partition.Partition, partition.Topic, offsets[i].End)
		}
	}
	return nil
}

// plan takes, by topic and partition, the offsets that the target's time stands for.
func (t Target) plan(name string, offsets []Offset, dated map[string]map[int32]int64) Plan {
	plan := Plan{Connector: name, Moves: []Move{}}
	var expired bool
	for _, at := range offsets {
		if !t.covers(at.Partition) {
			continue
		}
		wanted := t.Exact[at.Partition]
		switch {
		case t.Datetime != nil:
			wanted = dated[at.Topic][at.Partition.Partition]
		case t.Offset != nil:
			wanted = *t.Offset
		case t.Shift != nil:
			wanted = at.Offset + min(*t.Shift, at.End-at.Offset)
		}
		move := Move{at.Partition, at.Offset, min(max(wanted, at.Start), at.End)}
		expired = expired || (at.Start > 0 && (wanted < at.Start || (t.Datetime != nil && wanted == at.Start)))
		plan.Moves = append(plan.Moves, move)
		plan.Repeated += max(move.From-move.To, 0)
		plan.Skipped += max(move.To-move.From, 0)
	}
	plan.Warnings = plan.warnings(expired)
	return plan
}

func (t Target) covers(p Partition) bool {
	_, named := t.Exact[p]
	return (len(t.Exact) == 0 || named) &&
		(t.Topic == "" || t.Topic == p.Topic) &&
		(len(t.Partitions) == 0 || slices.Contains(t.Partitions, p.Partition))
}

// warnings is told whether the target lies before the oldest record that Kafka has.
func (p Plan) warnings(expired bool) []string {
	warnings := []string{}
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	isEvaluators := p.Connector == kafka.Evaluators
	if isEvaluators && p.Repeated > 0 {
		warn("No evaluation that was queued before is queued again.")
	}
	switch {
	case p.Skipped == 0:
	case isEvaluators:
		warn("This skips %d records. Their traces and spans will never be evaluated.", p.Skipped)
	case p.Connector == kafka.Feed:
		warn("This skips %d notices. The feed will lack their rows and tombstones until `tracefold feed resend`.",
			p.Skipped)
	default:
		warn("This skips %d records that %s has not handled. What they hold will be missing from the tables.",
			p.Skipped, p.Connector)
	}
	if isWriter(p.Connector) && p.Skipped == 0 {
		warn("A writer's records are deleted seconds after it has committed them, so little is left to repeat. " +
			"To rebuild a table, rewind the processor, or use `tracefold replay` for one project.")
	} else if expired {
		warn("Older records have expired. The rewind begins at the oldest that Kafka still has.")
	}
	return warnings
}

func (p Plan) permit(skip bool) error {
	if p.Skipped > 0 && !skip {
		return refuse(http.StatusBadRequest, "%s Nothing was changed. "+
			"To give them up, ask for that with --skip-events.",
			strings.Join(p.Warnings, " "))
	}
	return nil
}

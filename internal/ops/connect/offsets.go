package connect

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
)

// emptyTimeout covers a task that drains, and one that has died and whose session must run out.
const emptyTimeout = 25 * time.Second

// Partition is one partition of a connector's topics.
type Partition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
}

// Offset is how far a connector has come in a partition: Start <= Offset <= End.
type Offset struct {
	Partition
	// Start is the first record that Kafka still has, Offset the next to handle, and End the next to arrive.
	Start  int64 `json:"start"`
	Offset int64 `json:"offset"`
	End    int64 `json:"end"`
	// Lag counts the records that are not finished. While spans wait for their root, it is less than End - Offset.
	Lag int64 `json:"lag"`
}

// Offsets returns a connector's offset in every partition, the main lane first.
func (s *Service) Offsets(ctx context.Context, name string) (offsets []Offset, err error) {
	connector, err := s.find(name)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	for _, lane := range connector.Lanes() {
		positions, err := kafka.Positions(ctx, s.admin, lane)
		if err != nil {
			return nil, err
		}
		for _, partition := range slices.Sorted(maps.Keys(positions)) {
			at := positions[partition]
			offsets = append(offsets, Offset{
				Partition: Partition{lane.Topic, partition},
				Start:     at.Start, Offset: at.Committed, End: at.End, Lag: at.Unfinished(),
			})
		}
	}
	return offsets, nil
}

// Alter moves the offsets of a connector that is STOPPED, and returns what it did.
// Unless skip is set, it refuses to move past records that have not been handled.
func (s *Service) Alter(ctx context.Context, name string, to Target, skip bool) (Plan, error) {
	connector, err := s.current(ctx, name)
	if err != nil {
		return Plan{}, err
	}
	if state := s.state(name); state != stage.Stopped {
		return Plan{}, refuse(http.StatusBadRequest, "%s is %s. It must be STOPPED before its offsets can be altered.",
			name, state)
	}
	if err := s.awaitEmpty(ctx, connector); err != nil {
		return Plan{}, err
	}
	// Only now do the offsets stand still.
	plan, err := s.Plan(ctx, name, to)
	if err == nil {
		err = plan.permit(skip)
	}
	if err == nil {
		err = s.commit(ctx, connector, plan)
	}
	return plan, err
}

// Reset stops a connector, alters its offsets, and puts it back in the state that it had, also if ctx ends or
// the rest fails.
func (s *Service) Reset(ctx context.Context, name string, to Target, skip bool) (plan Plan, err error) {
	if _, err := s.current(ctx, name); err != nil {
		return plan, err
	}
	// What would be refused anyway must not interrupt the connector.
	plan, err = s.Plan(ctx, name, to)
	if err == nil {
		err = plan.permit(skip)
	}
	if err != nil {
		return plan, err
	}
	if before := s.state(name); before != stage.Stopped {
		// A stop that was cut short could arrive after the write that undoes it.
		whole := context.WithoutCancel(ctx)
		defer func() { err = errors.Join(err, s.restore(whole, name, before)) }()
		if err := s.Stop(whole, name); err != nil {
			return plan, err
		}
	}
	return s.Alter(ctx, name, to, skip)
}

// restore leaves a connector alone that another operator has resumed or paused meanwhile.
func (s *Service) restore(ctx context.Context, name string, state stage.State) error {
	_, err := s.current(ctx, name)
	if err == nil && s.state(name) == stage.Stopped {
		err = s.setState(ctx, name, state)
	}
	if err != nil {
		return fmt.Errorf("%s may have been left STOPPED, and was %s: %w", name, state, err)
	}
	return nil
}

func (s *Service) awaitEmpty(ctx context.Context, connector kafka.Stage) error {
	ctx, cancel := context.WithTimeout(ctx, emptyTimeout+kafkaTimeout)
	defer cancel()
	for began := time.Now(); ; {
		groups, err := s.admin.DescribeGroups(ctx, connector.Group)
		group := groups[connector.Group]
		err = errors.Join(err, group.Err)
		if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
			return fmt.Errorf("describe the group %s: %w", connector.Group, err)
		}
		if len(group.Members) == 0 {
			return nil
		}
		if time.Since(began) > emptyTimeout || s.state(connector.Name) != stage.Stopped {
			return stillRuns(connector)
		}
		if !pace.Sleep(ctx, 100*time.Millisecond) {
			return fmt.Errorf("wait for the tasks of %s to stop: %w", connector.Name, ctx.Err())
		}
	}
}

func stillRuns(connector kafka.Stage) error {
	return refuse(http.StatusConflict, "The group %s still has members, so its offsets were left as they are. "+
		"Try again.", connector.Group)
}

// commit leaves no metadata for the processor, by which it sees a rewind. A writer keeps its own, which is its fence.
// Once begun it is not cut short, so that the log tells what happened.
func (s *Service) commit(ctx context.Context, connector kafka.Stage, plan Plan) (err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), kafkaTimeout)
	defer cancel()
	var fences map[int32]kafka.Commit
	if isWriter(connector.Name) {
		fences, err = kafka.Commits(ctx, s.admin, connector)
		if err != nil {
			return err
		}
	}
	offsets := kadm.Offsets{}
	moved := []string{}
	for _, move := range plan.Moves {
		if at := move.Partition; move.To != move.From {
			offsets.Add(kadm.Offset{
				Topic: at.Topic, Partition: at.Partition, At: move.To, LeaderEpoch: -1,
				Metadata: fences[at.Partition].Metadata,
			})
			moved = append(moved, fmt.Sprintf("%s/%d:%d->%d", at.Topic, at.Partition, move.From, move.To))
		}
	}
	if len(offsets) > 0 {
		err = s.admin.CommitAllOffsets(ctx, connector.Group, offsets)
	}
	if errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.IllegalGeneration) ||
		errors.Is(err, kerr.RebalanceInProgress) {
		return stillRuns(connector)
	} else if err != nil {
		return fmt.Errorf("commit the offsets of %s: %w", connector.Group, err)
	}
	details := []any{"connector", connector.Name, "repeated", plan.Repeated, "skipped", plan.Skipped, "moves", moved}
	if plan.Skipped > 0 {
		telemetry.AuditLoss(ctx, s.tracker.Log, "skip unprocessed records", details...)
	} else {
		telemetry.Audit(ctx, s.tracker.Log, "alter offsets", details...)
	}
	return nil
}

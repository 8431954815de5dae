package jobs

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
)

// ElectionStage is the name under which a process reports its part in the election.
const ElectionStage = "deletion"

// Election chooses the leader. The candidates join one consumer group on the deletions topic, and the member that
// Kafka gives the topic's only partition leads. So the jobs go on while an operator has any stage stopped.
type Election struct {
	Kafka   *kafka.Cluster
	Monitor *stage.Monitor
	// IsCandidate reports whether this process should be in the group now. It is called often.
	IsCandidate func() bool
	// Handler gets the topic's records, which are requests to delete that an older version has left there.
	Handler stage.Handler
}

// Run takes part in the election until ctx ends.
func (e *Election) Run(ctx context.Context) {
	operatorControl := e.Monitor.Control
	e.Monitor.Control = func() stage.Control {
		control := operatorControl()
		if !e.IsCandidate() {
			control.State = stage.Stopped
		}
		return control
	}
	stage.Loop{
		Cluster: e.Kafka,
		Stage:   e.Kafka.Deletion(),
		Monitor: e.Monitor,
		Tuning:  stage.Tuning{Bytes: 1 << 20, Items: 1000, Interval: leadInterval},
		Weigh:   func(record *kgo.Record) stage.Weight { return stage.Weight{Bytes: len(record.Value), Items: 1} },
		Batching: func(tuning stage.Tuning) stage.Batching {
			return stage.Batching{Full: tuning.Full(), MinLinger: tuning.Interval, InFlight: tuning.Bytes}
		},
		NewHandler: func(context.Context, *kgo.Client) (stage.Handler, error) { return e.Handler, nil },
	}.Run(ctx)
}

// Leads reports whether this process has won the election.
func (e *Election) Leads() bool { return OwnsFirstPartition(e.Monitor) }

// OwnsFirstPartition is true in one member of a stage's group at a time.
func OwnsFirstPartition(monitor *stage.Monitor) bool {
	return slices.Contains(monitor.Status().Partitions, 0)
}

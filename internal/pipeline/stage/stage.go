// Package stage is the consumer loop that the processor, the writers and propagation share:
// gather a batch, hand it over, wait until its output is durable, and only then commit.
//
// Consume is that protocol, over any Source. Loop runs it for a member of a Kafka group, under the operator's control.
package stage

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/client/kafka"
)

// controlInterval is how often the stage looks at what the operator wants.
const controlInterval = 100 * time.Millisecond

// ErrStartOver is a handler's request to start the stage over, when nothing has failed.
var ErrStartOver = errors.New("the stage must start over")

// PartitionBatch is consecutive records of one partition.
type PartitionBatch struct {
	*Claim
	Records []*kgo.Record
	// Next is the offset that will be committed, and Commit the metadata with it, which the handler may set.
	Next   int64
	Commit string

	// first is the offset of the first record, and afterHole that of the last one whose predecessor is missing, or 0.
	first, afterHole int64
}

// Handler takes batches one at a time, each from one lane and in that lane's order. It returns as soon as it can
// take the next one. It retries outages itself. After an error it is not called again, and the stage starts over
// from its commits.
type Handler func(ctx context.Context, batch []*PartitionBatch) (Pending, error)

// Pending is the rest of the work on a batch. Either function may be nil.
type Pending struct {
	// Wait returns once the output is durable. A lane's batches are awaited and committed in order.
	Wait func(ctx context.Context) error
	// Lost is called after Wait for each partition whose claim ended before it could be committed.
	Lost func(ctx context.Context, partition *PartitionBatch) error
}

// Loop runs one member of a stage's group.
type Loop struct {
	Cluster *kafka.Cluster
	Stage   kafka.Stage
	Monitor *Monitor
	// Tuning holds unless the operator overrides it. Batching says what a tuning means for this stage.
	Tuning   Tuning
	Batching func(Tuning) Batching
	Weigh    func(*kgo.Record) Weight
	// NewHandler is called whenever the stage starts, so that no state outlives a failure.
	// Its context ends when that run is over.
	NewHandler func(ctx context.Context, client *kgo.Client) (Handler, error)
}

// Run consumes until ctx ends, then finishes and commits the batches that it has handed over.
// While the operator has the stage stopped, the process is no member of the group.
func (l Loop) Run(ctx context.Context) {
	backoff := firstBackoff
	for ctx.Err() == nil {
		control := l.control()
		if control.State == Stopped {
			pace.Sleep(ctx, controlInterval)
			continue
		}
		recordsBefore := l.Monitor.Status().Records
		err := l.runOnce(ctx, control)
		if err == nil {
			l.Monitor.setCrashed(false)
		}
		if err == nil || l.Monitor.Status().Records > recordsBefore {
			backoff = firstBackoff
		}
		if err != nil && ctx.Err() == nil {
			l.Monitor.Failed("consume", err)
			l.Monitor.setCrashed(true)
			pace.Sleep(ctx, backoff)
			backoff = min(2*backoff, lastBackoff)
		}
	}
}

// control returns what the operator wants now, with the tuning filled in.
func (l Loop) control() Control {
	control := l.Monitor.Control()
	control.Tuning = control.Tuning.withDefaults(l.Tuning)
	l.Monitor.updateStatus(func(s *Status) {
		s.State = control.State
		s.Tuning = control.Tuning
	})
	return control
}

// runOnce joins the group, consumes until the run must end, and leaves.
func (l Loop) runOnce(ctx context.Context, control Control) error {
	m, err := join(l, control)
	if err != nil {
		return err
	}
	defer m.leave()

	var background sync.WaitGroup
	defer background.Wait()
	ctx, endRun := context.WithCancel(ctx)
	defer endRun()
	background.Go(func() { m.poll(ctx) })
	background.Go(func() {
		m.followControl(ctx, control)
		endRun()
	})
	newHandler := func(ctx context.Context) (Handler, error) { return l.NewHandler(ctx, m.client) }
	return Consume(ctx, l.Stage, m, l.Monitor, newHandler)
}

// followControl applies what the operator wants. It returns when ctx ends, or the operator stops or restarts the stage.
func (m *member) followControl(ctx context.Context, applied Control) {
	for pace.Sleep(ctx, controlInterval) {
		control := m.control()
		if control.State == Stopped || control.Restarts != applied.Restarts {
			return
		}
		if control != applied {
			applied = control
			m.update(func() { m.apply(control) })
		}
	}
}

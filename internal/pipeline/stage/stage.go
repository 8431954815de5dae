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

// PartitionBatch is consecutive records of one partition. It may have none, if earlier records are waiting.
type PartitionBatch struct {
	*Claim
	Records []*kgo.Record
	// Next is the offset that follows the records.
	Next int64
	// Leaving says that the claim is about to end, so the handler must let none of its records wait any longer.
	Leaving bool

	// The handler may set Metadata and Waiting until Pending.Wait returns.

	// Metadata is committed with the offset.
	Metadata string
	// Waiting describes the claim's records before Next that are not durable yet, because the handler lets them wait.
	// The commit stops at the first of them, and the claim is in another batch at Waiting.Until or sooner.
	Waiting kafka.Waiting

	// first is the offset of the first record, and afterHole that of the last one whose predecessor is missing, or 0.
	first, afterHole int64
}

// Commit returns what is to be committed for the records.
func (p *PartitionBatch) Commit() kafka.Commit { return p.Waiting.Commit(p.Next, p.Metadata) }

// Handler takes each lane's batches one at a time and in order, and those of different lanes at the same time. It
// returns as soon as it can take the lane's next batch. It retries outages itself. After an error or a panic, the stage
// starts over from its commits with another handler.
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
	running, endRun := context.WithCancel(context.WithoutCancel(ctx))
	defer endRun()
	following, stopFollowing := context.WithCancel(ctx)
	defer stopFollowing()
	background.Go(func() { m.poll(running) })
	background.Go(func() {
		m.followControl(following, control)
		m.endWaits(running)
		endRun()
	})
	newHandler := func(ctx context.Context) (Handler, error) { return l.NewHandler(ctx, m.client) }
	return Consume(running, l.Stage, m, l.Monitor, newHandler)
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

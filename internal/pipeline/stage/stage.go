// Package stage is the consumer loop that the processor, the writers and propagation share:
// gather a batch, hand it over, wait until its output is durable, and only then commit.
package stage

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/errgroup"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
)

const (
	// drainTimeout is how long work in hand may take to finish once the stage is told to stop or loses a partition.
	// Whatever is cut off is delivered again.
	drainTimeout = 8 * time.Second
	// controlInterval is how often the stage looks at what the operator wants.
	controlInterval = 100 * time.Millisecond
)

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
// take the next one. It retries outages itself; an error makes the stage start over from its commits.
type Handler func(ctx context.Context, batch []*PartitionBatch) (Pending, error)

// Pending is the rest of the work on a batch. Either function may be nil.
type Pending struct {
	// Wait returns once the output is durable. A lane's batches are awaited and committed in order.
	Wait func(ctx context.Context) error
	// Lost is called after Wait for a part whose claim ended before it could be committed.
	Lost func(ctx context.Context, part *PartitionBatch) error
}

// Loop runs one member of a stage's group.
type Loop struct {
	Cluster *kafka.Cluster
	Stage   kafka.Stage
	Monitor *Monitor
	// Tuning is what holds unless the operator overrides it, and Batching says what it means for this stage.
	Tuning   Tuning
	Batching func(Tuning) Batching
	Weigh    func(*kgo.Record) Weight
	// NewHandler is called whenever the stage starts, so that no state outlives a failure.
	// Its context ends when that run is over.
	NewHandler func(ctx context.Context, client *kgo.Client) (Handler, error)
}

// Run consumes until ctx ends, then finishes and commits what it has in hand.
// While the operator has the stage stopped, it is no member of the group.
func (l Loop) Run(ctx context.Context) {
	for backoff := firstBackoff; ctx.Err() == nil; {
		control := l.control()
		if control.State == Stopped {
			pace.Sleep(ctx, controlInterval)
			continue
		}
		committed := l.Monitor.Status().Records
		err := l.runOnce(ctx, control)
		if err == nil {
			l.Monitor.crashed(false)
		}
		if err == nil || l.Monitor.Status().Records > committed {
			backoff = firstBackoff
		}
		if err != nil && ctx.Err() == nil {
			l.Monitor.Failed("consume", err)
			l.Monitor.crashed(true)
			pace.Sleep(ctx, backoff)
			backoff = min(2*backoff, lastBackoff)
		}
	}
}

// control returns what the operator wants now, with the tuning filled in.
func (l Loop) control() Control {
	control := l.Monitor.Control()
	control.Tuning = control.Tuning.over(l.Tuning)
	l.Monitor.report(func(s *Status) { s.State, s.Tuning = control.State, control.Tuning })
	return control
}

type inFlight struct {
	batch  []*PartitionBatch
	weight int
	since  time.Time
	// span lasts from the handing over to the commit.
	span trace.Span
	Pending
}

func (l Loop) runOnce(ctx context.Context, began Control) error {
	stop, stopNow := context.WithCancel(ctx)
	defer stopNow()
	work, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	defer context.AfterFunc(stop, func() { time.AfterFunc(drainTimeout, abort) })()

	m, err := join(l, began)
	if err != nil {
		return err
	}
	defer m.leave()
	go m.obey(stop, stopNow, began)
	group, work := errgroup.WithContext(work)
	handle, err := l.NewHandler(work, m.client)
	if err != nil {
		return err
	}
	intake, endIntake := context.WithCancel(work)
	defer endIntake()
	defer context.AfterFunc(stop, endIntake)()

	var handling sync.Mutex
	group.Go(func() error { return m.poll(intake) })
	for _, lane := range m.lanes {
		queue := make(chan inFlight, 256)
		group.Go(func() error {
			defer close(queue)
			for item, ok := m.next(intake, lane); ok; item, ok = m.next(intake, lane) {
				if err := m.load(work, lane, item.batch); err != nil {
					return err
				}
				if err := m.reportHoles(work, item.batch); err != nil {
					return err
				}
				var traced context.Context
				traced, item.span = telemetry.Start(work, l.Stage.Name, attribute.String("tracefold.topic", lane.Topic), attribute.Int("tracefold.bytes", item.weight))
				handling.Lock()
				pending, err := handle(traced, item.batch)
				handling.Unlock()
				if errors.Is(err, ErrStartOver) {
					stopNow()
					return nil
				} else if err != nil {
					telemetry.Fail(traced, "handle", err)
					item.span.End()
					return err
				}
				item.Pending = pending
				select {
				case queue <- item:
				case <-work.Done():
					return work.Err()
				}
			}
			return nil
		})
		group.Go(func() error {
			for item := range queue {
				err := m.finish(trace.ContextWithSpan(work, item.span), lane, item)
				if item.span.End(); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := group.Wait(); stop.Err() == nil || !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// obey passes on what the operator wants, until the run ends or must end.
func (m *member) obey(ctx context.Context, endRun func(), began Control) {
	for last := began; pace.Sleep(ctx, controlInterval); {
		control := m.control()
		if control.State == Stopped || control.Restarts != began.Restarts {
			endRun()
		} else if control != last {
			last = control
			m.update(func() { m.paused, m.batching = control.State == Paused, m.Batching(control.Tuning) })
		}
	}
}

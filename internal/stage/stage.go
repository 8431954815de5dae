// Package stage is the consumer loop that the processor, the writers and propagation share:
// gather a batch, hand it over, wait until its output is durable, and only then commit.
package stage

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/tracefold/tracefold/internal/kafka"
)

// drainTimeout is how long work in hand may take to finish once the stage is told to stop or loses a partition.
// Whatever is cut off is delivered again.
const drainTimeout = 8 * time.Second

// Claim is one period of owning one partition. The same partition, assigned again, is another Claim.
type Claim struct {
	Partition int32
	// Metadata is what the last commit carried when the period began.
	Metadata string
	// Backlog is where the partition ended when the period began. An earlier owner may have handled records before it.
	Backlog int64

	// ended is closed when the period is over.
	ended chan struct{}
	// loaded is set, by the loop, once Metadata and Backlog are.
	loaded bool
	// The member's mutex guards the rest.
	queue    []queued
	inHand   int
	revoking bool
}

// Ended reports whether the partition has been given up or lost. Nothing of it can be committed any more.
func (c *Claim) Ended() bool {
	select {
	case <-c.ended:
		return true
	default:
		return false
	}
}

// Part is consecutive records of one partition.
type Part struct {
	*Claim
	Records []*kgo.Record
	// Commit is the metadata to commit with the part. The handler may set it.
	Commit string
	next   int64
}

// Handler takes batches in order, one at a time. It returns as soon as it can take the next one.
// It retries outages itself; an error makes the stage start over from its commits.
type Handler func(ctx context.Context, batch []*Part) (Pending, error)

// Pending is the rest of the work on a batch. Either function may be nil.
type Pending struct {
	// Wait returns once the output is durable. Batches are awaited and committed in order.
	Wait func(ctx context.Context) error
	// Lost is called after Wait for a part whose claim ended before it could be committed.
	Lost func(ctx context.Context, part *Part) error
}

// Weight is what records stand for.
type Weight struct{ Bytes, Items int }

func (w Weight) plus(other Weight, times int) Weight {
	return Weight{w.Bytes + times*other.Bytes, w.Items + times*other.Items}
}

func (w Weight) reaches(limit Weight) bool { return w.Bytes >= limit.Bytes || w.Items >= limit.Items }

// Batching says when a batch is handed over: at once when it is full, else as soon as the waits allow.
type Batching struct {
	// Full is reached with either its bytes or its items.
	Full  Weight
	Weigh func(*kgo.Record) Weight
	// Linger is how long the first record waits for others.
	Linger time.Duration
	// Pace is the least time from one batch to the next, so that an idle stage is quick and a busy one is frugal.
	Pace time.Duration
	// Patient also makes a batch that is not full wait until the earlier ones are committed.
	Patient bool
	// InFlight bounds the bytes that are handed over and not yet committed.
	InFlight int
}

// Loop runs one member of a stage's group.
type Loop struct {
	Cluster  *kafka.Cluster
	Stage    kafka.Stage
	Batching Batching
	Monitor  *Monitor
	// NewHandler is called whenever the stage starts, so that no state outlives a failure.
	// Its context ends when that run is over.
	NewHandler func(ctx context.Context, client *kgo.Client) (Handler, error)
}

// Run consumes until ctx ends, then finishes and commits what it has in hand.
func (l Loop) Run(ctx context.Context) {
	_ = l.Monitor.Retry(ctx, "consume", func() error { return l.runOnce(ctx) })
}

type inFlight struct {
	batch  []*Part
	weight int64
	Pending
}

func (l Loop) runOnce(stop context.Context) error {
	work, abort := context.WithCancel(context.WithoutCancel(stop))
	defer abort()
	defer context.AfterFunc(stop, func() { time.AfterFunc(drainTimeout, abort) })()

	m, err := join(l)
	if err != nil {
		return err
	}
	defer m.leave()
	group, work := errgroup.WithContext(work)
	handle, err := l.NewHandler(work, m.client)
	if err != nil {
		return err
	}
	intake, endIntake := context.WithCancel(work)
	defer endIntake()
	defer context.AfterFunc(stop, endIntake)()

	budget := semaphore.NewWeighted(int64(l.Batching.InFlight))
	queue := make(chan inFlight, 256)
	group.Go(func() error { return m.poll(intake) })
	group.Go(func() error {
		defer close(queue)
		for {
			// Room for a full batch is taken first, so that the batch keeps growing while there is none.
			room := int64(min(l.Batching.Full.Bytes, l.Batching.InFlight))
			if budget.Acquire(intake, room) != nil {
				return nil //nolint:nilerr // the end of intake is the normal way out
			}
			batch, taken := m.next(intake)
			if batch == nil {
				return nil
			}
			weight := min(int64(taken.Bytes), room)
			budget.Release(room - weight)
			if err := m.load(work, batch); err != nil {
				return err
			}
			pending, err := handle(work, batch)
			if err != nil {
				return err
			}
			select {
			case queue <- inFlight{batch, weight, pending}:
			case <-work.Done():
				return work.Err()
			}
		}
	})
	group.Go(func() error {
		for item := range queue {
			if err := m.finish(work, item); err != nil {
				return err
			}
			budget.Release(item.weight)
		}
		return nil
	})
	if err := group.Wait(); stop.Err() == nil || !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

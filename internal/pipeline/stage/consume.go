package stage

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/errgroup"

	"github.com/tracefold/tracefold/internal/base/guard"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
)

const (
	// drainTimeout is how long handled batches may take to finish once the stage is told to stop or must give up a
	// partition. A batch that is cut off is delivered again.
	drainTimeout = 8 * time.Second
	// maxPending bounds a lane's batches that are handled and not yet committed. A source bounds their bytes.
	maxPending = 256
)

// Batch is the records of one lane that are handled and committed together.
type Batch struct {
	Topic      string
	Partitions []*PartitionBatch

	// bytes is what the batch counts against its lane's limit from takenAt until it is finished.
	bytes   int
	takenAt time.Time
	isFull  bool
	// inFlightWhenTaken totals the bytes of all lanes' unfinished batches, with this one.
	inFlightWhenTaken int
}

// Source is one membership of a stage's group. Different lanes use it concurrently.
type Source interface {
	// Next waits for the next batch of a lane. A claim's records come in order, from its commit on and without gaps,
	// unless Kafka has lost some. Its only error is that of ctx.
	Next(ctx context.Context, topic string) (*Batch, error)
	// Commit makes one attempt to commit partitions of a lane, and returns those that it has not committed. It never
	// commits for a claim that has ended, and without an error it returns only such partitions. After an error, any
	// of the partitions may have been committed.
	Commit(ctx context.Context, topic string, partitions []*PartitionBatch) ([]*PartitionBatch, error)
	// Finished says that nothing is left to do for a batch.
	Finished(batch *Batch)
}

// consumer is one run of Consume.
type consumer struct {
	stage   kafka.Stage
	source  Source
	monitor *Monitor
	handler Handler
	// stop has the run take no more batches, and finish those that are handled.
	stop context.CancelFunc
}

// handledBatch is a batch that waits for its output and its commit.
type handledBatch struct {
	*Batch
	Pending
	// span lasts from the call of the handler to the commit.
	span trace.Span
}

// Consume passes the source's batches to a new handler, and commits each once its output is durable. When ctx ends or
// the handler asks to start over, it finishes the batches that are handled and returns nil. It returns any other
// error at once, and then commits nothing more.
func Consume(
	ctx context.Context, stage kafka.Stage, source Source, monitor *Monitor,
	newHandler func(context.Context) (Handler, error),
) error {
	running, stop := context.WithCancel(ctx)
	defer stop()

	// The work on a batch outlasts a stop, for up to drainTimeout. Taking batches ends with either.
	working, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	defer context.AfterFunc(running, func() { time.AfterFunc(drainTimeout, abort) })()
	group, working := errgroup.WithContext(working)
	taking, endTaking := context.WithCancel(working)
	defer endTaking()
	defer context.AfterFunc(running, endTaking)()

	handler, err := newHandler(working)
	if err != nil {
		return err
	}
	c := &consumer{
		stage:   stage,
		source:  source,
		monitor: monitor,
		handler: handler,
		stop:    stop,
	}
	for _, lane := range stage.Lanes() {
		handled := make(chan handledBatch, maxPending)
		group.Go(func() error {
			defer close(handled)
			return c.handleLane(taking, working, lane.Topic, handled)
		})
		group.Go(func() error { return c.finishLane(working, handled) })
	}
	err = group.Wait()
	if running.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// handleLane passes a lane's batches to the handler until taking ends.
func (c *consumer) handleLane(taking, working context.Context, topic string, handled chan<- handledBatch) error {
	for {
		batch, err := c.source.Next(taking, topic)
		if err != nil || taking.Err() != nil {
			return nil //nolint:nilerr // It fails only because taking has ended.
		}
		traced, span := telemetry.Start(working, c.stage.Name,
			attribute.String("tracefold.topic", topic), attribute.Int("tracefold.bytes", batch.bytes))
		var pending Pending
		err = guard.Run(func() (err error) {
			pending, err = c.handler(traced, batch.Partitions)
			return err
		})
		if errors.Is(err, ErrStartOver) {
			span.End()
			c.stop()
			return nil
		}
		if err != nil {
			telemetry.Fail(traced, "handle", err)
			span.End()
			return err
		}
		select {
		case handled <- handledBatch{batch, pending, span}:
		case <-working.Done():
			return working.Err()
		}
	}
}

// finishLane finishes a lane's batches in order.
func (c *consumer) finishLane(ctx context.Context, handled <-chan handledBatch) error {
	for batch := range handled {
		err := c.finish(trace.ContextWithSpan(ctx, batch.span), batch)
		batch.span.End()
		if err != nil {
			return err
		}
	}
	return nil
}

// finish waits for a batch's output, commits the batch, and tells the handler which partitions were lost before that.
func (c *consumer) finish(ctx context.Context, batch handledBatch) error {
	if batch.Wait != nil {
		if err := batch.Wait(ctx); err != nil {
			return err
		}
	}
	uncommitted := batch.Partitions
	err := c.monitor.Retry(ctx, "commit", func() (err error) {
		uncommitted, err = c.source.Commit(ctx, batch.Topic, uncommitted)
		return err
	})
	committed := countRecords(batch.Partitions) - countRecords(uncommitted)
	c.monitor.updateStatus(func(s *Status) { s.Records += committed })
	if err != nil {
		return err
	}
	if batch.Lost != nil {
		for _, partition := range uncommitted {
			if err := batch.Lost(ctx, partition); err != nil {
				return err
			}
		}
	}
	c.monitor.setCrashed(false)
	c.source.Finished(batch.Batch)
	return nil
}

func countRecords(partitions []*PartitionBatch) int64 {
	count := 0
	for _, partition := range partitions {
		count += len(partition.Records)
	}
	return int64(count)
}

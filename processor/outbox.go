package processor

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/fence"
	"github.com/tracefold/tracefold/internal/pipeline/media"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

const (
	// changeBytes is the size at which an entity's writes go on in another record.
	changeBytes = 256 << 10
	// partBytes is enough for most summaries, tombstones and pointers.
	partBytes = 320
	// The writers' commits are polled this often at first, and less often while nothing comes of it.
	firstPoll = 10 * time.Millisecond
	lastPoll  = 100 * time.Millisecond
)

var errDisplaced = errors.New("another processor has sent a barrier after ours, so our rows may have been dropped")

// outbox sends changes to the row topics and follows them until they are stored.
type outbox struct {
	*Processor
	client *kgo.Client
	// counters holds a token for each goroutine that is counting tokens, so that those leave cores to the rest.
	counters chan struct{}
}

func newOutbox(p *Processor, client *kgo.Client) *outbox {
	return &outbox{p, client, make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2))}
}

// route is the way from one pointer partition to one table. All its records go to one row partition, in order.
type route struct {
	owner *ownership
	table string
}

// envelope is a record of a row topic, with whom it is from.
type envelope struct {
	route
	record *kgo.Record
}

// shipment is the records of one batch.
type shipment struct {
	// slow are the entities that are still being finished.
	slow errgroup.Group

	mu    sync.Mutex
	waits []func(context.Context) error
	last  map[route]*kgo.Record
}

func (o *outbox) address(owner *ownership, table string, value []byte) envelope {
	return envelope{route{owner, table}, &kgo.Record{Topic: o.Kafka.Rows(table), Partition: owner.partition, Value: value}}
}

func (o *outbox) queue(s *shipment, envelopes []envelope) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.last == nil {
		s.last = map[route]*kgo.Record{}
	}
	records := make([]*kgo.Record, len(envelopes))
	for i, e := range envelopes {
		records[i], s.last[e.route] = e.record, e.record
	}
	s.waits = append(s.waits, kafka.Send(o.client, records...))
}

// send prices the jobs' outputs and queues them for Kafka. An entity that needs tokens counted or a field put away is
// finished in the background, and holds up no other.
// Its later outputs follow it there, because a tombstone must not be overtaken.
func (o *outbox) send(ctx context.Context, jobs []*job, finisher entity.Finisher) (*shipment, error) {
	s := new(shipment)
	isSlow := func(j *job) bool {
		return slices.ContainsFunc(j.outputs, func(out entity.Output) bool { return out.Slow(&finisher) })
	}
	var quick []*job
	for _, j := range jobs {
		if len(j.outputs) == 0 {
			continue
		}
		if j.finishing == nil && !isSlow(j) {
			quick = append(quick, j)
			continue
		}
		before, done := j.finishing, make(chan struct{})
		j.finishing = done
		s.slow.Go(func() error {
			if before != nil {
				select {
				case <-before:
				case <-ctx.Done():
					return ctx.Err()
				}
			}
			if isSlow(j) {
				o.counters <- struct{}{}
				defer func() { <-o.counters }()
			}
			err := o.finish(ctx, s, j, finisher)
			if err == nil {
				close(done)
			}
			return err
		})
	}
	return s, inParallel(quick, func(j *job) error { return o.finish(ctx, s, j, finisher) })
}

// rowBuffers hold rows between their encoding and that of their change.
var rowBuffers = sync.Pool{New: func() any { return new([2 * changeBytes]byte) }}

func (o *outbox) finish(ctx context.Context, s *shipment, j *job, finisher entity.Finisher) error {
	buffer := rowBuffers.Get().(*[2 * changeBytes]byte)
	defer rowBuffers.Put(buffer)
	finisher.Rows = buffer[:0]
	var envelopes []envelope
	change := avro.Change{Owner: j.key.owner.token, PartitionCount: j.key.owner.layout, Writes: make([]avro.Write, 0, min(len(j.outputs), 64))}
	size, named := 0, map[*avro.Pointer]bool{}
	finisher.Overflow = func(traceID, spanID, field, text string) (token string) {
		// This fails only when ctx has ended, and then nothing is sent.
		_ = o.Monitor.Retry(ctx, "store a large field", func() (err error) {
			token, err = o.Media.Overflow(ctx, media.Link{ProjectID: j.key.ProjectID, TraceID: traceID, ObservationID: spanID, Field: field}, text)
			return err
		})
		return token
	}
	finisher.Inflate = func(text string) (whole string) {
		if !media.Overflowed(text) {
			return text
		}
		_ = o.Monitor.Retry(ctx, "read a large field", func() (err error) {
			whole, err = o.Media.Inflate(ctx, j.key.ProjectID, text)
			return err
		})
		return whole
	}
	for i, output := range j.outputs {
		write, adjusted := output.Finish(&finisher)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		o.countAdjustments(adjusted)
		for _, p := range output.Sources() {
			if !named[p] {
				named[p], change.Origins = true, append(change.Origins, *p)
			}
		}
		change.Writes, size = append(change.Writes, write), size+len(write.Row)+partBytes*(1+len(write.Tombstones))
		if size < changeBytes && i < len(j.outputs)-1 {
			continue
		}
		value := avro.Changes.Append(make([]byte, 0, size+partBytes*len(change.Origins)), &change)
		tellSent(j.outputs[i+1-len(change.Writes):i+1], value)
		value, err := o.fit(ctx, j.key, value)
		if err != nil {
			return err
		}
		envelopes = append(envelopes, o.address(j.key.owner, j.key.Table(), value))
		change.Origins, change.Writes, finisher.Rows, size = change.Origins[:0], change.Writes[:0], buffer[:0], 0
		clear(named)
	}
	o.queue(s, envelopes)
	return nil
}

// tellSent shows each of the outputs where in their change its row lies.
func tellSent(outputs []entity.Output, change []byte) {
	var outline avro.ChangeHeader
	_ = avro.ChangeHeaders.Decode(change, &outline) // These are bytes that we wrote.
	for i, output := range outputs {
		output.Sent(outline.Writes[i].Row)
	}
}

// fit returns the record of an encoded change. One that is too large for Kafka goes to the object store.
func (o *outbox) fit(ctx context.Context, key cacheKey, value []byte) ([]byte, error) {
	if len(value) <= kafka.MaxRecordBytes {
		return value, nil
	}
	reference := avro.Change{Owner: key.owner.token, PartitionCount: key.owner.layout, Size: int64(len(value))}
	err := o.Monitor.Retry(ctx, "store a large row", func() error {
		reference.Object = o.Raw.NewKey(raw.Rows, key.ProjectID, time.Now())
		return o.Raw.Objects.Put(ctx, reference.Object, value)
	})
	return avro.Changes.Append(nil, &reference), err
}

// awaitStored returns once the writers have committed past every record of s.
func (o *outbox) awaitStored(ctx context.Context, s *shipment) error {
	if err := s.slow.Wait(); err != nil {
		return err
	}
	for _, wait := range s.waits {
		if err := wait(ctx); err != nil {
			return err
		}
	}
	offsets := map[route]int64{}
	for to, record := range s.last {
		offsets[to] = record.Offset
	}
	s.last, s.waits = nil, nil
	for pause := firstPoll; ; pause = min(2*pause, lastPoll) {
		if err := o.strikeStored(ctx, offsets); err != nil || len(offsets) == 0 {
			return err
		}
		if !pace.Sleep(ctx, pause) {
			return ctx.Err()
		}
	}
}

// strikeStored removes the routes whose writers have committed past the given offsets.
func (o *outbox) strikeStored(ctx context.Context, offsets map[route]int64) error {
	commits := map[string]map[int32]kafka.Commit{}
	for to, offset := range offsets {
		if commits[to.table] == nil {
			if err := o.Monitor.Retry(ctx, "read the writers' commits", func() (err error) {
				commits[to.table], err = kafka.Commits(ctx, kadm.NewClient(o.client), o.Kafka.Stage(kafka.Writer(to.table)))
				return err
			}); err != nil {
				return err
			}
		}
		commit := commits[to.table][to.owner.partition]
		if commit.Offset <= offset {
			continue
		}
		// Once the ownership is over it does not matter what became of its records.
		if gate := fence.Parse(commit.Metadata); gate.Shuts(to.owner.token, to.owner.layout) && !to.owner.over() {
			return errDisplaced
		}
		delete(offsets, to)
	}
	return nil
}

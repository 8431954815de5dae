package replay

import (
	"cmp"
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/held"
)

const (
	// At most chunksInFlight chunks wait in the overflow lane, which is about a second's work ahead of live traffic.
	chunkBytes     = 4 << 20
	chunksInFlight = 3
	// eventOverhead and rowWeight are the work of an event beyond its bytes, and of a row that is read back.
	eventOverhead = 500
	rowWeight     = 4000
	pollInterval  = 100 * time.Millisecond
)

// feed sends forced pointers no faster than the processors store their rows.
type feed struct {
	Service
	Progress
	report func(Progress)
	// onWait, if set, is called again and again while the feed waits.
	onWait func(context.Context) error

	next     chunk
	inFlight []chunk
	// forwarded says that a pointer went to a partition from which the processor passes it on.
	forwarded bool
}

type chunk struct {
	records      []*kgo.Record
	bytes, count int64
}

func (f *feed) setPhase(phase string) {
	f.Phase = phase
	f.report(f.Progress)
}

// add queues a pointer that stands for count events or rows, and reports whether it is time to flush.
func (f *feed) add(p avro.Pointer, count int) (full bool) {
	f.next.records = append(f.next.records, f.Kafka.ForcedRecord(p))
	f.next.count += int64(count)
	if p.Object == "" {
		f.next.bytes += rowWeight * int64(max(count, 1))
	} else {
		f.next.bytes += p.Size + eventOverhead*int64(count)
	}
	return f.next.bytes >= chunkBytes
}

// flush waits for room, and returns once Kafka has all that was added.
func (f *feed) flush(ctx context.Context) error {
	if len(f.next.records) == 0 {
		return nil
	}
	if err := f.awaitChunks(ctx, chunksInFlight-1); err != nil {
		return err
	}
	if err := kafka.Send(f.Client, f.next.records...)(ctx); err != nil {
		return err
	}
	f.Sent += f.next.count
	f.inFlight = append(f.inFlight, f.next)
	f.next = chunk{}
	return nil
}

func (f *feed) overflow() kafka.Stage { return f.Kafka.Stage(kafka.Processor).Lanes()[1] }

// awaitChunks waits until at most left chunks are not stored.
func (f *feed) awaitChunks(ctx context.Context, left int) error {
	for ; len(f.inFlight) > left; f.inFlight = f.inFlight[1:] {
		oldest := f.inFlight[0]
		ends := map[int32]int64{}
		for _, record := range oldest.records {
			ends[record.Partition] = max(ends[record.Partition], record.Offset+1)
		}
		if err := f.await(ctx, f.overflow(), ends); err != nil {
			return err
		}
		if err := f.awaitHeld(ctx); err != nil {
			return err
		}
		partitionCount := f.Catalog.PartitionCount()
		for _, record := range oldest.records {
			f.forwarded = f.forwarded || record.Partition != kafka.Home(record.Key, partitionCount)
		}
		f.Stored += oldest.count
	}
	return nil
}

// await returns once a stage has committed up to ends. Like the stages, it waits out a Kafka that does not answer.
// It does not wait for live spans that wait for their roots. Our own pointers never wait so.
func (f *feed) await(ctx context.Context, stage kafka.Stage, ends map[int32]int64) error {
	for {
		commits, _ := kafka.Commits(ctx, f.admin(), stage)
		behind := false
		for partition, end := range ends {
			behind = behind || commits[partition].Untaken() < end
		}
		if !behind {
			return nil
		}
		if err := f.pause(ctx); err != nil {
			return err
		}
	}
}

func (f *feed) pause(ctx context.Context) error {
	f.report(f.Progress)
	if f.onWait != nil {
		if err := f.onWait(ctx); err != nil {
			return err
		}
	}
	pace.Sleep(ctx, pollInterval)
	return ctx.Err()
}

// drain returns once a stage has committed all that its topic holds now.
func (f *feed) drain(ctx context.Context, stage kafka.Stage) error {
	positions, err := kafka.Positions(ctx, f.admin(), stage)
	if err != nil {
		return err
	}
	ends := map[int32]int64{}
	for partition, at := range positions {
		if at.Committed < at.End {
			ends[partition] = at.End
		}
	}
	return f.await(ctx, stage, ends)
}

// awaitEarlier returns once what an interrupted run had sent is stored. Those pointers may still wait in the lane.
func (f *feed) awaitEarlier(ctx context.Context) error {
	if f.Sent == 0 {
		return nil
	}
	err := f.drain(ctx, f.overflow())
	f.Stored = f.Sent
	return err
}

// awaitHeld waits until the forced pointers that the processors have held for a blocked table are stored. They may be
// ours, and may be held again on their way.
func (f *feed) awaitHeld(ctx context.Context) error {
	for {
		wereHeld, err := f.awaitRelease(ctx)
		if err != nil || !wereHeld {
			return err
		}
		if err := f.drain(ctx, f.overflow()); err != nil {
			return err
		}
	}
}

// awaitRelease waits until the held topic has no forced pointer, and reports whether it has seen one.
func (f *feed) awaitRelease(ctx context.Context) (wereHeld bool, _ error) {
	var end int64
	for {
		// Like the stages, it waits out a Kafka that does not answer.
		state, err := held.Read(ctx, f.admin(), f.Kafka.Names)
		end = cmp.Or(end, state.End)
		wereHeld = wereHeld || state.Forced > 0
		if err == nil && max(state.Counted, state.Committed) >= end && state.Forced == 0 {
			// Some may have been released between two looks, and the last wait for the overflow lane covers those.
			f.forwarded = f.forwarded || end > 0
			return wereHeld, nil
		}
		if err := f.pause(ctx); err != nil {
			return false, err
		}
	}
}

// finish returns once the rows of all that was added are in every table.
func (f *feed) finish(ctx context.Context) error {
	if err := f.flush(ctx); err != nil {
		return err
	}
	f.setPhase(Storing)
	if err := f.awaitChunks(ctx, 0); err != nil {
		return err
	}
	if f.Sent == 0 {
		return nil
	}
	if f.forwarded {
		if err := f.drain(ctx, f.overflow()); err != nil {
			return err
		}
	}
	f.setPhase(Propagating)
	return f.drain(ctx, f.Kafka.Stage(kafka.Propagation))
}

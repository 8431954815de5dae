package processor

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/deadletter"
	"github.com/tracefold/tracefold/internal/pipeline/held"
)

// A job that would hold up its batch is ended, at whichever step that shows. Its pointers go to the overflow lane if it
// is costly, to the held topic if its table is in trouble, and among the dead letters if a rule fails on it.
//
// If its events have been applied by then, its state is ahead of ClickHouse, just as before a crash. That state is
// spoiled: no job uses it again, and it is looked up anew once the rows that were sent from it are stored.

// forward addresses a pointer to the held topic, or to its home in the overflow lane.
func (h *handler) forward(r receipt, topic string, partitionCount int32) *kgo.Record {
	key := kafka.RecordKey(r.pointer.ProjectID, r.pointer.EntityID)
	record := &kgo.Record{Topic: topic, Key: key, Value: avro.Pointers.Append(nil, r.pointer)}
	if topic == h.Kafka.Overflow() {
		record.Partition = kafka.Home(key, partitionCount)
	}
	return record
}

// passOn ends jobs, and sends their pointers to a topic. The function that it returns waits until Kafka has them, and
// then releases the jobs. It must be called only after all that the jobs have sent is settled.
func (h *handler) passOn(jobs []*job, topic string) (wait func(context.Context) error) {
	var records []*kgo.Record
	for _, j := range jobs {
		for _, r := range j.receipts() {
			records = append(records, h.forward(r, topic, j.key.owner.partitionCount))
		}
		h.end(j)
	}
	awaitAcks := kafka.Send(h.producer, records...)
	return func(ctx context.Context) error {
		defer h.release(jobs)
		return awaitAcks(ctx)
	}
}

func (h *handler) end(j *job) {
	if len(j.applied) > 0 {
		h.cache.spoil(j.entry)
	}
	j.isOver = true
	j.deliveries = nil
	j.drafts = nil
}

// setAside ends a job on which a rule has failed, and makes a dead letter of each of its pointers.
func (h *handler) setAside(ctx context.Context, b *batchWork, j *job, cause error) (err error) {
	for _, r := range j.receipts() {
		letter := deadletter.Letter{Record: r.record, Cause: cause.Error(), Sources: []avro.Pointer{*r.pointer}}
		err = errors.Join(err, h.deadLetters.Send(ctx, h.producer, letter))
	}
	h.cache.spoil(j.entry)
	h.end(j)
	b.pending.add(func(context.Context) error {
		h.release([]*job{j})
		return nil
	})
	return err
}

// passOnUnready passes on the jobs that a batch cannot begin, before anything is read for them.
//
// It looks for blocked tables last. A spoiled state may have rows that a blocked writer has yet to store, and its table
// counts as blocked before that state is let go.
func (h *handler) passOnUnready(ctx context.Context, b *batchWork) error {
	h.limitWeights(b)
	var spoiled, blocked []*job
	for _, j := range ongoing(b.jobs) {
		for !h.cache.renew(j.entry) {
			if b.inMain {
				spoiled = append(spoiled, j)
				break
			}
			if !pace.Sleep(ctx, 20*time.Millisecond) {
				return ctx.Err()
			}
		}
	}
	b.pending.add(h.passOn(spoiled, h.Kafka.Overflow()))
	if tables := h.blocked.tables(); len(tables) > 0 {
		blocked = writingTo(tables, ongoing(b.jobs))
	}
	b.pending.add(h.passOn(blocked, h.Kafka.Held()))
	return nil
}

// writingTo returns those of the jobs that write to any of the tables.
func writingTo(tables []string, jobs []*job) (writing []*job) {
	isListed := func(table string) bool { return slices.Contains(tables, table) }
	for _, j := range jobs {
		usesTable := func(r receipt) bool {
			return slices.ContainsFunc(held.LineOf(r.pointer).Tables(), isListed)
		}
		if slices.ContainsFunc(j.receipts(), usesTable) {
			writing = append(writing, j)
		}
	}
	return writing
}

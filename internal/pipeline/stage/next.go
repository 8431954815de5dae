package stage

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tracefold/tracefold/internal/client/kafka"
)

// Next implements Source.
func (m *member) Next(ctx context.Context, topic string) (*Batch, error) {
	l := m.lane(topic)
	var batch *Batch
	for batch == nil {
		m.awaitDue(ctx, l)
		if m.await(ctx, func() bool { return !m.paused && l.mayTake(m.batching) }) {
			m.update(func() {
				if batch = l.take(m.batching); batch != nil {
					batch.inFlightWhenTaken = m.lanes.inFlight()
				}
			})
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	if err := m.loadClaims(ctx, l, batch.Partitions); err != nil {
		return nil, err
	}
	return batch, m.reportHoles(ctx, batch.Partitions)
}

// awaitDue waits until the lane's queued records fill a batch or have waited long enough, or until ctx ends.
func (m *member) awaitDue(ctx context.Context, l *lane) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		m.mu.Lock()
		isFull := l.isFull(m.batching)
		dueAt := l.dueAt(m.lanes.batchingOf(l, m.batching))
		changed := m.changed
		m.mu.Unlock()

		switch wait := time.Until(dueAt); {
		case dueAt.IsZero():
			timer.Stop()
		case isFull || wait <= 0:
			return
		default:
			timer.Reset(wait)
		}
		select {
		case <-changed:
		case <-timer.C:
		case <-ctx.Done():
			return
		}
	}
}

// Finished implements Source.
func (m *member) Finished(batch *Batch) {
	l := m.lane(batch.Topic)
	m.update(func() {
		m.lanes.limitOverflow(batch, m.batching.InFlight)
		l.release(batch)
	})
}

// loadClaims sets Began and Backlog in the claims that appear in a batch for the first time.
func (m *member) loadClaims(ctx context.Context, l *lane, partitions []*PartitionBatch) error {
	if !slices.ContainsFunc(partitions, func(p *PartitionBatch) bool { return !p.loaded }) {
		return nil
	}
	admin := kadm.NewClient(m.client)
	return m.Monitor.Retry(ctx, "read the group's offsets", func() error {
		commits, err := kafka.Commits(ctx, admin, l.Stage)
		if err != nil {
			return err
		}
		ends, err := kafka.Offsets(admin.ListEndOffsets(ctx, l.Topic))
		if err != nil {
			return err
		}
		for _, p := range partitions {
			if !p.loaded {
				p.Began = commits[p.Partition]
				p.Backlog = max(ends[p.Partition], p.Next)
				p.expected = p.Began.Offset
				p.loaded = true
			}
		}
		return nil
	})
}

// reportHoles tells the monitor of records that Kafka no longer had when the stage came to them. Offsets have no other
// holes, because no topic has transactions.
func (m *member) reportHoles(ctx context.Context, partitions []*PartitionBatch) error {
	for _, p := range partitions {
		resumesAt := p.afterHole
		if p.first > p.expected {
			resumesAt = max(resumesAt, p.first)
		}
		p.expected = p.Next
		if resumesAt == 0 {
			continue
		}
		report := func() error { return m.Monitor.Skipped(ctx, p.Topic, p.Partition, resumesAt) }
		if err := m.Monitor.Retry(ctx, "report missing records", report); err != nil {
			return err
		}
	}
	return nil
}

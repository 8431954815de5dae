package stage

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

type queued struct {
	*kgo.Record
	weight int
	since  time.Time
}

func (m *member) full() bool {
	return m.queuedBytes >= m.Batching.Bytes || m.queuedRecords >= m.Batching.Records
}

// poll keeps a batch's worth of records waiting in the claims, and leaves the rest of any backlog in Kafka.
func (m *member) poll(ctx context.Context) error {
	for m.await(ctx, func() bool { return !m.full() }) {
		fetches := m.client.PollFetches(ctx)
		now := time.Now()
		m.update(func() {
			fetches.EachPartition(func(p kgo.FetchTopicPartition) {
				if claim := m.claims[p.Partition]; claim != nil && !claim.revoking {
					for _, record := range p.Records {
						m.push(claim, record, now)
					}
				}
			})
		})
		m.client.AllowRebalance()
		if err := fetches.Err(); err != nil && ctx.Err() == nil {
			m.Monitor.Failed("fetch", err)
			sleep(ctx, firstBackoff)
		}
	}
	return nil
}

func (m *member) push(claim *Claim, record *kgo.Record, now time.Time) {
	weight := len(record.Value)
	if m.Batching.Weigh != nil {
		weight = m.Batching.Weigh(record)
	}
	claim.queue = append(claim.queue, queued{record, weight, now})
	m.queuedBytes += weight
	m.queuedRecords++
}

func (m *member) pop(claim *Claim) queued {
	head := claim.queue[0]
	claim.queue[0], claim.queue = queued{}, claim.queue[1:]
	m.queuedBytes -= head.weight
	m.queuedRecords--
	return head
}

// oldest returns the claim whose first record was produced earliest. Taking records in that order keeps the
// partitions level, and the pointers of one request in one batch.
func (m *member) oldest() (oldest *Claim) {
	for _, claim := range m.claims {
		if len(claim.queue) > 0 && (oldest == nil || claim.queue[0].Timestamp.Before(oldest.queue[0].Timestamp)) {
			oldest = claim
		}
	}
	return oldest
}

// next waits for a batch and returns it with its weight, or nil once ctx ends.
func (m *member) next(ctx context.Context) (batch []*Part, bytes int) {
	for len(batch) == 0 {
		var due time.Time
		if !m.await(ctx, func() bool {
			if claim := m.oldest(); claim != nil {
				due = claim.queue[0].since.Add(m.Batching.Linger)
			}
			return !due.IsZero()
		}) {
			return nil, 0
		}
		waiting, cancel := context.WithTimeout(ctx, max(time.Until(due), time.Until(m.handedAt.Add(m.Batching.Pace))))
		m.await(waiting, m.full)
		cancel()
		if !m.await(ctx, func() bool { return m.full() || !m.Batching.Patient || m.inHand == 0 }) {
			return nil, 0
		}
		m.update(func() { batch, bytes = m.take() })
	}
	m.handedAt = time.Now()
	return batch, bytes
}

func (m *member) take() (batch []*Part, bytes int) {
	parts := map[*Claim]*Part{}
	for records := 0; m.queuedRecords > 0 && bytes < m.Batching.Bytes && records < m.Batching.Records; records++ {
		claim := m.oldest()
		part := parts[claim]
		if part == nil {
			part = &Part{Claim: claim}
			parts[claim], batch = part, append(batch, part)
			claim.inHand++
		}
		head := m.pop(claim)
		bytes += head.weight
		part.next = head.Offset + 1
		// A record without a value only keeps a swept partition from being empty.
		if len(head.Value) > 0 {
			part.Records = append(part.Records, head.Record)
		}
	}
	if len(batch) > 0 {
		m.inHand++
	}
	return batch, bytes
}

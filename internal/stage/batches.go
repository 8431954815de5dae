package stage

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

type queued struct {
	*kgo.Record
	weight Weight
	since  time.Time
}

func (m *member) full() bool { return m.waiting.reaches(m.Batching.Full) }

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
	weight := m.Batching.Weigh(record)
	claim.queue = append(claim.queue, queued{record, weight, now})
	m.waiting = m.waiting.plus(weight, 1)
}

func (m *member) pop(claim *Claim) queued {
	head := claim.queue[0]
	claim.queue[0], claim.queue = queued{}, claim.queue[1:]
	m.waiting = m.waiting.plus(head.weight, -1)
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
func (m *member) next(ctx context.Context) (batch []*Part, taken Weight) {
	for len(batch) == 0 {
		var due time.Time
		if !m.await(ctx, func() bool {
			if claim := m.oldest(); claim != nil {
				due = claim.queue[0].since.Add(m.Batching.Linger)
			}
			return !due.IsZero()
		}) {
			return nil, taken
		}
		waiting, cancel := context.WithTimeout(ctx, max(time.Until(due), time.Until(m.handedAt.Add(m.Batching.Pace))))
		m.await(waiting, m.full)
		cancel()
		if !m.await(ctx, func() bool { return m.full() || !m.Batching.Patient || m.inHand == 0 }) {
			return nil, taken
		}
		m.update(func() { batch, taken = m.take() })
	}
	m.handedAt = time.Now()
	return batch, taken
}

func (m *member) take() (batch []*Part, taken Weight) {
	parts := map[*Claim]*Part{}
	for claim := m.oldest(); claim != nil && !taken.reaches(m.Batching.Full); claim = m.oldest() {
		part := parts[claim]
		if part == nil {
			part = &Part{Claim: claim}
			parts[claim], batch = part, append(batch, part)
			claim.inHand++
		}
		head := m.pop(claim)
		taken = taken.plus(head.weight, 1)
		part.next = head.Offset + 1
		// A record without a value only keeps a swept partition from being empty.
		if len(head.Value) > 0 {
			part.Records = append(part.Records, head.Record)
		}
	}
	if len(batch) > 0 {
		m.inHand++
	}
	return batch, taken
}

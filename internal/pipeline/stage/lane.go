package stage

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/client/kafka"
)

// The overflow lane gets as many bytes in flight as are committed within a target time, because what is in flight
// lies ahead of the main lane's rows. While the main lane has been quiet for a while, there is nobody to make room for.
const (
	sharedTarget = 1200 * time.Millisecond
	quietAfter   = 10 * time.Second
	// leastFlight keeps the lane moving when it is not the reason that commits are slow.
	leastFlight = 8 << 20
)

// Weight is what records stand for.
type Weight struct{ Bytes, Items int }

func (w Weight) plus(other Weight, times int) Weight {
	return Weight{w.Bytes + times*other.Bytes, w.Items + times*other.Items}
}

func (w Weight) reaches(limit Weight) bool { return w.Bytes >= limit.Bytes || w.Items >= limit.Items }

// Batching says when a batch is handed over: at once when it is full, else as soon as the waits allow.
type Batching struct {
	// Full is reached with either its bytes or its items.
	Full Weight
	// Linger is how long the first record waits for others.
	Linger time.Duration
	// Pace is the least time from one batch to the next, so that an idle stage is quick and a busy one is frugal.
	Pace time.Duration
	// Patient also makes a batch that is not full wait until the earlier ones are committed.
	Patient bool
	// InFlight bounds a lane's bytes that are handed over and not yet committed.
	InFlight int
}

// lane is one topic of a stage. The member's mutex guards it.
type lane struct {
	kafka.Stage
	claims map[int32]*Claim
	// waiting totals the claims' queues. inHand and inFlight count the batches that are not yet finished.
	waiting          Weight
	inHand, inFlight int
	handedAt         time.Time
	// allowed is the overflow lane's own bound on inFlight. It is 0 in the main lane.
	allowed int
	// throttled says that fetching is paused.
	throttled bool
}

type queued struct {
	*kgo.Record
	weight Weight
	since  time.Time
}

// limits returns what makes a batch of the lane full, and how many bytes it may have in flight.
func (m *member) limits(l *lane) (full Weight, inFlight int) {
	full, inFlight = m.batching.Full, m.batching.InFlight
	if l.allowed > 0 {
		inFlight = min(inFlight, l.allowed)
		full.Bytes = min(full.Bytes, inFlight/2)
	}
	return full, inFlight
}

// adapt follows how long a batch of the overflow lane took.
func (m *member) adapt(l *lane, took time.Duration) {
	if time.Since(m.lanes[0].handedAt) > quietAfter {
		l.allowed = m.batching.InFlight
		return
	}
	factor := min(max(float64(sharedTarget)/float64(took+1), 0.5), 1.25)
	// Room that was not used proves nothing.
	if factor < 1 || 2*l.inFlight >= l.allowed {
		l.allowed = min(max(int(float64(l.allowed)*factor), leastFlight), m.batching.InFlight)
	}
}

// poll keeps a batch's worth of records waiting in each lane, and leaves the rest of any backlog in Kafka.
func (m *member) poll(ctx context.Context) error {
	hasRoom := func(l *lane) bool { return !l.waiting.reaches(m.batching.Full) }
	for m.await(ctx, func() bool { return slices.ContainsFunc(m.lanes, hasRoom) }) {
		fetches := m.client.PollFetches(ctx)
		now := time.Now()
		m.update(func() {
			fetches.EachPartition(func(p kgo.FetchTopicPartition) {
				l := m.lane(p.Topic)
				if l == nil || l.claims[p.Partition] == nil || l.claims[p.Partition].revoking {
					return
				}
				for claim := l.claims[p.Partition]; len(p.Records) > 0; p.Records = p.Records[1:] {
					claim.queue = append(claim.queue, queued{p.Records[0], m.Weigh(p.Records[0]), now})
					l.waiting = l.waiting.plus(claim.queue[len(claim.queue)-1].weight, 1)
				}
			})
		})
		m.client.AllowRebalance()
		if err := fetches.Err(); err != nil && ctx.Err() == nil {
			m.Monitor.Failed("fetch", err)
			pace.Sleep(ctx, firstBackoff)
		}
	}
	return nil
}

// throttle stops fetching for a lane that has plenty waiting, while polling goes on for the other.
func (m *member) throttle() {
	for _, l := range m.lanes {
		plenty := len(m.lanes) > 1 && l.waiting.reaches(Weight{}.plus(m.batching.Full, 2))
		if plenty && !l.throttled {
			m.client.PauseFetchTopics(l.Topic)
		} else if !plenty && l.throttled {
			m.client.ResumeFetchTopics(l.Topic)
		}
		l.throttled = plenty
	}
}

func (l *lane) pop(claim *Claim) queued {
	head := claim.queue[0]
	claim.queue[0], claim.queue = queued{}, claim.queue[1:]
	l.waiting = l.waiting.plus(head.weight, -1)
	return head
}

// oldest returns the claim whose first record was produced earliest. Taking records in that order keeps the
// partitions level, and the pointers of one request in one batch.
func (l *lane) oldest() (oldest *Claim) {
	for _, claim := range l.claims {
		if len(claim.queue) > 0 && (oldest == nil || claim.queue[0].Timestamp.Before(oldest.queue[0].Timestamp)) {
			oldest = claim
		}
	}
	return oldest
}

// next waits for a batch of the lane. It returns false once ctx ends.
func (m *member) next(ctx context.Context, l *lane) (item inFlight, ok bool) {
	isFull := func() bool {
		full, _ := m.limits(l)
		return l.waiting.reaches(full)
	}
	// The batch keeps growing until there is room for a full one.
	mayGo := func() bool {
		full, inFlight := m.limits(l)
		return !m.paused && (l.inHand == 0 || (l.inFlight+full.Bytes <= inFlight && (isFull() || !m.batching.Patient)))
	}
	for len(item.batch) == 0 {
		var due time.Time
		var batching Batching
		if !m.await(ctx, func() bool {
			if claim := l.oldest(); claim != nil {
				batching, due = m.batching, claim.queue[0].since.Add(m.batching.Linger)
				if paced := l.handedAt.Add(batching.Pace); paced.After(due) {
					due = paced
				}
			}
			return !due.IsZero()
		}) {
			return item, false
		}
		waiting, cancel := context.WithDeadline(ctx, due)
		retuned := false
		m.await(waiting, func() bool {
			retuned = m.batching != batching
			return retuned || isFull()
		})
		cancel()
		if !retuned && m.await(ctx, mayGo) {
			m.update(func() { item = m.take(l) })
		}
	}
	return item, true
}

func (m *member) take(l *lane) (item inFlight) {
	var taken Weight
	full, _ := m.limits(l)
	parts := map[*Claim]*PartitionBatch{}
	for claim := l.oldest(); claim != nil && !taken.reaches(full); claim = l.oldest() {
		part := parts[claim]
		if part == nil {
			part = &PartitionBatch{Claim: claim, first: claim.queue[0].Offset}
			parts[claim], item.batch = part, append(item.batch, part)
			claim.inHand++
		}
		head := l.pop(claim)
		if part.Next > 0 && head.Offset > part.Next {
			part.afterHole = head.Offset
		}
		taken, part.Next = taken.plus(head.weight, 1), head.Offset+1
		// A record without a value only keeps a swept partition from being empty.
		if len(head.Value) > 0 {
			part.Records = append(part.Records, head.Record)
		}
	}
	if len(item.batch) > 0 {
		// A batch ends with the record that fills it, which must not cost the next one its room.
		item.weight, item.since = taken.Bytes, time.Now()
		if taken.Bytes < 2*full.Bytes {
			item.weight = min(taken.Bytes, full.Bytes)
		}
		l.inHand, l.inFlight, l.handedAt = l.inHand+1, l.inFlight+item.weight, item.since
	}
	return item
}

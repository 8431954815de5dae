package stage

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/internal/base/pace"
)

const (
	// sessionTimeout is how long the partitions of a dead or frozen member stand still.
	sessionTimeout = 10 * time.Second
	leaveTimeout   = 2 * time.Second
	// endWaitsTimeout is enough to begin a last batch, which then has drainTimeout to finish.
	endWaitsTimeout = 2 * time.Second
)

// member is the Source of one membership of a Kafka group: its claims, and the records that wait in them.
type member struct {
	Loop
	client *kgo.Client

	mu       sync.Mutex
	lanes    lanes
	batching Batching
	paused   bool
	leaving  bool
	// changed is closed and replaced whenever any of the above changes.
	changed chan struct{}
}

func join(loop Loop, control Control) (*member, error) {
	m := &member{Loop: loop, changed: make(chan struct{})}
	m.apply(control)
	var topics []string
	for _, stage := range loop.Stage.Lanes() {
		l := &lane{Stage: stage, claims: map[int32]*Claim{}}
		if stage.Topic == loop.Stage.Overflow {
			l.overflowLimit = minOverflowLimit
		}
		m.lanes = append(m.lanes, l)
		topics = append(topics, stage.Topic)
	}
	// A lane whose fetching resumes must wait for the request that is under way for the other.
	fetchWait := time.Second
	if len(topics) > 1 {
		fetchWait = 200 * time.Millisecond
	}
	fetchBytes := loop.Cluster.FetchBytes
	partitionBytes := fetchBytes / 2 / len(topics) / len(topics)
	if loop.Cluster.Embedded() {
		// That broker holds an answer several times over in our own memory, and another request costs little.
		partitionBytes = 1 << 20
	}
	// The callbacks take the mutex, and so wait until the client is set.
	m.mu.Lock()
	defer m.mu.Unlock()
	var err error
	m.client, err = loop.Cluster.Client(
		kgo.ConsumerGroup(loop.Stage.Group),
		kgo.ConsumeTopics(topics...),
		kgo.Balancers(newBalancer(loop.Stage)),
		kgo.DisableAutoCommit(),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.SessionTimeout(sessionTimeout),
		kgo.HeartbeatInterval(time.Second),
		kgo.FetchMaxBytes(int32(fetchBytes)),
		kgo.FetchMaxPartitionBytes(int32(partitionBytes)),
		kgo.FetchMaxWait(fetchWait),
		// A record must be filed under the claim that it was fetched for.
		kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, assigned map[string][]int32) {
			m.beginClaims(assigned)
		}),
		kgo.OnPartitionsRevoked(func(ctx context.Context, _ *kgo.Client, revoked map[string][]int32) {
			m.drain(ctx, revoked)
			m.endClaims(revoked)
		}),
		kgo.OnPartitionsLost(func(_ context.Context, _ *kgo.Client, lost map[string][]int32) {
			m.endClaims(lost)
		}),
	)
	loop.Monitor.updateStatus(func(s *Status) { s.Member = err == nil })
	return m, err
}

// leave hands the partitions on at once, if the broker can be reached.
func (m *member) leave() {
	m.update(func() { m.leaving = true })
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	m.client.AllowRebalance()
	_ = m.client.LeaveGroupContext(ctx)
	m.client.Close()
	m.Monitor.updateStatus(func(s *Status) {
		s.Member = false
		s.Partitions = nil
	})
}

func (m *member) apply(control Control) {
	m.paused = control.State == Paused
	m.batching = m.Batching(control.Tuning)
}

// lane returns nil for a topic that is not the stage's.
func (m *member) lane(topic string) *lane {
	for _, l := range m.lanes {
		if l.Topic == topic {
			return l
		}
	}
	return nil
}

// update makes a change under the mutex, and wakes every await.
func (m *member) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	m.throttle()
	close(m.changed)
	m.changed = make(chan struct{})
}

// await returns true once ready does, or false once ctx ends. It calls ready under the mutex.
func (m *member) await(ctx context.Context, ready func() bool) bool {
	for ctx.Err() == nil {
		m.mu.Lock()
		isReady := ready()
		changed := m.changed
		m.mu.Unlock()
		if isReady {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return false
}

// poll keeps a batch's worth of records queued in each lane, and leaves the rest of any backlog in Kafka.
func (m *member) poll(ctx context.Context) {
	hasRoom := func(l *lane) bool { return !l.queued.reaches(m.batching.Full) }
	for m.await(ctx, func() bool { return slices.ContainsFunc(m.lanes, hasRoom) }) {
		fetches := m.client.PollFetches(ctx)
		m.update(func() { fetches.EachPartition(m.enqueue) })
		m.client.AllowRebalance()
		if err := fetches.Err(); err != nil && ctx.Err() == nil {
			m.Monitor.Failed("fetch", err)
			pace.Sleep(ctx, firstBackoff)
		}
	}
}

func (m *member) enqueue(fetched kgo.FetchTopicPartition) {
	l := m.lane(fetched.Topic)
	if l == nil {
		return
	}
	claim := l.claims[fetched.Partition]
	if claim == nil || claim.revoking {
		return
	}
	now := time.Now()
	for _, record := range fetched.Records {
		l.push(claim, queuedRecord{record, m.Weigh(record), now})
	}
}

// throttle stops fetching for a lane that has two batches queued, while polling goes on for the other lane.
func (m *member) throttle() {
	if len(m.lanes) == 1 {
		return
	}
	twoBatches := m.batching.Full.plus(m.batching.Full)
	for _, l := range m.lanes {
		hasEnough := l.queued.reaches(twoBatches)
		if hasEnough && !l.throttled {
			m.client.PauseFetchTopics(l.Topic)
		}
		if !hasEnough && l.throttled {
			m.client.ResumeFetchTopics(l.Topic)
		}
		l.throttled = hasEnough
	}
}

// eachClaim calls f for each of the partitions that is claimed.
func (m *member) eachClaim(partitions map[string][]int32, f func(*lane, *Claim)) {
	for _, l := range m.lanes {
		for _, partition := range partitions[l.Topic] {
			if claim := l.claims[partition]; claim != nil {
				f(l, claim)
			}
		}
	}
}

func (m *member) beginClaims(assigned map[string][]int32) {
	m.update(func() {
		for _, l := range m.lanes {
			for _, partition := range assigned[l.Topic] {
				l.claims[partition] = NewClaim(l.Topic, partition)
			}
		}
		m.reportPartitions()
	})
}

// drain waits until the unfinished batches of some partitions are committed, so that the next owner need not repeat
// them.
func (m *member) drain(ctx context.Context, revoked map[string][]int32) {
	m.update(func() { m.eachClaim(revoked, (*lane).revoke) })
	ctx, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	m.await(ctx, func() bool {
		drained := true
		m.eachClaim(revoked, func(_ *lane, claim *Claim) {
			// A paused stage leaves its waiting records to the next owner.
			drained = drained && claim.unfinished == 0 && (claim.recheckAt.IsZero() || m.paused)
		})
		return drained || m.leaving
	})
}

// endWaits has the handler finish the records that it lets wait, before the stage stops. The next owner would otherwise
// repeat every record after the first of them.
func (m *member) endWaits(ctx context.Context) {
	waiting := map[string][]int32{}
	m.mu.Lock()
	for _, l := range m.lanes {
		for partition, claim := range l.claims {
			if claim.commitIsHeldBack {
				waiting[l.Topic] = append(waiting[l.Topic], partition)
			}
		}
	}
	m.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, endWaitsTimeout)
	defer cancel()
	m.drain(ctx, waiting)
}

func (m *member) endClaims(partitions map[string][]int32) {
	m.update(func() {
		m.eachClaim(partitions, func(l *lane, claim *Claim) {
			l.revoke(claim)
			claim.End()
			delete(l.claims, claim.Partition)
		})
		m.reportPartitions()
	})
}

func (m *member) reportPartitions() {
	owned := slices.Sorted(maps.Keys(m.lanes[0].claims))
	m.Monitor.updateStatus(func(s *Status) { s.Partitions = owned })
}

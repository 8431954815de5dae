package stage

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/internal/client/kafka"
)

const (
	// sessionTimeout is how long the partitions of a dead or frozen member stand still.
	sessionTimeout = 10 * time.Second
	fetchBytes     = 8 << 20
)

// member is one membership of a group: its claims and the records that wait in them.
type member struct {
	Loop
	client *kgo.Client

	mu       sync.Mutex
	lanes    []*lane
	batching Batching
	paused   bool
	leaving  bool
	// changed is closed and replaced whenever any of the above changes.
	changed chan struct{}
}

func join(l Loop, control Control) (m *member, err error) {
	m = &member{Loop: l, batching: l.Batching(control.Tuning), paused: control.State == Paused, changed: make(chan struct{})}
	var topics []string
	for i, stage := range l.Stage.Lanes() {
		m.lanes = append(m.lanes, &lane{Stage: stage, claims: map[int32]*Claim{}, allowed: i * leastFlight})
		topics = append(topics, stage.Topic)
	}
	// A lane whose fetching resumes must wait for the request that is under way for the other.
	fetchWait := time.Second
	if len(topics) > 1 {
		fetchWait = 200 * time.Millisecond
	}
	partitionBytes := fetchBytes / 2 / len(topics) / len(topics)
	if l.Cluster.Embedded() {
		// That broker holds an answer several times over in our own memory, and another request costs little.
		partitionBytes = 1 << 20
	}
	// The callbacks take the mutex, and so wait until the client is set.
	m.mu.Lock()
	defer m.mu.Unlock()
	m.client, err = l.Cluster.Client(
		kgo.ConsumerGroup(l.Stage.Group),
		kgo.ConsumeTopics(topics...),
		kgo.Balancers(newBalancer(l.Stage)),
		kgo.DisableAutoCommit(),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.SessionTimeout(sessionTimeout),
		kgo.HeartbeatInterval(time.Second),
		kgo.FetchMaxBytes(fetchBytes),
		kgo.FetchMaxPartitionBytes(int32(partitionBytes)),
		kgo.FetchMaxWait(fetchWait),
		// A record must be filed under the claim that it was fetched for.
		kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, assigned map[string][]int32) { m.begin(assigned) }),
		kgo.OnPartitionsRevoked(func(ctx context.Context, _ *kgo.Client, revoked map[string][]int32) {
			m.drain(ctx, revoked)
			m.end(revoked)
		}),
		kgo.OnPartitionsLost(func(_ context.Context, _ *kgo.Client, lost map[string][]int32) { m.end(lost) }),
	)
	l.Monitor.report(func(s *Status) { s.Member = err == nil })
	return m, err
}

// leave hands the partitions on at once, if the broker can be reached.
func (m *member) leave() {
	m.update(func() { m.leaving = true })
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	m.client.AllowRebalance()
	_ = m.client.LeaveGroupContext(ctx)
	m.client.Close()
	m.Monitor.report(func(s *Status) { s.Member, s.Partitions = false, nil })
}

func (m *member) lane(topic string) *lane {
	for _, l := range m.lanes {
		if l.Topic == topic {
			return l
		}
	}
	return nil
}

func (m *member) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	m.throttle()
	close(m.changed)
	m.changed = make(chan struct{})
}

// await returns true once ready, which runs under the mutex, does; or false once ctx ends.
func (m *member) await(ctx context.Context, ready func() bool) bool {
	for ctx.Err() == nil {
		m.mu.Lock()
		done, changed := ready(), m.changed
		m.mu.Unlock()
		if done {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return false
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

func (m *member) reportPartitions() {
	owned := slices.Sorted(maps.Keys(m.lanes[0].claims))
	m.Monitor.report(func(s *Status) { s.Partitions = owned })
}

func (m *member) begin(assigned map[string][]int32) {
	m.update(func() {
		for _, l := range m.lanes {
			for _, partition := range assigned[l.Topic] {
				l.claims[partition] = NewClaim(l.Topic, partition)
			}
		}
		m.reportPartitions()
	})
}

func stopTaking(l *lane, claim *Claim) {
	claim.revoking = true
	for len(claim.queue) > 0 {
		l.pop(claim)
	}
}

// drain lets the batches in hand be committed, which saves the next owner from repeating them.
func (m *member) drain(ctx context.Context, revoked map[string][]int32) {
	m.update(func() { m.eachClaim(revoked, stopTaking) })
	ctx, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	m.await(ctx, func() bool {
		inHand := 0
		m.eachClaim(revoked, func(_ *lane, claim *Claim) { inHand += claim.inHand })
		return inHand == 0 || m.leaving
	})
}

func (m *member) end(partitions map[string][]int32) {
	m.update(func() {
		m.eachClaim(partitions, func(l *lane, claim *Claim) {
			stopTaking(l, claim)
			claim.End()
			delete(l.claims, claim.Partition)
		})
		m.reportPartitions()
	})
}

// load fills in the claims that appear in a batch for the first time.
func (m *member) load(ctx context.Context, l *lane, batch []*PartitionBatch) error {
	if !slices.ContainsFunc(batch, func(p *PartitionBatch) bool { return !p.loaded }) {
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
		for _, part := range batch {
			if !part.loaded {
				part.Began, part.Backlog, part.loaded = commits[part.Partition], max(ends[part.Partition], part.Next), true
				part.expected = part.Began.Offset
			}
		}
		return nil
	})
}

// reportHoles tells of records that Kafka no longer had when the stage came to them. Offsets have no other holes,
// because no topic has transactions.
func (m *member) reportHoles(ctx context.Context, batch []*PartitionBatch) error {
	for _, part := range batch {
		resumesAt := part.afterHole
		if part.first > part.expected {
			resumesAt = max(resumesAt, part.first)
		}
		part.expected = part.Next
		if resumesAt == 0 {
			continue
		}
		report := func() error { return m.Monitor.Skipped(ctx, part.Topic, part.Partition, resumesAt) }
		if err := m.Monitor.Retry(ctx, "report missing records", report); err != nil {
			return err
		}
	}
	return nil
}

package stage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tracefold/tracefold/internal/kafka"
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
	// handedAt is when the last batch was handed over. Only next uses it.
	handedAt time.Time

	mu     sync.Mutex
	claims map[int32]*Claim
	// waiting totals the claims' queues, and inHand counts batches that are not yet finished.
	waiting Weight
	inHand  int
	// changed is closed and replaced whenever any of the above changes.
	changed chan struct{}
}

func join(l Loop) (*member, error) {
	m := &member{Loop: l, claims: map[int32]*Claim{}, changed: make(chan struct{})}
	var err error
	m.client, err = l.Cluster.Client(
		kgo.ConsumerGroup(l.Stage.Group),
		kgo.ConsumeTopics(l.Stage.Topic),
		kgo.Balancers(kgo.CooperativeStickyBalancer()),
		kgo.DisableAutoCommit(),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.SessionTimeout(sessionTimeout),
		kgo.HeartbeatInterval(time.Second),
		kgo.FetchMaxBytes(fetchBytes),
		kgo.FetchMaxPartitionBytes(fetchBytes/2),
		kgo.FetchMaxWait(time.Second),
		// A record must be filed under the claim that it was fetched for.
		kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(func(_ context.Context, _ *kgo.Client, assigned map[string][]int32) {
			m.begin(assigned[l.Stage.Topic])
		}),
		kgo.OnPartitionsRevoked(func(ctx context.Context, _ *kgo.Client, revoked map[string][]int32) {
			m.drain(ctx, revoked[l.Stage.Topic])
			m.end(revoked[l.Stage.Topic])
		}),
		kgo.OnPartitionsLost(func(_ context.Context, _ *kgo.Client, lost map[string][]int32) {
			m.end(lost[l.Stage.Topic])
		}),
	)
	return m, err
}

// leave hands the partitions on at once, if the broker can be reached.
func (m *member) leave() {
	m.update(func() {
		for _, claim := range m.claims {
			claim.inHand = 0
		}
	})
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	m.client.AllowRebalance()
	_ = m.client.LeaveGroupContext(ctx)
	m.client.Close()
}

func (m *member) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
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

func (m *member) begin(partitions []int32) {
	m.update(func() {
		for _, partition := range partitions {
			m.claims[partition] = &Claim{Partition: partition, ended: make(chan struct{})}
		}
		m.Monitor.owns(m.claims)
	})
}

// drain lets the batches in hand be committed, which saves the next owner from repeating them.
func (m *member) drain(ctx context.Context, partitions []int32) {
	m.update(func() { m.stopTaking(partitions) })
	ctx, cancel := context.WithTimeout(ctx, drainTimeout)
	defer cancel()
	m.await(ctx, func() bool {
		return !slices.ContainsFunc(partitions, func(p int32) bool { return m.claims[p] != nil && m.claims[p].inHand > 0 })
	})
}

func (m *member) stopTaking(partitions []int32) {
	for _, partition := range partitions {
		if claim := m.claims[partition]; claim != nil {
			claim.revoking = true
			for len(claim.queue) > 0 {
				m.pop(claim)
			}
		}
	}
}

func (m *member) end(partitions []int32) {
	m.update(func() {
		m.stopTaking(partitions)
		for _, partition := range partitions {
			if claim := m.claims[partition]; claim != nil {
				close(claim.ended)
				delete(m.claims, partition)
			}
		}
		m.Monitor.owns(m.claims)
	})
}

// load fills in the claims that appear in a batch for the first time.
func (m *member) load(ctx context.Context, batch []*Part) error {
	if !slices.ContainsFunc(batch, func(p *Part) bool { return !p.loaded }) {
		return nil
	}
	admin := kadm.NewClient(m.client)
	return m.Monitor.Retry(ctx, "read the group's offsets", func() error {
		commits, err := kafka.Commits(ctx, admin, m.Stage)
		if err != nil {
			return err
		}
		ends, err := kafka.Offsets(admin.ListEndOffsets(ctx, m.Stage.Topic))
		if err != nil {
			return err
		}
		for _, part := range batch {
			if !part.loaded {
				part.Metadata, part.Backlog, part.loaded = commits[part.Partition].Metadata, ends[part.Partition], true
			}
		}
		return nil
	})
}

// finish waits for a batch's output and commits it.
func (m *member) finish(ctx context.Context, item inFlight) error {
	if item.Wait != nil {
		if err := item.Wait(ctx); err != nil {
			return err
		}
	}
	uncommitted := slices.Clone(item.batch)
	err := m.Monitor.Retry(ctx, "commit", func() (err error) {
		uncommitted, err = m.commit(ctx, uncommitted)
		return err
	})
	if err != nil {
		return err
	}
	for _, part := range uncommitted {
		if item.Lost != nil {
			if err := item.Lost(ctx, part); err != nil {
				return err
			}
		}
	}
	m.update(func() {
		m.inHand--
		for _, part := range item.batch {
			part.inHand--
		}
	})
	return nil
}

var errClaimEnded = errors.New("a partition was lost before its commit")

// commit returns the parts that it did not commit. With no error, those are the ones whose claims have ended.
func (m *member) commit(ctx context.Context, parts []*Part) ([]*Part, error) {
	live, offsets := map[int32]*Part{}, map[int32]kgo.EpochOffset{}
	for _, part := range parts {
		if !part.Ended() {
			live[part.Partition], offsets[part.Partition] = part, kgo.EpochOffset{Epoch: -1, Offset: part.next}
		}
	}
	if len(live) == 0 {
		return parts, nil
	}
	// This runs once the request has its generation. A claim that is still live then belongs to that generation.
	ctx = kgo.PreCommitFnContext(ctx, func(request *kmsg.OffsetCommitRequest) error {
		for _, topic := range request.Topics {
			for i, p := range topic.Partitions {
				if live[p.Partition].Ended() {
					return errClaimEnded
				}
				topic.Partitions[i].Metadata = &live[p.Partition].Commit
			}
		}
		return nil
	})
	var failure error
	m.client.CommitOffsetsSync(ctx, map[string]map[int32]kgo.EpochOffset{m.Stage.Topic: offsets},
		func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, err error) {
			if failure = err; err != nil {
				return
			}
			for _, topic := range response.Topics {
				for _, p := range topic.Partitions {
					if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
						failure = fmt.Errorf("partition %d: %w", p.Partition, err)
					} else if part := live[p.Partition]; part != nil {
						m.Monitor.records.Add(float64(len(part.Records)))
						parts = slices.DeleteFunc(parts, func(other *Part) bool { return other == part })
					}
				}
			}
		})
	if failure == nil && slices.ContainsFunc(parts, func(p *Part) bool { return !p.Ended() }) {
		failure = errors.New("the broker left a partition out of its answer")
	}
	return parts, failure
}

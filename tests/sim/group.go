package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
)

var errFenced = errors.New("the group has given the partition to another member")

// group is a consumer group. A partition number has one owner in all lanes.
type group struct {
	world   *world
	stage   kafka.Stage
	members []*member
	// owners holds the claims that the group stands by, by partition number.
	owners map[int32]*ownership
}

// ownership is a member's claims of one partition number, one for each lane. The member may go on under it after the
// group has given the partition to another.
type ownership struct {
	member *member
	number int32
	claims map[string]*claim
}

type claim struct {
	*stage.Claim
	owner *ownership
	log   *partition
	// next is the offset of the first record that is in no batch yet.
	next int64
	// isDue says that records of the claim are waiting, and that it must be in a batch again.
	isDue bool
}

// member is the stage.Source of one run of a process. The scheduler picks each batch, in place of the timers and
// sizes of a real member.
type member struct {
	*process
	group *group
	// owned is what the member believes that it owns.
	owned []*ownership
	// waiting are the calls of Next that have no batch yet.
	waiting []*batchWait
	// unfinished are the batches that it has taken and not finished, with their claims.
	unfinished map[*stage.Batch][]*claim
}

type batchWait struct {
	ctx       context.Context
	topic     string
	scheduled bool
	batch     chan *stage.Batch
}

func (g *group) join(p *process) *member {
	m := &member{process: p, group: g, unfinished: map[*stage.Batch][]*claim{}}
	p.member = m
	g.members = append(g.members, m)
	g.rebalanceSoon()
	return m
}

func (m *member) leave() {
	m.group.members = slices.DeleteFunc(m.group.members, func(other *member) bool { return other == m })
	m.member = nil
	for _, o := range slices.Clone(m.owned) {
		m.group.takeAway(o)
		m.endClaims(o)
	}
}

// expel gives the member's partitions to others now, and tells the member after a delay.
func (m *member) expel(delay time.Duration) {
	for _, o := range m.owned {
		m.group.takeAway(o)
		m.world.after(delay, func() { m.endClaims(o) })
	}
}

func (g *group) takeAway(o *ownership) {
	if g.owners[o.number] == o {
		delete(g.owners, o.number)
		g.rebalanceSoon()
	}
}

func (m *member) endClaims(o *ownership) {
	if !slices.Contains(m.owned, o) {
		return
	}
	m.world.note(m.name, fmt.Sprint("knows that it has lost partition ", o.number))
	m.owned = slices.DeleteFunc(m.owned, func(other *ownership) bool { return other == o })
	for _, c := range o.claims {
		c.End()
	}
	m.group.rebalanceSoon()
}

// moveOne takes a partition from its owner, who either learns that at once or goes on as a zombie.
func (g *group) moveOne() {
	w := g.world
	o := g.owners[pick(w.scheduler, w.broker[g.stage.Topic]...).number]
	if o == nil || o.member.isStopping() {
		return
	}
	w.note(o.member.name, fmt.Sprint("LOSES partition ", o.number))
	g.takeAway(o)
	w.after(w.upTo(pick(w.scheduler, time.Millisecond, 8*time.Second)), func() { o.member.endClaims(o) })
}

func (g *group) rebalanceSoon() { g.world.after(g.world.upTo(500*time.Millisecond), g.rebalance) }

// rebalance gives each partition without an owner to a member that is awake and has no earlier claim of it.
func (g *group) rebalance() {
	w := g.world
	for _, log := range w.broker[g.stage.Topic] {
		if g.owners[log.number] != nil {
			continue
		}
		candidates := slices.DeleteFunc(slices.Clone(g.members), func(m *member) bool {
			hasClaim := slices.ContainsFunc(m.owned, func(o *ownership) bool { return o.number == log.number })
			return hasClaim || time.Now().Before(m.frozenUntil)
		})
		if len(candidates) > 0 {
			g.assign(log.number, pick(w.scheduler, candidates...))
		}
	}
}

func (g *group) assign(number int32, m *member) {
	o := &ownership{member: m, number: number, claims: map[string]*claim{}}
	for _, lane := range g.stage.Lanes() {
		log := g.world.broker[lane.Topic][number]
		c := &claim{Claim: stage.NewClaim(lane.Topic, number), owner: o, log: log, next: log.commit.Offset}
		c.Began = log.commit
		c.Backlog = log.end()
		o.claims[lane.Topic] = c
	}
	g.owners[number] = o
	m.owned = append(m.owned, o)
	g.world.logsChanged = true
	g.world.note(m.name, fmt.Sprint("gets partition ", number))
}

func (c *claim) isCurrent() bool { return c.owner.member.group.owners[c.owner.number] == c.owner }

// hasLateWork reports whether the member stores rows, and is at work on a partition that is no longer its own.
func (m *member) hasLateWork() bool {
	for _, claims := range m.unfinished {
		if slices.ContainsFunc(claims, func(c *claim) bool { return !c.isCurrent() }) {
			return m.group.stage.Name != kafka.Processor && m.group.stage.Name != kafka.Feed
		}
	}
	return false
}

// Next implements stage.Source.
func (m *member) Next(ctx context.Context, topic string) (*stage.Batch, error) {
	wait := &batchWait{ctx: ctx, topic: topic, batch: make(chan *stage.Batch, 1)}
	m.report(func() {
		m.waiting = append(m.waiting, wait)
		slices.SortFunc(m.waiting, func(a, b *batchWait) int { return len(a.topic) - len(b.topic) })
		m.world.logsChanged = true
	})
	select {
	case batch := <-wait.batch:
		return batch, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// claimsWithRecords returns the member's claims in a lane that have records to take, or are due.
func (m *member) claimsWithRecords(topic string) []*claim {
	var claims []*claim
	for _, o := range m.owned {
		if c := o.claims[topic]; c.next < c.log.end() || c.isDue {
			claims = append(claims, c)
		}
	}
	return claims
}

// scheduleBatches draws a time for each call of Next for which there are records.
func (m *member) scheduleBatches() {
	w := m.world
	for _, wait := range m.waiting {
		if wait.scheduled || wait.ctx.Err() != nil || len(m.claimsWithRecords(wait.topic)) == 0 {
			continue
		}
		wait.scheduled = true
		m.after(w.upTo(w.linger[wait.topic]), func() {
			wait.scheduled = false
			claims := m.claimsWithRecords(wait.topic)
			if wait.ctx.Err() == nil && len(claims) > 0 {
				m.waiting = slices.DeleteFunc(m.waiting, func(other *batchWait) bool { return other == wait })
				wait.batch <- m.takeBatch(wait.topic, claims)
			}
		})
	}
}

// takeBatch mostly takes all that there is, and otherwise some first records of some of the claims.
func (m *member) takeBatch(topic string, claims []*claim) *stage.Batch {
	w := m.world
	batch := &stage.Batch{Topic: topic}
	w.random.Shuffle(len(claims), func(i, j int) { claims[i], claims[j] = claims[j], claims[i] })
	takesAll := w.chance(0.7)
	if !takesAll {
		claims = claims[:1+w.random.IntN(len(claims))]
	}
	description := "take"
	for _, c := range claims {
		end := c.log.end()
		if !takesAll && end > c.next {
			end -= w.random.Int64N(end - c.next)
		}
		taken := &stage.PartitionBatch{Claim: c.Claim, Next: end, Leaving: c.isDue && w.chance(0.1)}
		c.isDue = false
		for _, record := range c.log.records[c.next:end] {
			if len(record.Value) > 0 {
				taken.Records = append(taken.Records, record)
			}
		}
		batch.Partitions = append(batch.Partitions, taken)
		description += fmt.Sprint(" ", c.log, "@", c.next, "..", end-1)
		c.next = end
		c.log.taken = max(c.log.taken, end)
	}
	m.unfinished[batch] = claims
	w.note(m.name, description)
	return batch
}

// Commit implements stage.Source.
func (m *member) Commit(
	ctx context.Context, topic string, partitions []*stage.PartitionBatch,
) ([]*stage.PartitionBatch, error) {
	name := "commit"
	for _, p := range partitions {
		name += fmt.Sprint(" ", topic, "/", p.Partition, "@", p.Commit().Offset)
	}
	var uncommitted []*stage.PartitionBatch
	apply := func() (err error) {
		for _, p := range partitions {
			owner := m.group.owners[p.Partition]
			if owner != nil && owner.claims[topic].Claim == p.Claim {
				m.world.commit(owner.claims[topic].log, p.Commit())
				continue
			}
			m.world.note(m.name, fmt.Sprint("  refused for partition ", p.Partition))
			uncommitted = append(uncommitted, p)
			if !p.Ended() {
				err = errFenced
			}
		}
		return err
	}
	err := m.call(ctx, &call{store: kafkaStore, name: name, write: true, apply: apply})
	if err != nil && !errors.Is(err, errFenced) {
		return partitions, err
	}
	return uncommitted, err
}

// Finished implements stage.Source.
func (m *member) Finished(batch *stage.Batch) {
	m.report(func() {
		for i, c := range m.unfinished[batch] {
			if waiting := batch.Partitions[i].Waiting; waiting.Records > 0 {
				m.after(max(time.Until(waiting.Until), 0), func() {
					c.isDue = true
					m.world.logsChanged = true
				})
			}
		}
		delete(m.unfinished, batch)
	})
}

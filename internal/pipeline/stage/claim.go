package stage

import (
	"sync/atomic"

	"github.com/tracefold/tracefold/internal/client/kafka"
)

// Claim is one period of owning one partition of one lane. The same partition, assigned again, is another Claim.
type Claim struct {
	Topic     string
	Partition int32
	// Began is the commit from which the period began. It is zero if there was none.
	Began kafka.Commit
	// Backlog is where the partition ended when the period began. An earlier owner may have handled records before it.
	Backlog int64

	ended atomic.Bool
	// loaded is set, by the lane's loop, once Began and Backlog are.
	loaded bool
	// expected is the offset with which the next batch should begin. It belongs to the lane's loop too.
	expected int64
	// The member's mutex guards the rest.
	queue    []queued
	inHand   int
	revoking bool
}

// NewClaim begins a period of owning a partition.
func NewClaim(topic string, partition int32) *Claim {
	return &Claim{Topic: topic, Partition: partition}
}

// End ends the period. Only the claim's source calls it.
func (c *Claim) End() { c.ended.Store(true) }

// Ended reports whether the partition has been given up or lost. Nothing of it can be committed any more.
func (c *Claim) Ended() bool { return c.ended.Load() }

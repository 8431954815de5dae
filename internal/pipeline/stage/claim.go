package stage

import (
	"sync/atomic"
	"time"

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

	// loaded says that Began and Backlog are set. expected is the offset with which the next batch should begin.
	// Only the goroutine that takes the lane's batches uses these two.
	loaded   bool
	expected int64

	// The member's mutex guards the rest.
	queue []queuedRecord
	// unfinished counts the batches that have records of the claim and are not finished.
	unfinished int
	// revoking says that the partition is being given up, so no more of its records are queued.
	revoking bool
	// next is the offset that follows the records which have been taken.
	next int64
	// commitIsHeldBack says that the last commit had to stop at a waiting record.
	commitIsHeldBack bool
	// recheckAt is when the claim must be in a batch again for that reason. It is zero while the claim is in one.
	recheckAt time.Time
}

// NewClaim begins a period of owning a partition.
func NewClaim(topic string, partition int32) *Claim {
	return &Claim{Topic: topic, Partition: partition}
}

// End ends the period. Only the claim's source calls it.
func (c *Claim) End() { c.ended.Store(true) }

// Ended reports whether the partition has been given up or lost. Nothing of it can be committed any more.
func (c *Claim) Ended() bool { return c.ended.Load() }

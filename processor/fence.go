package processor

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
)

// fence makes sure that we own the partitions of a batch. For each partition that is new to us, it sends a barrier to
// every table and waits until the writers have passed it. From then on, everything that earlier owners sent is either
// stored or dropped, so a lookup sees the truth. A table whose writer does not get there counts as blocked.
// Package fence has the writers' side.
func (h *handler) fence(ctx context.Context, batch []*stage.PartitionBatch) error {
	var owners []*ownership
	switch count := h.Catalog.PartitionCount(); {
	case count == 0:
		return errors.New("the catalog names no partitions: run `tracefold migrate`")
	case h.partitionCount == 0:
		// With fewer partitions our keys had other homes, so every partition is told the count.
		h.partitionCount = count
		for partition := range count {
			owners = append(owners, &ownership{partition: partition, partitionCount: count})
		}
	case h.partitionCount != count:
		return stage.ErrStartOver
	}
	for _, records := range batch {
		if owner := h.takeOwnership(records.Claim); owner != nil {
			owners = append(owners, owner)
		}
	}
	var barriers []envelope
	for _, owner := range owners {
		barrier := owner.newChange()
		barrier.Barrier = true
		for _, table := range kafka.Tables {
			barriers = append(barriers, h.address(owner, table, avro.Changes.Append(nil, &barrier)))
		}
	}
	sent := new(shipment)
	h.send(sent, barriers)
	_, err := h.awaitStored(ctx, sent)
	return err
}

// takeOwnership returns a new ownership of the claim's partition, or nil if none is needed.
func (h *handler) takeOwnership(claim *stage.Claim) *ownership {
	// A partition that has been created but is not in use is no key's home yet.
	if claim.Partition >= h.partitionCount {
		return nil
	}
	if owner := h.owned[claim.Partition]; owner != nil && owner.join(claim) {
		return nil
	}
	owner := &ownership{
		partition:      claim.Partition,
		partitionCount: h.partitionCount,
		token:          rand.Uint64() | 1,
		claims:         []*stage.Claim{claim},
	}
	h.owned[claim.Partition] = owner
	return owner
}

// ownership is one period of owning a pointer partition, in both lanes.
type ownership struct {
	partition, partitionCount int32
	// token is what the writers know the ownership by. It is 0 in a barrier that only announces the partition count.
	token uint64

	mu sync.Mutex
	// claims has at most one claim for each lane.
	claims []*stage.Claim
}

func (o *ownership) newChange() avro.Change {
	return avro.Change{Owner: o.token, PartitionCount: o.partitionCount}
}

// join reports whether a claim belongs to the ownership. It adds the first claim of the other lane, unless the
// partition has been lost meanwhile.
func (o *ownership) join(claim *stage.Claim) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if slices.Contains(o.claims, claim) {
		return true
	}
	for _, earlier := range o.claims {
		if earlier.Ended() || earlier.Topic == claim.Topic {
			return false
		}
	}
	o.claims = append(o.claims, claim)
	return true
}

// isOver reports whether nothing that was handled under the ownership can be committed any more.
func (o *ownership) isOver() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, claim := range o.claims {
		if !claim.Ended() {
			return false
		}
	}
	return len(o.claims) > 0
}

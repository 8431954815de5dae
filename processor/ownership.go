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

// ownership is one period of owning a pointer partition, in both lanes, under a token that the writers know it by.
type ownership struct {
	partition, layout int32
	// token is 0 where a barrier only announces the layout.
	token uint64

	mu     sync.Mutex
	claims []*stage.Claim
}

// covers reports whether claim belongs to the ownership, and adds it if it is the other lane's.
func (o *ownership) covers(claim *stage.Claim) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if slices.Contains(o.claims, claim) {
		return true
	}
	if slices.ContainsFunc(o.claims, func(c *stage.Claim) bool { return c.Ended() || c.Topic == claim.Topic }) {
		return false
	}
	o.claims = append(o.claims, claim)
	return true
}

// over reports whether nothing that was handled under the ownership can be committed any more.
func (o *ownership) over() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.claims) > 0 && !slices.ContainsFunc(o.claims, func(c *stage.Claim) bool { return !c.Ended() })
}

// takeOwnership sends a barrier to every table for each partition that is new to us, and waits until the writers
// have passed it. From then on all that earlier owners sent is either stored or dropped, so a lookup sees the truth.
// A run's first barriers go to all partitions, because under an earlier layout our keys had other homes.
func (r *run) takeOwnership(ctx context.Context, batch []*stage.PartitionBatch) error {
	var owners []*ownership
	switch layout := r.Catalog.PartitionCount(); {
	case layout == 0:
		return errors.New("the catalog names no partitions: run `tracefold migrate`")
	case r.layout == 0:
		r.layout = layout
		for partition := range layout {
			owners = append(owners, &ownership{partition: partition, layout: layout})
		}
	case r.layout != layout:
		return stage.ErrStartOver
	}
	for _, part := range batch {
		// A partition beyond the layout is no key's home yet.
		if owner := r.owned[part.Partition]; part.Partition < r.layout && (owner == nil || !owner.covers(part.Claim)) {
			owner = &ownership{partition: part.Partition, layout: r.layout, token: rand.Uint64() | 1, claims: []*stage.Claim{part.Claim}}
			r.owned[part.Partition], owners = owner, append(owners, owner)
		}
	}
	var barriers []envelope
	for _, owner := range owners {
		for _, table := range kafka.Tables {
			barrier := avro.Change{Owner: owner.token, PartitionCount: owner.layout, Barrier: true}
			barriers = append(barriers, r.out.address(owner, table, avro.Changes.Append(nil, &barrier)))
		}
	}
	sent := new(shipment)
	r.out.queue(sent, barriers)
	return r.out.awaitStored(ctx, sent)
}

package processor

import (
	"context"
	"maps"
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/kafka"
	"github.com/tracefold/tracefold/internal/stage"
)

// ownership is one period of owning a pointer partition, under a token that the writers know it by.
type ownership struct {
	*stage.Claim
	token uint64
}

// takeOwnership sends a barrier to every table for each partition that is new to us, and waits until the writers
// have passed it. From then on all that earlier owners sent is either stored or dropped, so a lookup sees the truth.
func (r *run) takeOwnership(ctx context.Context, batch []*stage.Part) error {
	var barriers []envelope
	for _, part := range batch {
		if r.owned[part.Claim] != nil {
			continue
		}
		maps.DeleteFunc(r.owned, func(old *stage.Claim, _ *ownership) bool { return old.Partition == part.Partition })
		owner := &ownership{part.Claim, rand.Uint64()}
		r.owned[part.Claim] = owner
		for _, table := range kafka.Tables {
			barriers = append(barriers, r.out.address(owner, table, avro.Changes.Append(nil,
				&avro.Change{Source: part.Partition, Owner: owner.token, Barrier: true})))
		}
	}
	if len(barriers) == 0 {
		return nil
	}
	sent := new(shipment)
	r.out.queue(sent, barriers)
	return r.out.awaitStored(ctx, sent)
}

// envelope is a record of a row topic, with whom it is from.
type envelope struct {
	route
	record *kgo.Record
}

// route is the way from one pointer partition to one table. All its records go to one row partition, in order.
type route struct {
	owner     *ownership
	table     string
	partition int32
}

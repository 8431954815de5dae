package processor

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// grouping is a batch, sorted by entity.
type grouping struct {
	// jobs has one job for each entity, which is pinned in the cache.
	jobs  []*job
	byKey map[cacheKey]*job
	// forwards are the pointers that must be handled elsewhere, addressed to that place.
	forwards []*kgo.Record
	// released are the waiters whose pointers have joined the batch.
	released []*waiter
}

// group sorts a batch's pointers by entity, together with the earlier pointers whose wait for a root is over.
func (h *handler) group(ctx context.Context, batch []*stage.PartitionBatch) (*grouping, error) {
	g := &grouping{byKey: map[cacheKey]*job{}}
	h.rejoin(g, h.endDueWaits(batch))
	for _, partition := range batch {
		rewoundUntil := h.rewindEnd(partition)
		for _, record := range partition.Records {
			pointer := new(avro.Pointer)
			decode := func(value []byte) error { return decodePointer(value, pointer) }
			ok, err := h.deadLetters.Decode(ctx, h.producer, record, decode)
			if err != nil {
				return nil, err
			}
			if !ok {
				continue
			}
			pointer.Force = pointer.Force || record.Offset < rewoundUntil
			j := h.assign(g, delivery{claim: partition.Claim, record: record, pointer: pointer})
			if j != nil && endsWaits(pointer) {
				h.rejoin(g, h.endWaitsOf(j))
			}
		}
	}
	return g, nil
}

// rejoin puts the pointers of released waiters in the batch.
func (h *handler) rejoin(g *grouping, released []*waiter) {
	g.released = append(g.released, released...)
	for _, w := range released {
		pointer := new(avro.Pointer)
		_ = avro.Pointers.Decode(w.record.Value, pointer) // It was decoded before it began to wait.
		h.assign(g, delivery{claim: w.claim, record: w.record, pointer: pointer, hasWaited: true, frame: w.frame})
		w.frame = nil
	}
}

// assign gives a delivery to its entity's job, and returns that job. It returns nil for a pointer that is forwarded.
func (h *handler) assign(g *grouping, d delivery) *job {
	if forward := h.forward(d.pointer, d.record); forward != nil {
		g.forwards = append(g.forwards, forward)
		return nil
	}
	key := cacheKey{h.owned[d.claim.Partition], entity.StateKey(d.pointer)}
	j := g.byKey[key]
	if j == nil {
		j = &job{entry: h.cache.pin(key)}
		g.byKey[key] = j
		g.jobs = append(g.jobs, j)
	}
	j.deliveries = append(j.deliveries, d)
	return j
}

// decodePointer treats an unknown kind like an unknown schema, so that the pointer waits for an upgrade.
func decodePointer(value []byte, pointer *avro.Pointer) error {
	if err := avro.Pointers.Decode(value, pointer); err != nil {
		return err
	}
	if entity.KeyOf(pointer).Table() == "" {
		return fmt.Errorf("%w (a pointer of kind %q)", avro.ErrUnknownSchema, pointer.Kind)
	}
	return nil
}

// forward returns nil for a pointer that is ours to handle. It sends on the pointer of a paused tenant, and a pointer
// whose key has moved since partitions were added. So producers need not all learn of either at the same moment.
func (h *handler) forward(pointer *avro.Pointer, record *kgo.Record) *kgo.Record {
	key := kafka.RecordKey(pointer.ProjectID, pointer.EntityID)
	// Only the overflow lane takes pointers of any age. The sweeper relies on the main lane being in order of time.
	topic := h.Kafka.Overflow()
	partition := kafka.Home(key, h.partitionCount)
	if h.Catalog.Tenant(pointer.ProjectID).Paused {
		topic, partition = h.Kafka.Held(), 0
	} else if partition == record.Partition {
		return nil
	}
	return &kgo.Record{Topic: topic, Partition: partition, Key: key, Value: avro.Pointers.Append(nil, pointer)}
}

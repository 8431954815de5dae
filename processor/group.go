package processor

import (
	"context"
	"fmt"
	"maps"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// commitFormat is the metadata of a processor's commit: its own offset, and the end of the rewind that is under way.
const commitFormat = "next=%d rewound=%d"

// group sorts the batch's pointers into one job for each entity, and pins each entity in the cache.
// It also returns the pointers that must be handled elsewhere, addressed to that place.
func (h *handler) group(
	ctx context.Context, batch []*stage.PartitionBatch,
) (jobs []*job, forwards []*kgo.Record, err error) {
	byKey := map[cacheKey]*job{}
	for _, partition := range batch {
		rewoundUntil := h.rewindEnd(partition.Claim)
		partition.Commit = fmt.Sprintf(commitFormat, partition.Next, rewoundUntil)
		for _, record := range partition.Records {
			pointer := new(avro.Pointer)
			decode := func(value []byte) error { return decodePointer(value, pointer) }
			ok, err := h.deadLetters.Decode(ctx, h.producer, record, decode)
			if err != nil {
				return nil, nil, err
			}
			if !ok {
				continue
			}
			pointer.Force = pointer.Force || record.Offset < rewoundUntil
			if forward := h.forward(pointer, record); forward != nil {
				forwards = append(forwards, forward)
				continue
			}
			key := cacheKey{h.owned[partition.Partition], entity.StateKey(pointer)}
			j := byKey[key]
			if j == nil {
				j = &job{entry: h.cache.pin(key)}
				byKey[key] = j
				jobs = append(jobs, j)
			}
			j.deliveries = append(j.deliveries, delivery{record: record, pointer: pointer})
		}
	}
	return jobs, forwards, nil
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

// rewindEnd returns the offset up to which a partition's pointers are being handled again at someone's wish, or 0.
//
// A processor's commit repeats its offset in its metadata. If the two differ, someone else has moved the offset, with
// whichever tool, and the whole backlog counts as rewound. The metadata also carries a rewind on to the next owner.
func (h *handler) rewindEnd(claim *stage.Claim) int64 {
	if until, known := h.rewoundUntil[claim]; known {
		return until
	}
	var next, until int64
	_, err := fmt.Sscanf(claim.Began.Metadata, commitFormat, &next, &until)
	if err != nil || next != claim.Began.Offset {
		until = claim.Backlog
	}
	maps.DeleteFunc(h.rewoundUntil, func(earlier *stage.Claim, _ int64) bool {
		return earlier.Topic == claim.Topic && earlier.Partition == claim.Partition
	})
	h.rewoundUntil[claim] = until
	return until
}

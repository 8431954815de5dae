package processor

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/deadletter"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// plan groups the batch's pointers by entity, and pins each entity in the cache.
// It also returns the pointers that must be handled elsewhere, addressed to there.
func (r *run) plan(ctx context.Context, batch []*stage.PartitionBatch) (jobs []*job, forwards []*kgo.Record, err error) {
	byKey := map[cacheKey]*job{}
	for _, part := range batch {
		rewound := r.rewindOf(part.Claim)
		part.Commit = rewound.metadata(part.Next)
		for _, record := range part.Records {
			var p avro.Pointer
			err := avro.Pointers.Decode(record.Value, &p)
			key := cacheKey{r.owned[part.Partition], entity.KeyOf(&p)}
			if err == nil && key.Table() == "" {
				err = fmt.Errorf("%w (a pointer of kind %q)", avro.ErrUnknownSchema, p.Kind)
			}
			if errors.Is(err, avro.ErrUnknownSchema) {
				return nil, nil, err
			}
			if err != nil {
				if err := r.dead.Send(ctx, r.client, deadletter.Letter{Record: record, Cause: err.Error()}); err != nil {
					return nil, nil, err
				}
				continue
			}
			p.Force = p.Force || record.Offset < int64(rewound)
			if forward := r.forward(&p, record); forward != nil {
				forwards = append(forwards, forward)
				continue
			}
			j := byKey[key]
			if j == nil {
				j = &job{entry: r.cache.pin(key)}
				byKey[key], jobs = j, append(jobs, j)
			}
			j.pointers, j.records = append(j.pointers, p), append(j.records, record)
			if p.Kind == avro.KindRunItems {
				jobs = r.linkSpans(key, record, byKey, jobs)
			}
		}
	}
	return jobs, forwards, nil
}

// forward sends on the pointer of a paused tenant, and one whose key has had another home since partitions were
// added. So producers need not all learn of either at the same moment. It returns nil for a pointer that is ours.
func (r *run) forward(p *avro.Pointer, record *kgo.Record) *kgo.Record {
	key := kafka.RecordKey(p.ProjectID, p.EntityID)
	// A pointer of any age may enter the overflow lane. The sweeper takes the main one to be in order of time.
	topic, partition := r.Kafka.Overflow(), kafka.Home(key, r.layout)
	if r.Catalog.Tenant(p.ProjectID).Paused {
		topic, partition = r.Kafka.Held(), 0
	} else if partition == record.Partition {
		return nil
	}
	return &kgo.Record{Topic: topic, Partition: partition, Key: key, Value: avro.Pointers.Append(nil, p)}
}

// rewind is the offset up to which a partition's pointers are being handled again at someone's wish, or 0.
type rewind int64

const commitFormat = "next=%d rewound=%d"

// rewindOf finds out whether the offset was moved by anyone but a processor, whichever tool they used: our own
// commits repeat their offset in their metadata. They also carry a rewind on to the next owner.
func (r *run) rewindOf(claim *stage.Claim) rewind {
	until, known := r.rewinds[claim]
	if !known {
		var next int64
		if _, err := fmt.Sscanf(claim.Began.Metadata, commitFormat, &next, &until); err != nil || next != claim.Began.Offset {
			until = rewind(claim.Backlog)
		}
		maps.DeleteFunc(r.rewinds, func(old *stage.Claim, _ rewind) bool {
			return old.Topic == claim.Topic && old.Partition == claim.Partition
		})
		r.rewinds[claim] = until
	}
	return until
}

func (until rewind) metadata(next int64) string { return fmt.Sprintf(commitFormat, next, until) }

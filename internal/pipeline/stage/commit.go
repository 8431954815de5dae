package stage

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var errClaimEnded = errors.New("a partition was lost before its commit")

// Commit implements Source.
func (m *member) Commit(ctx context.Context, topic string, partitions []*PartitionBatch) ([]*PartitionBatch, error) {
	live := map[int32]*PartitionBatch{}
	offsets := map[int32]kgo.EpochOffset{}
	for _, p := range partitions {
		if !p.Ended() {
			live[p.Partition] = p
			offsets[p.Partition] = kgo.EpochOffset{Epoch: -1, Offset: p.Commit().Offset}
		}
	}
	if len(live) == 0 {
		return partitions, nil
	}
	// This runs once the request has its generation. A claim that is still live then belongs to that generation.
	ctx = kgo.PreCommitFnContext(ctx, func(request *kmsg.OffsetCommitRequest) error {
		for _, requested := range request.Topics {
			for i, p := range requested.Partitions {
				if live[p.Partition].Ended() {
					return errClaimEnded
				}
				requested.Partitions[i].Metadata = new(live[p.Partition].Commit().Metadata)
			}
		}
		return nil
	})
	var response *kmsg.OffsetCommitResponse
	var failure error
	m.client.CommitOffsetsSync(ctx, map[string]map[int32]kgo.EpochOffset{topic: offsets},
		func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, r *kmsg.OffsetCommitResponse, err error) {
			response, failure = r, err
		})
	if failure != nil {
		return partitions, failure
	}

	uncommitted := slices.Clone(partitions)
	for _, answered := range response.Topics {
		for _, p := range answered.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				failure = fmt.Errorf("partition %d: %w", p.Partition, err)
				continue
			}
			uncommitted = slices.DeleteFunc(uncommitted, func(b *PartitionBatch) bool { return b == live[p.Partition] })
		}
	}
	if failure == nil && slices.ContainsFunc(uncommitted, func(p *PartitionBatch) bool { return !p.Ended() }) {
		failure = errors.New("the broker left a partition out of its answer")
	}
	return uncommitted, failure
}

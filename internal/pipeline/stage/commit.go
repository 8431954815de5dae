package stage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// finish waits for a batch's output and commits it.
func (m *member) finish(ctx context.Context, l *lane, item inFlight) error {
	if item.Wait != nil {
		if err := item.Wait(ctx); err != nil {
			return err
		}
	}
	uncommitted := slices.Clone(item.batch)
	err := m.Monitor.Retry(ctx, "commit", func() (err error) {
		uncommitted, err = m.commit(ctx, l.Topic, uncommitted)
		return err
	})
	if err != nil {
		return err
	}
	for _, part := range uncommitted {
		if item.Lost != nil {
			if err := item.Lost(ctx, part); err != nil {
				return err
			}
		}
	}
	m.Monitor.crashed(false)
	m.update(func() {
		if l.allowed > 0 {
			m.adapt(l, time.Since(item.since))
		}
		l.inHand, l.inFlight = l.inHand-1, l.inFlight-item.weight
		for _, part := range item.batch {
			part.inHand--
		}
	})
	return nil
}

var errClaimEnded = errors.New("a partition was lost before its commit")

// commit returns the parts that it did not commit. With no error, those are the ones whose claims have ended.
func (m *member) commit(ctx context.Context, topic string, parts []*PartitionBatch) ([]*PartitionBatch, error) {
	live, offsets := map[int32]*PartitionBatch{}, map[int32]kgo.EpochOffset{}
	for _, part := range parts {
		if !part.Ended() {
			live[part.Partition], offsets[part.Partition] = part, kgo.EpochOffset{Epoch: -1, Offset: part.Next}
		}
	}
	if len(live) == 0 {
		return parts, nil
	}
	// This runs once the request has its generation. A claim that is still live then belongs to that generation.
	ctx = kgo.PreCommitFnContext(ctx, func(request *kmsg.OffsetCommitRequest) error {
		for _, asked := range request.Topics {
			for i, p := range asked.Partitions {
				if live[p.Partition].Ended() {
					return errClaimEnded
				}
				asked.Partitions[i].Metadata = &live[p.Partition].Commit
			}
		}
		return nil
	})
	var failure error
	m.client.CommitOffsetsSync(ctx, map[string]map[int32]kgo.EpochOffset{topic: offsets},
		func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, err error) {
			if failure = err; err != nil {
				return
			}
			for _, answered := range response.Topics {
				for _, p := range answered.Partitions {
					if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
						failure = fmt.Errorf("partition %d: %w", p.Partition, err)
					} else if part := live[p.Partition]; part != nil {
						m.Monitor.report(func(s *Status) { s.Records += int64(len(part.Records)) })
						parts = slices.DeleteFunc(parts, func(other *PartitionBatch) bool { return other == part })
					}
				}
			}
		})
	if failure == nil && slices.ContainsFunc(parts, func(p *PartitionBatch) bool { return !p.Ended() }) {
		failure = errors.New("the broker left a partition out of its answer")
	}
	return parts, failure
}

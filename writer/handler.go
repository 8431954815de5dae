package writer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/pipeline/fence"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
)

// handler is the state of one unbroken membership of the group. R is the type of its table's rows.
type handler[R any] struct {
	*Writer
	table    table[R]
	producer kafka.Producer
	fences   map[int32]*claimFence
}

// claimFence is the fence of a partition, as it has moved since the claim began.
type claimFence struct {
	claim *stage.Claim
	fence fence.Fence
}

func (t table[R]) newHandler(writer *Writer, producer kafka.Producer) stage.Handler {
	h := &handler[R]{Writer: writer, table: t, producer: producer, fences: map[int32]*claimFence{}}
	return h.handle
}

// item is one write of a change, decoded.
type item[R any] struct {
	*avro.Write
	// rows holds the write's row, if it has one, and then its tombstones.
	rows []R

	partition *stage.PartitionBatch
	record    *kgo.Record
	// index is the write's position in its change, and origins are the pointers that led to the change.
	index   int
	origins []avro.Pointer

	stagedAt row.Time
	// maybeRepeated says that the rows may be in the table twice.
	maybeRepeated bool
	// dropped says that the write is deleted, or has become a dead letter.
	dropped bool
}

// handle starts to store a batch and returns, so that the next batch can be decoded meanwhile.
func (h *handler[R]) handle(ctx context.Context, batch []*stage.PartitionBatch) (stage.Pending, error) {
	items, err := h.decodeBatch(ctx, batch)
	if err != nil {
		return stage.Pending{}, err
	}
	stored := make(chan error, 1)
	go func() {
		defer prometheus.NewTimer(h.flushDuration).ObserveDuration()
		stored <- h.store(ctx, items)
	}()
	return stage.Pending{
		// Notices go out in the order of the batches, so none is acted on before an earlier row is stored.
		Wait: func(ctx context.Context) error {
			if err := <-stored; err != nil {
				return err
			}
			return h.sendNotices(ctx, items)
		},
		Lost: func(ctx context.Context, partition *stage.PartitionBatch) error {
			lost := slices.DeleteFunc(slices.Clone(items), func(it *item[R]) bool { return it.partition != partition })
			if err := h.reportLoss(ctx, lost); err != nil {
				return err
			}
			// A deletion's last check has waited only for the partition's new owner, so it may have missed our
			// insert. Looking the items up again files a new request for those that are deleted.
			return h.Monitor.Retry(ctx, "look up deletions", func() error { return h.dropDeleted(ctx, lost) })
		},
	}, nil
}

// decodeBatch returns the writes that pass the fences, and has each fence committed with its partition's offset.
func (h *handler[R]) decodeBatch(ctx context.Context, batch []*stage.PartitionBatch) ([]*item[R], error) {
	var items []*item[R]
	for _, partition := range batch {
		partitionFence := h.fenceOf(partition.Claim)
		for _, record := range partition.Records {
			_, err := h.deadLetters.Decode(ctx, h.producer, record, func([]byte) error {
				decoded, err := h.decodeRecord(ctx, partition, partitionFence, record)
				items = append(items, decoded...)
				return err
			})
			if err != nil {
				return nil, err
			}
		}
		partition.Metadata = partitionFence.String()
	}
	return items, nil
}

// fenceOf returns the fence of a claim's partition. A new claim starts from the fence that was last committed.
func (h *handler[R]) fenceOf(claim *stage.Claim) *fence.Fence {
	current := h.fences[claim.Partition]
	if current == nil || current.claim != claim {
		current = &claimFence{claim: claim, fence: fence.Parse(claim.Began.Metadata)}
		h.fences[claim.Partition] = current
	}
	return &current.fence
}

// decodeRecord returns all writes of a record, or none if the record is fenced off or any of it cannot be decoded.
func (h *handler[R]) decodeRecord(
	ctx context.Context, partition *stage.PartitionBatch, partitionFence *fence.Fence, record *kgo.Record,
) ([]*item[R], error) {
	var change avro.Change
	if err := avro.Changes.Decode(record.Value, &change); err != nil {
		return nil, err
	}
	if !partitionFence.Admit(&change) {
		h.fencedRecords.Inc()
		return nil, nil
	}
	if change.Object != "" {
		if err := h.fetch(ctx, &change); err != nil {
			return nil, err
		}
	}
	items := make([]*item[R], len(change.Writes))
	for i := range change.Writes {
		rows, err := h.table.decode(&change.Writes[i])
		if err != nil {
			return nil, err
		}
		items[i] = &item[R]{
			Write:     &change.Writes[i],
			rows:      rows,
			partition: partition,
			record:    record,
			index:     i,
			origins:   change.Origins,
			// The partition's previous owner may have inserted the record and died before its commit.
			maybeRepeated: record.Offset < partition.Backlog,
		}
	}
	return items, nil
}

// fetch replaces a change that travelled by reference with the change in its object. It waits out an outage, but not
// a missing object.
func (h *handler[R]) fetch(ctx context.Context, change *avro.Change) error {
	var data []byte
	var readErr error
	err := h.Monitor.Retry(ctx, "read a large row", func() error {
		data, readErr = h.Raw.Objects.Get(ctx, change.Object, 0, -1)
		if errors.Is(readErr, objstore.ErrNotFound) || errors.Is(readErr, objstore.ErrInvalidKey) {
			return nil
		}
		return readErr
	})
	if err != nil {
		return err
	}
	if readErr != nil {
		return fmt.Errorf("read %s: %w", change.Object, readErr)
	}
	*change = avro.Change{}
	return avro.Changes.Decode(data, change)
}

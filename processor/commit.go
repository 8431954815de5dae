package processor

import (
	"fmt"
	"maps"
	"time"

	"github.com/tracefold/tracefold/internal/pipeline/stage"
)

// commitFormat is the metadata of a processor's commit: its own offset, and the end of the rewind that is under way.
const commitFormat = "next=%d rewound=%d"

// commitOf returns a function that says what is to be committed for a batch. It is called once the batch is stored,
// when the handler may be at work on another.
func (h *handler) commitOf(batch []*stage.PartitionBatch) (prepare func()) {
	rewoundUntil := make([]int64, len(batch))
	for i, partition := range batch {
		rewoundUntil[i] = h.rewindEnd(partition)
	}
	return func() {
		waiting := h.waiting.waitingBefore(batch, time.Now())
		for i, partition := range batch {
			partition.Waiting = waiting[partition.Claim]
			partition.Metadata = fmt.Sprintf(commitFormat, partition.Commit().Offset, rewoundUntil[i])
		}
	}
}

// rewindEnd returns the offset up to which a partition's pointers are being handled again at someone's wish, or 0.
//
// A processor's commit repeats its offset in its metadata. If the two differ, someone else has moved the offset, with
// whichever tool, and the whole backlog counts as rewound. The metadata also carries a rewind on to the next owner.
func (h *handler) rewindEnd(first *stage.PartitionBatch) int64 {
	claim := first.Claim
	if until, known := h.rewoundUntil[claim]; known {
		return until
	}
	var next, until int64
	_, err := fmt.Sscanf(claim.Began.Metadata, commitFormat, &next, &until)
	if isMoved := err != nil || next != claim.Began.Offset; isMoved && !h.isFirstUse(first) {
		until = claim.Backlog
	}
	maps.DeleteFunc(h.rewoundUntil, func(earlier *stage.Claim, _ int64) bool {
		return earlier.Topic == claim.Topic && earlier.Partition == claim.Partition
	})
	h.rewoundUntil[claim] = until
	return until
}

// isFirstUse reports whether a partition has no commit only because it has had no pointer before. Had someone deleted
// its commit, the stage would have been stopped for that, and the first pointer would be older than this handler.
func (h *handler) isFirstUse(first *stage.PartitionBatch) bool {
	hasCommit := first.Began.Offset > 0 || first.Began.Metadata != ""
	return !hasCommit && len(first.Records) > 0 && first.Records[0].Timestamp.After(h.startedAt)
}

package gaps

import (
	"fmt"
	"time"

	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

// noCommit stands for the offset of a group that has none.
const noCommit = -1

// position is what Kafka says of a partition now, and of the group that reads it.
type position struct{ start, commit, end int64 }

// reached returns the offset before which nothing waits any more.
func (p position) reached() int64 { return max(p.start, p.commit) }

// topicView is what Kafka says of a topic now.
type topicView struct {
	id         string
	partitions map[int32]position
}

// checkpoint is what was last known. It lies in the bucket, where it outlives both Kafka and ClickHouse.
type checkpoint struct {
	// Installation names this installation's row in ClickHouse, and Sequence is the last that the row was given.
	Installation string `json:"installation"`
	Sequence     uint64 `json:"sequence"`
	// StoredThrough is a time before which every event that arrived is in all of its tables, or zero.
	StoredThrough time.Time            `json:"storedThrough,omitzero"`
	Topics        map[string]topicMark `json:"topics"`
}

// topicMark is what was last known of a topic.
type topicMark struct {
	ID string `json:"id"`
	// Numbering counts the times that the topic's offsets have begun anew.
	Numbering  int64                   `json:"numbering"`
	Partitions map[int32]partitionMark `json:"partitions"`
}

// partitionMark is what was last known of a partition.
type partitionMark struct {
	// Handled is the offset before which every record has been handled or reported. A rewind does not lower it.
	Handled int64 `json:"handled"`
	Commit  int64 `json:"commit"`
	End     int64 `json:"end"`
}

// compare returns what a topic has lost since it was marked, and its new mark. The gaps have no times yet.
// A topic that was never marked has a zero mark.
func compare(topic string, mark topicMark, now topicView) (found []catalog.Gap, next topicMark) {
	marked := mark.Partitions != nil
	lose := func(cause string, partition int32, from, to int64) {
		found = append(found, catalog.Gap{
			ID:    fmt.Sprintf("%s/%d/%d/%s/%d", topic, mark.Numbering, partition, cause, from),
			Cause: cause, Topic: topic, Partition: partition, FromOffset: from, ToOffset: to, Numbering: mark.Numbering,
		})
	}
	next = topicMark{ID: now.id, Numbering: mark.Numbering, Partitions: map[int32]partitionMark{}}
	kept := map[int32]partitionMark{}
	for partition, was := range mark.Partitions {
		end := now.partitions[partition].end
		switch {
		case mark.ID != now.id:
			lose(catalog.GapRemade, partition, was.Handled, was.End)
		case end < was.End:
			lose(catalog.GapWentBack, partition, min(was.Handled, end), was.End)
		default:
			kept[partition] = was
		}
	}
	if len(found) > 0 {
		next.Numbering++
	}
	for partition, at := range now.partitions {
		handled := max(kept[partition].Handled, min(at.commit, at.end))
		// With neither a mark nor a commit, nothing says that the records before the start were ever needed.
		if handled < at.start && (marked || at.commit != noCommit) {
			lose(catalog.GapTrimmed, partition, handled, at.start)
		}
		next.Partitions[partition] = partitionMark{Handled: max(handled, at.start), Commit: at.commit, End: at.end}
	}
	return found, next
}

// entryFor returns the catalog's entry for a gap that was found, and whether that differs from the known entries.
// A partition that keeps losing records has one open gap, which grows.
func entryFor(known []catalog.Gap, found catalog.Gap) (entry catalog.Gap, changed bool) {
	for _, gap := range known {
		if gap.ID == found.ID && found.ToOffset <= gap.ToOffset {
			return gap, false
		}
	}
	for _, gap := range known {
		samePlace := gap.Topic == found.Topic && gap.Partition == found.Partition && gap.Numbering == found.Numbering
		if samePlace && gap.ClosedAt.IsZero() && gap.Cause == catalog.GapTrimmed && found.Cause == catalog.GapTrimmed {
			grows := found.ToOffset > gap.ToOffset
			gap.ToOffset = max(gap.ToOffset, found.ToOffset)
			return gap, grows
		}
	}
	return found, true
}

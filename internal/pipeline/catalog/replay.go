package catalog

import (
	"time"

	"github.com/tracefold/tracefold/internal/client/kafka"
)

// replayKind is the one kind that stays out of the bucket. A replay's progress changes often, and is in offsets that
// mean nothing without Kafka.
const replayKind = "replay"

// Replay is the progress of one replay.
type Replay struct {
	ID        string `json:"id"`
	ProjectID string `json:"projectId"`
	// From and To bound the arrival of the events. To is not included.
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	// Rebuild is passed on to its pointers.
	Rebuild bool `json:"rebuild,omitempty"`
	// StartedAt is when the replay was planned, and UpdatedAt when it was last saved.
	// FinishedAt is zero until its rows are stored.
	StartedAt  time.Time `json:"startedAt"`
	UpdatedAt  time.Time `json:"updatedAt"`
	FinishedAt time.Time `json:"finishedAt,omitzero"`
	// Records counts the records of all projects that the replay has to read. Left holds the unread ones, by topic.
	Records int64                            `json:"records"`
	Left    map[string]map[int32]kafka.Range `json:"left,omitempty"`
	// Events counts the events that have been sent again.
	Events int64 `json:"events"`
}

// PartitionCounts returns each number of partitions that keys have been spread over, and so where old pointers lie.
func (c *Catalog) PartitionCounts() []int32 { return c.partitionCounts.All() }

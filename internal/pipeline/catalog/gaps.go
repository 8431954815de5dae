package catalog

import (
	"fmt"
	"time"
)

// The causes of a gap.
const (
	GapTrimmed  = "trimmed"  // records were deleted before their stage had handled them
	GapRemade   = "remade"   // the topic was deleted and made again
	GapWentBack = "wentBack" // the partition ends before it once did
	GapRestored = "restored" // ClickHouse has gone back in time
)

// Gap is something that Kafka or ClickHouse has lost, and that `tracefold recover` can bring back from the bucket.
type Gap struct {
	ID    string `json:"id"`
	Cause string `json:"cause"`
	// Topic is empty for a gap in ClickHouse.
	Topic     string `json:"topic,omitempty"`
	Partition int32  `json:"partition"`
	// FromOffset up to ToOffset are lost. Unless the cause is GapTrimmed, later records may be lost as well.
	FromOffset int64 `json:"fromOffset"`
	ToOffset   int64 `json:"toOffset"`
	// Numbering changes whenever the topic's offsets begin anew.
	Numbering int64 `json:"numbering,omitempty"`
	// The events that may be missing arrived from From to To. From is zero if it is not known.
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to"`
	// ExpiredBefore is set if the raw retention had already passed From when the gap was found.
	ExpiredBefore time.Time `json:"expiredBefore,omitzero"`
	// ClosedAt is when the gap was filled or given up. A closed gap is kept, so that it is not reported again.
	ClosedAt time.Time `json:"closedAt,omitzero"`
}

// String describes the gap to an operator.
func (g Gap) String() string {
	period := "up to " + g.To.UTC().Format(time.RFC3339)
	if !g.From.IsZero() {
		period = "from " + g.From.UTC().Format(time.RFC3339) + " to " + g.To.UTC().Format(time.RFC3339)
	}
	place := fmt.Sprintf("%s, partition %d,", g.Topic, g.Partition)
	var loss string
	switch g.Cause {
	case GapTrimmed:
		loss = fmt.Sprintf("%s lost offsets %d to %d before they were handled", place, g.FromOffset, g.ToOffset-1)
	case GapRemade:
		loss = fmt.Sprintf("%s was deleted and made again, and lost offsets from %d on", place, g.FromOffset)
	case GapWentBack:
		loss = fmt.Sprintf("%s has gone back in time, and lost offsets from %d on", place, g.FromOffset)
	default:
		loss = "ClickHouse has gone back in time"
	}
	return loss + ": events that arrived " + period + " may be missing"
}

// OpenGaps returns the gaps that are neither filled nor given up.
func (c *Catalog) OpenGaps() []Gap {
	return c.Gaps.Where(func(g Gap) bool { return g.ClosedAt.IsZero() })
}

package stage

import "time"

// The overflow lane's rows lie ahead of the main lane's in the row topics. So it may have only as many bytes in flight
// as are committed within overflowTarget.
const (
	overflowTarget = 1500 * time.Millisecond
	// quietAfter is how long the main lane must have had no record for that limit to be lifted.
	quietAfter = 3 * time.Second
	// minOverflowLimit keeps the overflow lane moving when it is not the reason that commits are slow.
	minOverflowLimit = 8 << 20
)

// lanes are the topics of a stage. The main lane comes first, and the overflow lane, if there is one, second.
type lanes []*lane

func (all lanes) inFlight() (bytes int) {
	for _, l := range all {
		bytes += l.inFlight
	}
	return bytes
}

// batchingOf returns the batching for one of the lanes. While the overflow lane is busy, the main lane does not wait
// for large batches, because its rows share the overflow lane's blocks.
func (all lanes) batchingOf(l *lane, batching Batching) Batching {
	if len(all) > 1 && l == all[0] && all[1].unfinished > 0 {
		batching.LingerPerMiB = 0
	}
	return batching
}

// limitOverflow learns how much the overflow lane may have in flight, from a batch that is about to be released.
func (all lanes) limitOverflow(finished *Batch, ceiling int) {
	if len(all) == 1 {
		return
	}
	main, overflow := all[0], all[1]
	switch {
	case time.Since(main.lastQueuedAt) > quietAfter && main.queued.Items == 0 && main.unfinished == 0:
		overflow.overflowLimit = ceiling
	case finished.Topic == overflow.Topic || finished.isFull:
		// A full batch of the main lane counts too, so that the limit is right when that lane has caught up.
		inFlight := max(finished.inFlightWhenTaken, all.inFlight())
		limit := nextOverflowLimit(overflow.overflowLimit, inFlight, time.Since(finished.takenAt))
		overflow.overflowLimit = min(limit, ceiling)
	}
}

// nextOverflowLimit moves a limit towards what is committed within overflowTarget, given how long a batch took while
// all lanes together had inFlight bytes in flight.
func nextOverflowLimit(limit, inFlight int, took time.Duration) int {
	withinTarget := int(float64(inFlight) * float64(overflowTarget) / float64(took+1))
	// Few bytes in a quick batch may only mean that there were no more, so only a slow batch lowers the limit.
	if withinTarget < limit && took <= overflowTarget {
		return limit
	}
	return max(min(withinTarget, limit*5/4), limit/2, minOverflowLimit)
}

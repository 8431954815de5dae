package gaps

import (
	"time"

	"github.com/tracefold/tracefold/internal/client/kafka"
)

// round follows the events that had arrived at one moment through the pipeline, by offsets alone.
// A pointer is committed only once its rows are stored and its notices are sent, so the row topics need no step.
type round struct {
	began time.Time
	// steps holds the topics of each step that is left, and targets where the first step's topics ended when it began.
	steps   [][]string
	targets map[string]topicView
}

func newRound(names kafka.Names, began time.Time) *round {
	return &round{began: began, steps: [][]string{
		{names.Pointers(), names.Overflow()},
		// Pointers are passed on to the overflow lane, and released into it.
		{names.Overflow()},
		{names.Notices()},
	}}
}

// advance reports whether all events that arrived before the round began are stored.
func (r *round) advance(names kafka.Names, now map[string]topicView) (done bool) {
	for len(r.steps) > 0 {
		if r.targets == nil {
			r.targets = now
		}
		// Held pointers are of any age.
		held := now[names.Held()].partitions[0]
		if held.reached() < held.end {
			r.targets = nil
			return false
		}
		for _, topic := range r.steps[0] {
			for partition, target := range r.targets[topic].partitions {
				if now[topic].partitions[partition].reached() < target.end {
					return false
				}
			}
		}
		// A pointer that was held during the step may have come back behind the step's targets.
		if held.end == r.targets[names.Held()].partitions[0].end {
			r.steps = r.steps[1:]
		}
		r.targets = nil
	}
	return true
}

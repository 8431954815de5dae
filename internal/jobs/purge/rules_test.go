package purge

import (
	"slices"
	"testing"
	"time"

	"github.com/tracefold/tracefold/internal/pipeline/deletion"
)

func TestABarrierWaitsForTheWritersAndThenForWhatTheyHaveSent(t *testing.T) {
	at := func(committed, end int64) positions {
		return positions{"stage": {0: {Committed: committed, End: end}}}
	}
	b := new(barrier)
	for i, moment := range []struct {
		writers, followers positions
		passed             bool
	}{
		{at(3, 5), at(7, 7), false},
		{at(4, 9), at(7, 7), false},
		// The writer is through, and has sent two notices. What has come since does not count.
		{at(5, 20), at(7, 9), false},
		{at(5, 30), at(8, 15), false},
		{at(5, 30), at(9, 25), true},
	} {
		b.advance(moment.writers, moment.followers)
		if b.passed.Load() != moment.passed {
			t.Fatalf("at moment %d, passed is %v", i, b.passed.Load())
		}
	}
}

func TestOneProjectCannotFillARound(t *testing.T) {
	q := newQueue()
	for range 100 {
		q.add(deletion.NewRequest("busy", deletion.OriginSender, make([]deletion.Target, 1000)...))
	}
	q.add(deletion.NewRequest("quiet", deletion.OriginSender, deletion.Target{}))
	claimed := q.claim(step{ready: readyForRemoval, maxTargets: removalTargets}, false, time.Now())
	if !slices.ContainsFunc(claimed, func(e *entry) bool { return e.ProjectID == "quiet" }) || len(claimed) > 20 {
		t.Errorf("the round has %d requests, and should have few, with the quiet project's among them", len(claimed))
	}
}

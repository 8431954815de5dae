package processor

import (
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// waiterOverhead is roughly the memory of a waiter, without its record's value and its frame.
const waiterOverhead = 400

// waiter is a pointer that waits for its trace's root. It keeps its events compressed.
type waiter struct {
	claim  *stage.Claim
	record *kgo.Record
	frame  raw.Frame
	trace  entity.Key
	source Source
	// weight is that of the pointer, and bytes is the waiter's memory.
	weight, bytes int
	// The wait began at since, and may last for limit.
	since time.Time
	limit time.Duration

	// released says that the pointer is in a batch again, and finished that this batch is stored.
	released, finished bool
}

func (w *waiter) deadline() time.Time { return w.since.Add(w.limit) }

// isOver is true a little before the deadline, so that waits which end close together end in one batch.
func (w *waiter) isOver(now time.Time) bool { return now.Sub(w.since) >= w.limit-w.limit/10 }

// waitingRoom holds the waiters until their rows are stored. Their pointers are not committed meanwhile, so a crash
// loses none. The goroutines that commit use only finish and waitingBefore.
type waitingRoom struct {
	// limit bounds the memory of each lane's waiters.
	limit int
	gauge prometheus.Gauge

	mu sync.Mutex
	// all has the waiters in the order in which they came.
	all []*waiter
	// byTrace and bytesByLane cover the waiters that are not released.
	byTrace     map[entity.Key][]*waiter
	bytesByLane map[string]int
}

func newWaitingRoom(limit int, gauge prometheus.Gauge) *waitingRoom {
	gauge.Set(0)
	return &waitingRoom{limit: limit, gauge: gauge, byTrace: map[entity.Key][]*waiter{}, bytesByLane: map[string]int{}}
}

func (r *waitingRoom) add(w *waiter) {
	r.mu.Lock()
	defer r.mu.Unlock()
	w.bytes = waiterOverhead + len(w.record.Value) + len(w.frame)
	r.all = append(r.all, w)
	r.byTrace[w.trace] = append(r.byTrace[w.trace], w)
	r.bytesByLane[w.claim.Topic] += w.bytes
	r.gauge.Add(float64(w.bytes))
}

// weightOf totals the pointers that wait for one trace's root.
func (r *waitingRoom) weightOf(trace entity.Key) (weight int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, w := range r.byTrace[trace] {
		weight += w.weight
	}
	return weight
}

// releaseTrace ends the waits of one trace.
func (r *waitingRoom) releaseTrace(trace entity.Key) []*waiter {
	r.mu.Lock()
	defer r.mu.Unlock()
	released := slices.Clone(r.byTrace[trace])
	for _, w := range released {
		r.release(w)
	}
	return released
}

// releaseDue ends the waits in a batch's lane that are over, those of the claims that are leaving, and the oldest ones
// while the lane is past its limit. It forgets the waiters of claims that have ended. limitOf gives the
// longest wait of a project, which an operator may have changed.
func (r *waitingRoom) releaseDue(
	batch []*stage.PartitionBatch, now time.Time, limitOf func(projectID string) time.Duration,
) (released []*waiter) {
	lane := batch[0].Topic
	leaving := map[*stage.Claim]bool{}
	for _, partition := range batch {
		leaving[partition.Claim] = partition.Leaving
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, w := range r.all {
		if w.claim.Ended() {
			r.release(w)
			w.finished = true
		}
	}
	r.all = slices.DeleteFunc(r.all, func(w *waiter) bool { return w.finished })
	for _, w := range r.all {
		if w.released || w.claim.Topic != lane {
			continue
		}
		w.limit = limitOf(w.trace.ProjectID)
		if w.isOver(now) || leaving[w.claim] || r.bytesByLane[lane] > r.limit {
			r.release(w)
			released = append(released, w)
		}
	}
	return released
}

func (r *waitingRoom) release(w *waiter) {
	if w.released {
		return
	}
	w.released = true
	r.bytesByLane[w.claim.Topic] -= w.bytes
	r.gauge.Sub(float64(w.bytes))
	r.byTrace[w.trace] = slices.DeleteFunc(r.byTrace[w.trace], func(other *waiter) bool { return other == w })
	if len(r.byTrace[w.trace]) == 0 {
		delete(r.byTrace, w.trace)
	}
}

// finish lets the commits pass released waiters, whose rows are stored.
func (r *waitingRoom) finish(stored []*waiter) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, w := range stored {
		w.finished = true
	}
}

// waitingBefore describes, for each claim of a batch, the unfinished waiters up to the end of that batch.
func (r *waitingRoom) waitingBefore(batch []*stage.PartitionBatch, now time.Time) map[*stage.Claim]kafka.Waiting {
	ends := map[*stage.Claim]int64{}
	for _, partition := range batch {
		ends[partition.Claim] = partition.Next
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	byClaim := map[*stage.Claim]kafka.Waiting{}
	for _, w := range r.all {
		if w.finished || w.record.Offset >= ends[w.claim] {
			continue
		}
		deadline := w.deadline()
		if w.released {
			// Another batch is storing its rows, and should soon be done.
			deadline = now.Add(time.Second)
		}
		waiting := byClaim[w.claim]
		if waiting.Records == 0 || w.record.Offset < waiting.First {
			waiting.First = w.record.Offset
		}
		if waiting.Records == 0 || deadline.Before(waiting.Until) {
			waiting.Until = deadline
		}
		waiting.Records++
		byClaim[w.claim] = waiting
	}
	return byClaim
}

package processor

import (
	"cmp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
)

// Most exporters send a trace's root last, and often only the root names the user and the session. Each earlier span
// would then be written twice, and its first row deleted. So such spans wait for their root. A span that has waited in
// vain is written, and written again when the root comes.

const (
	// DefaultRootWait is the longest that spans wait for their root.
	DefaultRootWait = 30 * time.Second
	// maxWaitingWeight bounds one trace's waiting spans, which are all decoded at once.
	maxWaitingWeight = 8 << 20
	// maxEarlyPointers bounds what a cached trace remembers of the pointers that did not wait.
	maxEarlyPointers = 16
)

// earlyPointer is a pointer that came before its trace's root. The root shows whether a wait helps its source.
type earlyPointer struct {
	source Source
	// deadline is when its wait ends, or would have.
	deadline time.Time
}

// endsWaits reports whether a pointer brings its trace's root, or is an operator's request to write the trace.
func endsWaits(pointer *avro.Pointer) bool {
	return pointer.Kind == avro.KindSpans && (!pointer.Rootless || pointer.Force)
}

// waitForRoots moves the deliveries that are to wait into the waiting room, and returns the jobs that have others.
func (h *handler) waitForRoots(jobs []*job) (remaining []*job) {
	now := time.Now()
	var idle []*job
	for _, j := range jobs {
		if !j.waitsEnded && !j.state.Info().HasRoot {
			j.deliveries = slices.DeleteFunc(j.deliveries, func(d delivery) bool { return h.tryWait(j, &d, now) })
		}
		if len(j.deliveries) == 0 {
			idle = append(idle, j)
		} else {
			remaining = append(remaining, j)
		}
	}
	h.release(idle)
	return remaining
}

// tryWait reports whether it has put a delivery in the waiting room.
func (h *handler) tryWait(j *job, d *delivery, now time.Time) bool {
	if !d.pointer.Rootless || d.hasWaited {
		return false
	}
	limit := h.rootWaitOf(j.key.ProjectID)
	if limit <= 0 {
		return false
	}
	early := earlyPointer{source: sourceOf(d.pointer), deadline: now.Add(limit)}
	weight := d.pointer.Weight()
	if !h.Sources.ShouldWait(early.source, now) || h.waiting.weightOf(j.key.Key)+weight > maxWaitingWeight {
		if len(j.early) >= maxEarlyPointers {
			j.early = slices.Delete(j.early, 0, 1)
		}
		j.early = append(j.early, early)
		return false
	}
	// The record and the frame lie among others, which must not stay in memory.
	h.waiting.add(&waiter{
		claim: d.claim,
		record: &kgo.Record{
			Topic:     d.record.Topic,
			Partition: d.record.Partition,
			Offset:    d.record.Offset,
			Timestamp: d.record.Timestamp,
			Key:       slices.Clone(d.record.Key),
			Value:     slices.Clone(d.record.Value),
		},
		frame:  slices.Clone(d.frame),
		trace:  j.key.Key,
		source: early.source,
		weight: weight,
		since:  now,
		limit:  limit,
	})
	return true
}

func (h *handler) rootWaitOf(projectID string) time.Duration {
	return cmp.Or(h.Catalog.Tenant(projectID).RootWait, h.RootWait)
}

// endDueWaits returns the waiters that a batch must take along although their root has not come.
func (h *handler) endDueWaits(batch []*stage.PartitionBatch) []*waiter {
	now := time.Now()
	due := h.waiting.releaseDue(batch, now, h.rootWaitOf)
	for _, w := range due {
		if w.isOver(now) {
			h.Sources.Learn(w.source, false, now)
		}
	}
	h.metrics.waits.WithLabelValues("no_root").Add(float64(len(due)))
	return due
}

// endWaitsOf returns the waiters of a job's trace.
func (h *handler) endWaitsOf(j *job) []*waiter {
	j.waitsEnded = true
	released := h.waiting.releaseTrace(j.key.Key)
	for _, w := range released {
		j.early = append(j.early, earlyPointer{w.source, w.deadline()})
	}
	if len(released) > 0 {
		h.metrics.waits.WithLabelValues("root").Add(float64(len(released)))
	}
	return released
}

// learnFromRoot finds out, once a trace has its root, whether waiting helps the pointers that came before.
func (h *handler) learnFromRoot(j *job) {
	if len(j.early) == 0 {
		return
	}
	info := j.state.Info()
	if !info.HasRoot {
		return
	}
	now := time.Now()
	for _, early := range j.early {
		h.Sources.Learn(early.source, info.RootBringsFields && !now.After(early.deadline), now)
	}
	j.early = nil
}

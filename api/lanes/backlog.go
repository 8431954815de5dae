package lanes

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/client/kafka"
)

const (
	pollInterval = 200 * time.Millisecond
	// maxSlices bounds the memory of a backlog through any outage: beyond it, the last slice takes all that comes.
	maxSlices = 300
	// forgetAfter is how long a tenant that sends nothing stays in the reports.
	forgetAfter = 5 * time.Minute
)

// backlog is what this process has sent to one lane and has not seen committed, in slices of time.
type backlog struct {
	slices []*slice
	bytes  int
}

type slice struct {
	began time.Time
	// last is the highest offset in each partition.
	last  map[int32]int64
	bytes map[*tenant]int
}

func (b *backlog) age(now time.Time) time.Duration {
	if len(b.slices) == 0 {
		return 0
	}
	return now.Sub(b.slices[0].began)
}

func (b *backlog) current(now time.Time) *slice {
	n := len(b.slices)
	if n == 0 || (n < maxSlices && now.Sub(b.slices[n-1].began) > pollInterval/2) {
		b.slices = append(b.slices, &slice{now, map[int32]int64{}, map[*tenant]int{}})
	}
	return b.slices[len(b.slices)-1]
}

// Sent takes note of a request's pointers, and of the records in which Kafka has acknowledged them.
func (r *Router) Sent(projectID string, pointers []*avro.Pointer, records []*kgo.Record, now time.Time) {
	main, held := r.Names.Pointers(), r.Names.Held()
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.tenant(projectID, now)
	for i, record := range records {
		lane := overflowLane
		switch record.Topic {
		case held:
			continue
		case main:
			lane = mainLane
		}
		bytes := pointers[i].Weight()
		current := r.backlogs[lane].current(now)
		current.last[record.Partition] = max(current.last[record.Partition], record.Offset)
		current.bytes[t] += bytes
		t.backlog[lane] += bytes
		r.backlogs[lane].bytes += bytes
	}
}

// committed drops the slices of a lane that the processors have passed. Spans that wait for their root delay no
// other tenant, and do not count.
func (r *Router) committed(lane int, commits map[int32]kafka.Commit) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for b := &r.backlogs[lane]; len(b.slices) > 0; b.slices = b.slices[1:] {
		for partition, offset := range b.slices[0].last {
			if commits[partition].Untaken() <= offset {
				return
			}
		}
		for t, bytes := range b.slices[0].bytes {
			t.backlog[lane] -= bytes
			b.bytes -= bytes
		}
		b.slices[0] = nil
	}
}

// review counts the active tenants, keeps a moved tenant moved while it has a backlog, and forgets idle tenants.
// It reports which lanes have a backlog.
func (r *Router) review(now time.Time) (waiting [2]bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.active = 0
	for projectID, t := range r.tenants {
		backlog := t.backlog[mainLane] + t.backlog[overflowLane]
		if now.Before(t.movedUntil) && backlog > toleratedBytes && t.movedUntil.Before(now.Add(calmFor)) {
			t.movedUntil = now.Add(calmFor)
		}
		idle := now.Sub(t.seen)
		if idle <= activeFor {
			r.active++
		} else if idle > forgetAfter && backlog == 0 && t.credit >= 0 {
			delete(r.tenants, projectID)
		}
	}
	return [2]bool{len(r.backlogs[mainLane].slices) > 0, len(r.backlogs[overflowLane].slices) > 0}
}

// Run follows the processors' commits until ctx ends. While Kafka is unavailable, backlogs only grow.
func (r *Router) Run(ctx context.Context, admin *kadm.Client) {
	lanes := r.Names.Stage(kafka.Processor).Lanes()
	for range pace.Every(ctx, pollInterval) {
		for lane, waiting := range r.review(time.Now()) {
			if !waiting {
				continue
			}
			if commits, err := kafka.Commits(ctx, admin, lanes[lane]); err == nil {
				r.committed(lane, commits)
			}
		}
	}
}

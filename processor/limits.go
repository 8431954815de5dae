package processor

import (
	"maps"
	"time"

	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/cost"
)

// Limits say when work is taken out of the main lane's way.
type Limits struct {
	// KeepsLanes moves nothing to the overflow lane for its cost.
	KeepsLanes bool
	// EntityBytes bounds the events of one entity in a batch of the main lane.
	EntityBytes int
	// ReadBytes bounds the rows that one project has read back in such a batch, beyond readsPerByte times its events.
	ReadBytes int
	// Months bounds the other months than the present one in such a batch, and in what the overflow lane sends at
	// once. One project may take half of them in the main lane.
	Months int
	// BlockedAfter is how long a writer that reports no trouble may commit nothing before its table counts as blocked.
	BlockedAfter time.Duration
}

// DefaultLimits keep one project's share of a batch small. BlockedAfter outlasts the ten seconds for which a writer's
// partitions stand still when its process dies.
var DefaultLimits = Limits{EntityBytes: 4 << 20, ReadBytes: 8 << 20, Months: 12, BlockedAfter: 15 * time.Second}

// readsPerByte lets an update be a quarter of the size of its row.
const readsPerByte = 4

// share is what one project has taken of a batch.
type share struct {
	weight, readBytes int
	months            int
}

func (b *batchWork) shareOf(projectID string) *share {
	s := b.shares[projectID]
	if s == nil {
		s = new(share)
		b.shares[projectID] = s
	}
	return s
}

// mayMove reports whether a project's work may be moved to the overflow lane for its cost.
func (h *handler) mayMove(projectID string) bool {
	return !h.Limits.KeepsLanes && h.Catalog.Tenant(projectID).Lane != catalog.MainLane
}

// moveCostly blames the projects of some jobs, and passes the jobs on if they are in the main lane.
func (h *handler) moveCostly(b *batchWork, jobs []*job, reason cost.Reason) {
	now := time.Now()
	var moved []*job
	for _, j := range jobs {
		if !h.mayMove(j.key.ProjectID) {
			continue
		}
		h.Costs.Blame(j.key.ProjectID, reason, now)
		if b.inMain {
			moved = append(moved, j)
		}
	}
	if len(moved) > 0 {
		b.pending.add(h.passOn(moved, h.Kafka.Overflow()))
	}
}

// limitWeights moves the entities that have too many new events. Those that have waited are limited by the waiting
// room, and have been read already.
func (h *handler) limitWeights(b *batchWork) {
	var heavy []*job
	for _, j := range b.jobs {
		weight := 0
		for _, d := range j.deliveries {
			if !d.hasWaited {
				weight += d.pointer.Weight()
			}
		}
		if weight > h.Limits.EntityBytes {
			heavy = append(heavy, j)
		}
	}
	h.moveCostly(b, heavy, cost.Memory)
}

// limitReads moves the jobs whose few events would have many rows read back, such as the late root of a long trace.
func (h *handler) limitReads(b *batchWork, wave []*job) {
	var heavy []*job
	for _, j := range wave {
		if j.needs == nil || j.needs.Bytes == 0 {
			continue
		}
		s := b.shareOf(j.key.ProjectID)
		if s.readBytes+j.needs.Bytes > h.Limits.ReadBytes+readsPerByte*s.weight {
			heavy = append(heavy, j)
		} else {
			s.readBytes += j.needs.Bytes
		}
	}
	h.moveCostly(b, heavy, cost.Memory)
}

// limitMonths moves the jobs whose drafts would take the batch into too many months.
func (h *handler) limitMonths(b *batchWork, wave []*job) {
	present := monthAt(time.Now())
	var scattered []*job
	for _, j := range wave {
		added := map[month]bool{}
		for i := range j.drafts {
			if m := monthOf(&j.drafts[i], present); m != present && !b.months[m] {
				added[m] = true
			}
		}
		if len(added) == 0 {
			continue
		}
		s := b.shareOf(j.key.ProjectID)
		if s.months+len(added) > h.Limits.Months/2 || len(b.months)+len(added) > h.Limits.Months {
			scattered = append(scattered, j)
			continue
		}
		s.months += len(added)
		maps.Copy(b.months, added)
	}
	h.moveCostly(b, scattered, cost.Parts)
}

// chargeSince charges a project with the time since a step of its work began, and with the step's other costs.
func (h *handler) chargeSince(began time.Time, projectID string, others cost.Cost) {
	now := time.Now()
	others.CPU = now.Sub(began)
	h.Costs.Charge(projectID, others, now)
}

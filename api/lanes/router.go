// Package lanes keeps one tenant's flood from delaying the others. It chooses, in the API, the topic of each pointer.
//
// Each API process decides by what it has sent itself and the processors have not committed, so it reacts within a
// fraction of a second and needs no agreement with the others. Events may change lanes at any moment, because the
// fold ignores their order.
package lanes

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/fading"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/cost"
)

const (
	// toleratedBytes is the backlog that any tenant may have in the main lane. It is half a second's work, and a little
	// more than a processor that keeps up gathers for one batch.
	toleratedBytes = 16 << 20
	// toleratedAlone is how old the main lane's backlog may get while one tenant is the only one that sends.
	// Another may start at any moment, and would wait behind it.
	toleratedAlone = 3 * time.Second
	// activeFor is how long a tenant counts as sending, and calmFor how long a moved one must stay within bounds.
	activeFor = 10 * time.Second
	calmFor   = 10 * time.Second
	// throttledFor is how long a tenant stays moved after the object store has asked it to slow down.
	throttledFor = time.Minute
)

// Why a tenant is not in the main lane.
const (
	ReasonFlood = "flood"
	// ReasonThrottled is an operator's throttle for held pointers, and the object store's in the overflow lane.
	ReasonThrottled = "throttled"
	ReasonPinned    = "pinned"
	ReasonPaused    = "paused"
)

const (
	mainLane = iota
	overflowLane
)

// Orders is what the router needs of the catalog.
type Orders interface {
	Tenant(projectID string) catalog.Tenant
	ProjectCount() int
}

// Config is what a router works with.
type Config struct {
	Names  kafka.Names
	Orders Orders
	// Manual moves no tenant by itself.
	Manual bool
	// SecondaryBatch and SecondaryOTLP are the projects that the settings pin to the overflow lane, by protocol.
	SecondaryBatch, SecondaryOTLP []string
	// Peers returns the number of API processes, which share each quota evenly.
	Peers func() int
}

// Router is safe for concurrent use. Its methods take the time, so that its rules can be tested without waiting.
type Router struct {
	Config
	// Costs has what the tenants' requests cost this process.
	Costs cost.Ledger

	// mu guards the fields below it.
	mu      sync.Mutex
	tenants map[string]*tenant
	// active counts the tenants that are sending.
	active   int
	backlogs [2]backlog
}

type tenant struct {
	seen    time.Time
	backlog [2]int
	// movedUntil and reason are set while the router keeps the tenant in the overflow lane.
	movedUntil time.Time
	reason     string
	// credit is the number of events that the quota allowed as of creditAt. A large request may overdraw it.
	credit                 float64
	creditAt               time.Time
	events, bytes, refused fading.Sum
}

func (t *tenant) move(until time.Time, reason string) {
	t.movedUntil = until
	t.reason = reason
}

// New returns a router. It learns of commits only while Run runs.
func New(config Config) *Router {
	return &Router{Config: config, tenants: map[string]*tenant{}}
}

// tenant returns a project's state, and notes that the project is sending.
func (r *Router) tenant(projectID string, now time.Time) *tenant {
	t := r.tenants[projectID]
	if t == nil {
		t = new(tenant)
		r.tenants[projectID] = t
	}
	if now.Sub(t.seen) > activeFor {
		r.active++
	}
	t.seen = now
	return t
}

// Admit returns how long the tenant must wait before its quota allows another request, or 0.
func (r *Router) Admit(projectID string, now time.Time) time.Duration {
	quota := r.Orders.Tenant(projectID).Quota
	if quota <= 0 {
		return 0
	}
	quota /= float64(max(r.Peers(), 1))
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.tenant(projectID, now)
	// Up to a second's worth can be saved.
	t.credit = min(t.credit+quota*now.Sub(t.creditAt).Seconds(), quota)
	t.creditAt = now
	if t.credit > 0 {
		return 0
	}
	t.refused.Add(1, now, rateTime)
	return time.Duration(math.Floor(min(-t.credit/quota, 3600))+1) * time.Second
}

// Charge takes note of the compute time and the memory that one request has taken.
func (r *Router) Charge(projectID string, cpu time.Duration, memoryBytes int, now time.Time) {
	r.Costs.Charge(projectID, cost.Cost{CPU: cpu, Memory: memoryBytes}, now)
}

// Route returns the topic for the pointers of one request, and charges the request to the tenant's quota.
func (r *Router) Route(projectID string, overOTLP bool, pointers []*avro.Pointer, now time.Time) string {
	settings := r.Orders.Tenant(projectID)
	var events, bytes float64
	weight := 0
	for _, p := range pointers {
		events += float64(p.Events)
		bytes += float64(p.Size)
		weight += p.Weight()
	}
	r.Costs.Charge(projectID, cost.Cost{Weight: weight}, now)

	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.tenant(projectID, now)
	t.events.Add(events, now, rateTime)
	t.bytes.Add(bytes, now, rateTime)
	if settings.Quota > 0 {
		t.credit -= events
	}
	if !r.Manual && now.After(t.movedUntil) {
		if r.floods(t, now) {
			t.move(now.Add(calmFor), ReasonFlood)
		} else if excess := r.Costs.Excess(projectID, now); excess != "" {
			t.move(now.Add(calmFor), string(excess))
		}
	}
	secondary := r.SecondaryBatch
	if overOTLP {
		secondary = r.SecondaryOTLP
	}
	topic, _ := r.laneOf(t, settings, slices.Contains(secondary, projectID), now)
	return topic
}

// floods reports whether the main lane lags and t has more than its share of what waits there.
func (r *Router) floods(t *tenant, now time.Time) bool {
	main := &r.backlogs[mainLane]
	if t.backlog[mainLane] <= toleratedBytes {
		return false
	}
	if r.active > 1 {
		return t.backlog[mainLane] >= main.bytes/r.active
	}
	return r.Orders.ProjectCount() > 1 && main.age(now) > toleratedAlone
}

// laneOf returns a tenant's topic. isSecondary says that SecondaryBatch or SecondaryOTLP lists the tenant.
func (r *Router) laneOf(t *tenant, settings catalog.Tenant, isSecondary bool, now time.Time) (topic, reason string) {
	switch {
	case settings.Paused:
		return r.Names.Held(), ReasonPaused
	case settings.Throttle > 0:
		return r.Names.Held(), ReasonThrottled
	case settings.Lane == catalog.MainLane:
		return r.Names.Pointers(), ReasonPinned
	case settings.Lane == catalog.OverflowLane || isSecondary:
		return r.Names.Overflow(), ReasonPinned
	case now.Before(t.movedUntil):
		return r.Names.Overflow(), t.reason
	default:
		return r.Names.Pointers(), ""
	}
}

// Throttled moves a tenant whose object the store has refused for its rate.
func (r *Router) Throttled(projectID string, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.tenant(projectID, now)
	if !r.Manual {
		t.move(now.Add(throttledFor), ReasonThrottled)
	}
}

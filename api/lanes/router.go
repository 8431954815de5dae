// Package lanes keeps one tenant's flood from delaying the others. It chooses, in the API, the topic of each pointer.
//
// Each API process decides by what it has sent itself and the processors have not committed, so it reacts within a
// fraction of a second and needs no agreement with the others. Events may change lanes at any moment, because the
// fold ignores their order.
package lanes

import (
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/cost"
	"github.com/tracefold/tracefold/internal/rules/entity"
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
	// An entity that brings more than giantBytes within activeFor is moved by itself. Only pointers of at least
	// bulkyBytes count towards that, which keeps the entities that are tracked few.
	giantBytes = 2 << 20
	bulkyBytes = 32 << 10
)

// Why a tenant is not in the main lane.
const (
	ReasonFlood     = "flood"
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
	giants   map[entity.Key]*giant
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
	events, bytes, refused rate
}

func (t *tenant) move(until time.Time, reason string) {
	t.movedUntil = until
	t.reason = reason
}

// giant counts the bytes of one entity that has sent bulky pointers.
type giant struct {
	bytes int
	since time.Time
}

// New returns a router. It learns of commits only while Run runs.
func New(config Config) *Router {
	return &Router{Config: config, tenants: map[string]*tenant{}, giants: map[entity.Key]*giant{}}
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
	t.refused.add(1, now)
	return time.Duration(math.Floor(min(-t.credit/quota, 3600))+1) * time.Second
}

// Charge takes note of the compute time and the memory that one request has taken.
func (r *Router) Charge(projectID string, cpu time.Duration, memoryBytes int, now time.Time) {
	r.Costs.Charge(projectID, cost.Cost{CPU: cpu, Memory: memoryBytes}, now)
}

// Route returns the topic for each pointer of one request, and charges the request to the tenant's quota.
func (r *Router) Route(projectID string, overOTLP bool, pointers []*avro.Pointer, now time.Time) []string {
	settings := r.Orders.Tenant(projectID)
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.tenant(projectID, now)
	if !r.Manual && now.After(t.movedUntil) && r.floods(t, now) {
		t.move(now.Add(calmFor), ReasonFlood)
	}
	secondary := r.SecondaryBatch
	if overOTLP {
		secondary = r.SecondaryOTLP
	}
	topic, _ := r.laneOf(t, settings, slices.Contains(secondary, projectID), now)
	movesGiants := topic == r.Names.Pointers() && !r.Manual && settings.Lane == ""
	topics := make([]string, len(pointers))
	for i, p := range pointers {
		topics[i] = topic
		if movesGiants && r.isGiant(p, now) {
			topics[i] = r.Names.Overflow()
		}
		t.events.add(float64(p.Events), now)
		t.bytes.add(float64(p.Size), now)
		if settings.Quota > 0 {
			t.credit -= float64(p.Events)
		}
	}
	return topics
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

// isGiant counts a pointer towards its entity, and reports whether that entity is to be moved by itself.
func (r *Router) isGiant(p *avro.Pointer, now time.Time) bool {
	if p.Weight() < bulkyBytes {
		return false
	}
	key := entity.KeyOf(p)
	g := r.giants[key]
	if g == nil {
		// The id lies in the request's body, which it must not keep alive.
		key.ID = strings.Clone(key.ID)
		g = &giant{since: now}
		r.giants[key] = g
	}
	g.bytes += p.Weight()
	if g.bytes > giantBytes {
		g.since = now
	}
	return g.bytes > giantBytes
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

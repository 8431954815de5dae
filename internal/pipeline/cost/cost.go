// Package cost keeps account of what each tenant costs one stage, and says when that is out of proportion.
//
// A tenant that only sends much is a matter for package lanes, which knows the backlog. This package finds the tenant
// whose few bytes cause much work.
package cost

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tracefold/tracefold/internal/base/fading"
)

// Reason names the cost for which a tenant's work takes the overflow lane.
type Reason string

// The reasons. They are shown to operators.
const (
	CPU    Reason = "cpu"
	Memory Reason = "memory"
	Parts  Reason = "parts"
)

const (
	// fadeTime is how long a cost counts.
	fadeTime = 4 * time.Second
	// ordinaryCPUPerByte is several times what ordinary events take, so that a busy machine blames nobody.
	ordinaryCPUPerByte = 100 * time.Nanosecond
	// toleratedCPU is how much more than that a tenant may take within fadeTime.
	toleratedCPU = time.Second
	// toleratedParts is how many parts in other months than the present one a tenant may cause within fadeTime. It
	// leaves room for a steady stream into three such months.
	toleratedParts = 24
	// activeFor is how long a tenant counts as sending, and how long a reason is shown after it last applied.
	activeFor = 10 * time.Second
	// forgetAfter is when nothing is left of an account.
	forgetAfter = time.Minute
)

// Cost is what some work for a tenant has taken.
type Cost struct {
	// Weight is that of the events which the work has taken in, as avro.Pointer measures it.
	Weight int
	CPU    time.Duration
	// Memory is the bytes that the work has held.
	Memory int
	// Parts counts the ClickHouse parts that it has caused in other months than the present one.
	Parts int
}

// Ledger has an account for each tenant. It is safe for concurrent use, and its zero value is empty.
// Its methods take the time, so that its rules can be tested without waiting.
type Ledger struct {
	mu       sync.Mutex
	accounts map[string]*account
	// latest and secondLatest are the two accounts that were charged last.
	latest, secondLatest *account
	prunedAt             time.Time
}

type account struct {
	weight, cpuSeconds, memory, parts fading.Sum
	chargedAt                         time.Time
	// blamedFor is the last reason that was given to Blame.
	blamedFor Reason
	blamedAt  time.Time
}

// Charge adds a cost to a tenant's account.
func (l *Ledger) Charge(projectID string, cost Cost, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.open(projectID, now)
	for _, item := range [...]struct {
		sum    *fading.Sum
		amount float64
	}{
		{&a.weight, float64(cost.Weight)},
		{&a.cpuSeconds, cost.CPU.Seconds()},
		{&a.memory, float64(cost.Memory)},
		{&a.parts, float64(cost.Parts)},
	} {
		if item.amount != 0 {
			item.sum.Add(item.amount, now, fadeTime)
		}
	}
}

// Blame notes that one piece of a tenant's work was too costly for the main lane. It only changes what is shown.
func (l *Ledger) Blame(projectID string, reason Reason, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.open(projectID, now)
	a.blamedFor = reason
	a.blamedAt = now
}

// open returns a tenant's account, and notes that the tenant is active.
func (l *Ledger) open(projectID string, now time.Time) *account {
	a := l.accounts[projectID]
	if a == nil {
		l.prune(now)
		a = new(account)
		// The id may lie in a request or a fetched batch, which it must not keep alive.
		l.accounts[strings.Clone(projectID)] = a
	}
	if a != l.latest {
		l.secondLatest = l.latest
		l.latest = a
	}
	a.chargedAt = now
	return a
}

func (l *Ledger) prune(now time.Time) {
	if l.accounts == nil {
		l.accounts = map[string]*account{}
	}
	if now.Sub(l.prunedAt) < forgetAfter {
		return
	}
	l.prunedAt = now
	maps.DeleteFunc(l.accounts, func(_ string, a *account) bool { return now.Sub(a.chargedAt) > forgetAfter })
}

// Excess returns why all of a tenant's work should take the overflow lane for now, or "".
func (l *Ledger) Excess(projectID string, now time.Time) Reason {
	l.mu.Lock()
	defer l.mu.Unlock()
	if a := l.accounts[projectID]; a != nil {
		return l.excess(a, now)
	}
	return ""
}

// excess lets a tenant that is alone have all the CPU. Parts cost ClickHouse for longer, so they count in any case.
func (l *Ledger) excess(a *account, now time.Time) Reason {
	if a.parts.At(now, fadeTime) > toleratedParts {
		return Parts
	}
	other := l.latest
	if other == a {
		other = l.secondLatest
	}
	if other == nil || now.Sub(other.chargedAt) > activeFor {
		return ""
	}
	ordinarySeconds := a.weight.At(now, fadeTime) * ordinaryCPUPerByte.Seconds()
	if a.cpuSeconds.At(now, fadeTime) > ordinarySeconds+toleratedCPU.Seconds() {
		return CPU
	}
	return ""
}

// Rates are what a tenant has lately cost in a second.
type Rates struct {
	Cores                float64 `json:"cores"`
	MemoryBytesPerSecond float64 `json:"memoryBytesPerSecond"`
	PartsPerSecond       float64 `json:"partsPerSecond"`
}

// Plus returns the rates of two stages or processes together.
func (r Rates) Plus(other Rates) Rates {
	r.Cores += other.Cores
	r.MemoryBytesPerSecond += other.MemoryBytesPerSecond
	r.PartsPerSecond += other.PartsPerSecond
	return r
}

// Statement is the state of one tenant's account.
type Statement struct {
	ProjectID string `json:"projectId"`
	Rates
	// Reason is set while some or all of the tenant's work takes the overflow lane for its cost.
	Reason Reason `json:"reason,omitempty"`
}

// Costliest returns at most limit active tenants: those with a reason, then those that take the most CPU.
func (l *Ledger) Costliest(limit int, now time.Time) []Statement {
	l.mu.Lock()
	var all []Statement
	for projectID, a := range l.accounts {
		if now.Sub(a.chargedAt) <= activeFor {
			all = append(all, l.statement(projectID, a, now))
		}
	}
	l.mu.Unlock()
	slices.SortFunc(all, func(a, b Statement) int {
		return cmp.Or(
			cmp.Compare(b.Reason, a.Reason),
			cmp.Compare(b.Cores, a.Cores),
			cmp.Compare(a.ProjectID, b.ProjectID),
		)
	})
	return all[:min(limit, len(all))]
}

func (l *Ledger) statement(projectID string, a *account, now time.Time) Statement {
	reason := l.excess(a, now)
	if reason == "" && now.Sub(a.blamedAt) <= activeFor {
		reason = a.blamedFor
	}
	rates := Rates{
		Cores:                a.cpuSeconds.PerSecond(now, fadeTime),
		MemoryBytesPerSecond: a.memory.PerSecond(now, fadeTime),
		PartsPerSecond:       a.parts.PerSecond(now, fadeTime),
	}
	return Statement{ProjectID: projectID, Rates: rates, Reason: reason}
}

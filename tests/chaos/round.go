package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/testenv"
)

const (
	tenants = 4
	// settleLimit is how soon after the last fault readers without FINAL must see each span once.
	settleLimit = time.Minute
	// stallLimit is how much longer a round waits, to tell a slow pipeline from a stalled one.
	stallLimit = 2 * time.Minute
	// unmergedFaults is how many of the last faults happen while the events tables do not merge.
	unmergedFaults = 25
	// The load runs for a gap before the first fault, and for these after the last one has started.
	tailGaps = 2
)

// settings describe a round.
type settings struct {
	seed           uint64
	events, faults int
	kinds          []kind
	// gap is the time from one fault to the next.
	gap time.Duration
	// outage, if set, replaces the faults with one outage of ClickHouse of that length.
	outage   time.Duration
	sabotage bool
	// timed fails a round that settles late. It needs a machine that has nothing else to do.
	timed  bool
	logDir string
}

// schedule returns the faults, and the number of gaps over which the load is spread.
func (s settings) schedule() (faults []fault, gaps int) {
	if s.sabotage {
		faults = append(faults, sabotage())
	}
	if s.outage > 0 {
		faults = append(faults, longOutage(s.outage))
	} else {
		faults = append(faults, plan(s.kinds, s.seed, s.faults, s.gap)...)
	}
	return faults, 1 + len(faults) + int(s.outage/s.gap) + tailGaps
}

type period struct{ from, to time.Time }

// incident is a fault that has happened.
type incident struct {
	fault
	period
	unnoticed bool
}

// round is one run of load and faults against a new installation.
type round struct {
	settings
	*cluster
	t     testenv.TB
	load  *load
	abort context.CancelCauseFunc
	// held has a lock for each target of faults.
	held map[string]*sync.Mutex
}

// play runs a round. An error means that it could not be finished; what the checker found is in the report.
func play(ctx context.Context, t testenv.TB, servers *servers, s settings) (*report, error) {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	r := &round{settings: s, cluster: deploy(t, servers, s.logDir), t: t, abort: abort, held: map[string]*sync.Mutex{}}
	defer r.killNodes()
	if err := r.addTenants(ctx); err != nil {
		return nil, err
	}
	out := &report{settings: s}
	stopSampling := sampleMemory(r.nodes)
	out.incidents = r.disturb(ctx)
	r.load.wait()
	if ctx.Err() != nil {
		stopSampling()
		return nil, context.Cause(ctx)
	}
	calm := time.Now()
	if len(out.incidents) > 0 {
		calm = slices.MaxFunc(out.incidents, func(a, b incident) int { return a.to.Compare(b.to) }).to
	}
	out.stall = r.drain(ctx, s.allowance()+stallLimit)
	out.settled, out.memory = time.Since(calm), stopSampling()
	// With the nodes gone and merges stopped, the checker sees the tables as they were at this moment.
	out.crashes = r.killNodes()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	out.events, out.attempts = r.load.events, r.load.attempts

	t.Logf("checking %d events", out.events)
	var badLetters, badTables error
	out.deadLetters, badLetters = r.deadLetters(ctx)
	out.tables, badTables = check(ctx, r.db, r.load.script, r.load.groups)
	return out, errors.Join(badLetters, badTables)
}

// allowance is how long the pipeline may take to settle. After a long outage it has all that load to catch up on.
func (s settings) allowance() time.Duration { return settleLimit + s.outage }

func (r *round) addTenants(ctx context.Context) error {
	var urls []string
	for _, roles := range residentsWith("api") {
		urls = append(urls, r.nodes[roles].process.URL)
	}
	r.load = newLoad(script{seed: r.seed}, urls, r.abort)
	for i := range tenants {
		project := r.deployment.Project
		if i > 0 {
			project = r.deployment.NewProject(r.t)
		}
		t := &tenant{projectID: project.ID, publicKey: project.PublicKey, secretKey: project.SecretKey, inputPrice: 1 + i, outputPrice: 7 + 2*i}
		if err := r.load.createModel(ctx, t); err != nil {
			return err
		}
		r.load.tenants = append(r.load.tenants, t)
	}
	return nil
}

// disturb starts one fault in each gap, and releases that gap's share of the load beside it. While a fault waits for
// its targets the load waits too, so that none is left without traffic.
func (r *round) disturb(ctx context.Context) []incident {
	faults, gaps := r.schedule()
	incidents := make([]incident, len(faults))
	var running sync.WaitGroup
	for gap := 0; gap < gaps && ctx.Err() == nil; gap++ {
		if gap == max(0, len(faults)-unmergedFaults) {
			release := r.hold(clickHouseServer)
			if err := r.stopMerges(ctx); err != nil {
				r.abort(err)
			}
			release()
		}
		if i := gap - 1; i >= 0 && i < len(faults) {
			release := r.hold(faults[i].targets...)
			running.Go(func() {
				defer release()
				// A fault starts at any point of the writers' and propagation's rhythm.
				pace.Sleep(ctx, r.gap*time.Duration(faults[i].choice%100)/200)
				r.t.Logf("%s fault %d of %d: %s [%s]", time.Now().Format("15:04:05.000"), gap, len(faults), faults[i].kind, strings.Join(faults[i].targets, " "))
				incidents[i] = r.inject(ctx, faults[i])
			})
		}
		r.load.release(ctx, r.events*(gap+1)/gaps, r.gap)
	}
	running.Wait()
	return incidents
}

func (r *round) hold(targets ...string) (release func()) {
	var locks []*sync.Mutex
	for _, target := range targets {
		if r.held[target] == nil {
			r.held[target] = new(sync.Mutex)
		}
		r.held[target].Lock()
		locks = append(locks, r.held[target])
	}
	return func() {
		for _, lock := range locks {
			lock.Unlock()
		}
	}
}

func (r *round) inject(ctx context.Context, f fault) incident {
	began := time.Now()
	err := f.run(ctx, r.cluster, f)
	unnoticed := errors.Is(err, errNoWrite)
	if err != nil && !unnoticed {
		r.abort(fmt.Errorf("%s: %w", f.kind, err))
	}
	return incident{f, period{began, time.Now()}, unnoticed}
}

// killNodes ends all nodes, and returns their crashes.
func (r *round) killNodes() (crashes []string) {
	for _, n := range r.nodes {
		n.kill()
		crashes = append(crashes, n.crashes...)
	}
	return crashes
}

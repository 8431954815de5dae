package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tracefold/tracefold/testenv"
)

const tenants = 4

// settings describe a round.
type settings struct {
	seed           uint64
	events, faults int
	// unmerged is how many of the last faults happen while the events tables do not merge.
	unmerged int
	// besideLangfuse gives the installation Langfuse's Postgres, and the write mode dual.
	besideLangfuse bool
	// only, if set, chooses the kinds of fault by name.
	only *regexp.Regexp
	// gap is the least time from one fault to the next.
	gap time.Duration
	// outage, if set, replaces the faults with one outage of ClickHouse of that length.
	outage time.Duration
	// stallLimit is the work time that a partition with a backlog may go without a commit, once the faults have ended.
	stallLimit time.Duration
	sabotage   sabotage
	logDir     string
}

func (s settings) mode() string {
	if s.besideLangfuse {
		return "beside Langfuse"
	}
	return "alone"
}

// kinds returns the kinds of fault that the round injects.
func (s settings) kinds() []kind {
	return slices.DeleteFunc(allKinds(), func(k kind) bool {
		return (k.needsLangfuse && !s.besideLangfuse) || (s.only != nil && !s.only.MatchString(k.name))
	})
}

// eraseAfter lets several erasures meet the faults, and no more, because each rewrites the tables.
func (s settings) eraseAfter() time.Duration {
	return max(10*time.Second, time.Duration(s.faults)*s.gap/6).Round(time.Second)
}

// round is one run of load and faults against a new installation.
type round struct {
	settings
	*cluster
	t         testenv.TB
	load      *load
	targets   targets
	deletions deletions
	feed      *feedConsumer
	// faultsEnded is when the last fault was undone.
	faultsEnded time.Time
	// abort ends the round when it cannot be finished.
	abort context.CancelCauseFunc
}

// play runs a round. An error means that it could not be finished. What the checker found is in the report.
func play(ctx context.Context, t testenv.TB, servers *servers, s settings) (*report, error) {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	r := &round{settings: s, cluster: deploy(t, servers, s), t: t, abort: abort}
	defer r.killNodes()
	r.feed = newFeedConsumer(r.names.FeedSpans(), r.names.FeedScores())
	defer func() { r.feed.stop() }()
	if err := errors.Join(r.prepareTables(ctx), r.addTenants(ctx), r.followFeed()); err != nil {
		return nil, err
	}
	outcome := &report{settings: s}
	r.runAndSettle(ctx, outcome)
	if ctx.Err() != nil {
		r.logPendingMutations(context.WithoutCancel(ctx))
		return nil, context.Cause(ctx)
	}
	return outcome, r.inspect(ctx, outcome)
}

// runAndSettle sends the load under the faults, and waits until the installation has nothing left to do.
func (r *round) runAndSettle(ctx context.Context, outcome *report) {
	watchCtx, stopWatching := context.WithCancel(ctx)
	var watchers sync.WaitGroup
	defer watchers.Wait()
	defer stopWatching()
	watchers.Go(func() { outcome.memory = sampleMemory(watchCtx, r.nodes) })
	watchers.Go(func() { outcome.sightings = r.watchDeletions(watchCtx) })

	outcome.incidents = r.disturb(ctx)
	r.faultsEnded = time.Now()
	r.load.wait()
	r.logf("waiting for the backlog")
	outcome.longestStandstill, outcome.stall = r.drain(ctx, r.stallLimit)
	outcome.settled = time.Since(r.faultsEnded)
	if outcome.stall != nil {
		return
	}
	if r.sabotage.commit {
		if err := r.commitEarly(ctx); err != nil {
			r.abort(fmt.Errorf("sabotage: %w", err))
			return
		}
	}
	r.logf("waiting for the erasures")
	outcome.deletions, outcome.unerased = r.awaitErasure(ctx)
	outcome.erased = time.Since(r.faultsEnded)
	// An edit has its trace written again some seconds later, which may be after the backlog had gone.
	_, outcome.stall = r.drain(ctx, r.stallLimit)
}

// inspect fills the report with what the stores hold.
func (r *round) inspect(ctx context.Context, outcome *report) (err error) {
	groups := r.load.releasedGroups()
	outcome.events = r.load.events
	outcome.attempts = slices.Clone(r.load.attempts)
	outcome.acts = r.load.acts.count()
	r.logf("checking %d events", outcome.events)

	if err := r.sabotageTables(ctx); err != nil {
		return fmt.Errorf("sabotage: %w", err)
	}
	if err := r.awaitMutations(ctx); err != nil {
		return err
	}
	outcome.tables, err = checkTables(ctx, r.db, r.load.script, groups)
	if err != nil {
		return err
	}
	if outcome.stall != nil {
		// A stalled pipeline has erased nothing, and cannot take the control.
		outcome.crashes = r.killNodes()
		return nil //nolint:nilerr // The report has the stall.
	}
	if err := r.awaitFeed(ctx); err != nil {
		return fmt.Errorf("wait for the feed: %w", err)
	}
	outcome.feed, err = checkFeed(ctx, r.db, r.names, r.feed)
	if err != nil {
		return err
	}
	outcome.deadLetters, err = r.checkDeadLetters(groups)
	if err != nil {
		return err
	}
	outcome.openGaps, err = r.openGaps(ctx)
	if err != nil {
		return err
	}

	r.logf("searching the stores")
	if err := r.expireFeed(ctx); err != nil {
		return err
	}
	control, err := r.plantControl(ctx, groups)
	if err != nil {
		return fmt.Errorf("plant the control: %w", err)
	}
	// With the nodes gone, nothing is trimmed or erased during the search.
	outcome.crashes = r.killNodes()
	if err := r.sabotageStores(ctx); err != nil {
		return fmt.Errorf("sabotage: %w", err)
	}
	found, err := r.searchStores(ctx)
	if err != nil {
		return err
	}
	outcome.secrets = checkSecrets(r.load.script, groups, control, found)
	return nil
}

func (r *round) addTenants(ctx context.Context) error {
	var urls []string
	for _, roles := range residentsWith("api") {
		urls = append(urls, r.nodes[roles].process.URL)
	}
	r.load = newLoad(newScript(r.seed, r.besideLangfuse), urls, r.abort)
	for i, project := range r.projects {
		t := &tenant{Project: project, inputPrice: 1 + i, outputPrice: 7 + 2*i}
		r.load.tenants = append(r.load.tenants, t)
		if r.besideLangfuse {
			r.createModelInLangfuse(t)
		} else if err := r.load.createModel(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

// logPendingMutations says why ClickHouse does not finish a mutation, which no node's log shows.
func (r *round) logPendingMutations(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	var pending strings.Builder
	err := r.db.Stream(ctx, `
		SELECT table, create_time, left(command, 200) AS command, parts_to_do_names, latest_fail_reason
		FROM system.mutations WHERE database = currentDatabase() AND NOT is_done
		ORDER BY create_time LIMIT 2 BY table`, "Vertical", &pending)
	if err == nil && pending.Len() > 0 {
		r.logf("ClickHouse's pending mutations:\n%s", &pending)
	}
}

// killNodes ends all nodes, and returns their crashes.
func (r *round) killNodes() (crashes []string) {
	for _, n := range r.nodes {
		n.kill()
		crashes = append(crashes, n.crashes...)
	}
	return crashes
}

func (r *round) logf(format string, args ...any) {
	r.t.Logf("%s %s", time.Now().Format("15:04:05.000"), strings.TrimSpace(fmt.Sprintf(format, args...)))
}

package main

import (
	"fmt"
	"iter"
	"maps"
	"net/http"
	"slices"
	"time"
)

const (
	// aftermath is how long after a fault the API may still refuse because of it, while its clients reconnect.
	aftermath = 5 * time.Second
	// removalTime is the work time in which docs/use/deletion.md has rows removed, here those that a fault revived.
	removalTime = 30 * time.Second
)

// report is the outcome of a round.
type report struct {
	settings
	// events counts those that were acknowledged.
	events    int
	incidents []incident
	attempts  []attempt
	memory    map[string][]sample
	crashes   []string

	// settled is the time from the end of the faults until every stage had caught up, or until stall was found.
	settled           time.Duration
	longestStandstill time.Duration
	stall             error

	acts actCounts
	// deletions counts the requests. erased is the time from the end of the faults until all were, or were given up.
	deletions int
	erased    time.Duration
	unerased  error
	sightings []sighting

	tables map[string]*tally
	// The rest is unset after a stall.
	feed        map[string]*tally
	deadLetters *tally
	openGaps    string
	secrets     map[string]*secretTally
}

// problems lists why the round has failed. It is empty if it has passed.
func (r *report) problems() []string {
	problems := slices.Clone(r.crashes)
	add := func(failed bool, format string, args ...any) {
		if failed {
			problems = append(problems, fmt.Sprintf(format, args...))
		}
	}
	for name, found := range r.tallies() {
		for _, difference := range differences {
			count := found.counts[difference]
			add(count > 0, "%d %s in %s", count, difference, name)
		}
	}
	for _, store := range stores {
		if found := r.secrets[store]; found != nil {
			add(found.leftovers > 0, "%d secrets left in %s", found.leftovers, store)
			add(found.missed > 0, "%d secrets that must be in %s were not found", found.missed, store)
			add(found.controls == 0, "the search of %s had no secret to find", store)
		}
	}
	add(r.stall != nil, "%v", r.stall)
	add(r.unerased != nil, "%v", r.unerased)
	add(r.openGaps != "", "gaps were open at the end: %s", r.openGaps)
	sightings := r.unexplainedSightings()
	add(len(sightings) > 0, "%d sightings of rows whose deletion was checked", len(sightings))
	refused := r.refusals(func(attempt) bool { return true })
	add(refused.withoutRetryAfter > 0, "%d refusals without Retry-After", refused.withoutRetryAfter)
	if r.outage > 0 {
		_, refused := r.withoutClickHouse()
		add(refused > 0, "%d requests refused while only ClickHouse was down", refused)
		for _, roles := range residents {
			grew := grows(r.memory[roles], r.outagePeriod())
			add(grew, "the memory of %s kept growing while ClickHouse was down", roles)
		}
	}
	return problems
}

// tallies yields the tally of each table, of each topic of the feed and of the dead letters, with their names.
func (r *report) tallies() iter.Seq2[string, *tally] {
	return func(yield func(string, *tally) bool) {
		for _, t := range tables {
			if !yield(t.name, r.tables[t.name]) {
				return
			}
		}
		for _, name := range slices.Sorted(maps.Keys(r.feed)) {
			if !yield(name, r.feed[name]) {
				return
			}
		}
		if r.deadLetters != nil {
			yield(inDeadLetters, r.deadLetters)
		}
	}
}

func (r *report) unexplainedSightings() []sighting {
	return slices.DeleteFunc(slices.Clone(r.sightings), func(s sighting) bool {
		return slices.ContainsFunc(r.incidents, s.isExplainedBy)
	})
}

// isExplainedBy reports whether a fault may rightly have shown the row for a while. A restore brings back any deleted
// row. A stage that has lost its partitions unawares can finish one insert, but that holds no row whose deletion was
// checked before the fault began.
func (s sighting) isExplainedBy(in incident) bool {
	mayRevive := in.revives == allRows || (in.revives == rowsInFlight && s.checked.After(in.from))
	return mayRevive && s.at.After(in.from) && s.asked < in.ended+removalTime
}

// during reports whether a request overlapped a fault of one of the targets, or the grace after it.
func (r *report) during(a attempt, grace time.Duration, targets ...string) bool {
	return slices.ContainsFunc(r.incidents, func(in incident) bool {
		hit := slices.ContainsFunc(in.targets, func(target string) bool { return slices.Contains(targets, target) })
		return hit && a.to.After(in.from) && a.from.Before(in.to.Add(grace))
	})
}

// refusals describes answers with the status 503 or 429.
type refusals struct {
	count, withoutRetryAfter int
	slowest                  time.Duration
}

func (r *report) refusals(match func(attempt) bool) (found refusals) {
	for _, a := range r.attempts {
		refused := a.status == http.StatusServiceUnavailable || a.status == http.StatusTooManyRequests
		if !refused || !match(a) {
			continue
		}
		found.count++
		found.slowest = max(found.slowest, a.to.Sub(a.from))
		if a.retryAfter == 0 {
			found.withoutRetryAfter++
		}
	}
	return found
}

// withoutClickHouse counts the attempts made while ClickHouse had a fault and nothing that the API needs had one.
func (r *report) withoutClickHouse() (made, refused int) {
	needed := append(residentsWith("api"), kafkaServer, s3Server)
	for _, a := range r.attempts {
		if !r.during(a, 0, clickHouseServer) || r.during(a, aftermath, needed...) {
			continue
		}
		made++
		if !a.acknowledged() {
			refused++
		}
	}
	return made, refused
}

func (r *report) outagePeriod() period {
	from := r.incidents[len(r.incidents)-1].from
	return period{from, from.Add(r.outage)}
}

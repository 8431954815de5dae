package main

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// aftermath is how long after a fault the API may still refuse because of it, while its clients reconnect.
const aftermath = 5 * time.Second

// report is the outcome of a round.
type report struct {
	settings
	// events counts those that were acknowledged.
	events    int
	incidents []incident
	attempts  []attempt
	// settled is the time from the end of the last fault until every stage had caught up, or stall was given.
	settled     time.Duration
	stall       error
	crashes     []string
	deadLetters int64
	tables      map[string]*tally
	memory      map[string][]sample
}

// during reports whether a request overlapped a fault of one of the targets, or the grace after it.
func (r *report) during(a attempt, grace time.Duration, targets ...string) bool {
	return slices.ContainsFunc(r.incidents, func(in incident) bool {
		return slices.Contains(targets, in.targets[0]) && a.to.After(in.from) && a.from.Before(in.to.Add(grace))
	})
}

// refusals describes the answers 503 and 429 among the attempts that match.
func (r *report) refusals(match func(attempt) bool) (count, withoutRetryAfter int, slowest time.Duration) {
	for _, a := range r.attempts {
		if (a.status == http.StatusServiceUnavailable || a.status == http.StatusTooManyRequests) && match(a) {
			count, slowest = count+1, max(slowest, a.to.Sub(a.from))
			if a.retryAfter == 0 {
				withoutRetryAfter++
			}
		}
	}
	return count, withoutRetryAfter, slowest
}

// withoutClickHouse counts the attempts made while ClickHouse had a fault and nothing that the API needs had one.
func (r *report) withoutClickHouse() (made, refused int) {
	needed := append(residentsWith("api"), kafkaServer, s3Server)
	for _, a := range r.attempts {
		if r.during(a, 0, clickHouseServer) && !r.during(a, aftermath, needed...) {
			if made++; !a.acknowledged() {
				refused++
			}
		}
	}
	return made, refused
}

// problems lists why the round has failed. It is empty if it has passed.
func (r *report) problems() []string {
	problems := slices.Clone(r.crashes)
	add := func(failed bool, format string, args ...any) {
		if failed {
			problems = append(problems, fmt.Sprintf(format, args...))
		}
	}
	for _, t := range tables {
		for _, difference := range differences {
			count := r.tables[t.name].counts[difference]
			add(count > 0, "%d %s in %s", count, difference, t.name)
		}
	}
	add(r.deadLetters > 0, "%d dead letters", r.deadLetters)
	add(r.stall != nil, "%v", r.stall)
	add(r.timed && r.settled > r.allowance(), "the pipeline took more than %v to settle", r.allowance())
	_, bare, _ := r.refusals(func(attempt) bool { return true })
	add(bare > 0, "%d refusals without Retry-After", bare)
	if r.outage > 0 {
		_, refused := r.withoutClickHouse()
		add(refused > 0, "%d requests refused while only ClickHouse was down", refused)
		for _, roles := range residents {
			add(grows(r.memory[roles], r.outagePeriod()), "the memory of %s kept growing while ClickHouse was down", roles)
		}
	}
	return problems
}

func (r *report) outagePeriod() period {
	from := r.incidents[len(r.incidents)-1].from
	return period{from, from.Add(r.outage)}
}

func (r *report) print(to io.Writer) {
	w := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	defer w.Flush()
	fmt.Fprintf(w, "\nSeed %d: %d events acknowledged, %d faults. Settled %.1f s after the last fault.\n", r.seed, r.events, len(r.incidents), r.settled.Seconds())
	r.printFaults(w)
	r.printAPI(w)
	r.printMemory(w)
	fmt.Fprintf(w, "\ntable\texpected\t%s\n", strings.Join(differences, "\t"))
	for _, t := range tables {
		fmt.Fprintf(w, "%s\t%d", t.name, r.tables[t.name].expected)
		for _, difference := range differences {
			fmt.Fprintf(w, "\t%d", r.tables[t.name].counts[difference])
		}
		fmt.Fprintln(w)
	}
	fmt.Fprintf(w, "Dead letters: %d\n\n", r.deadLetters)
	for _, t := range tables {
		for _, example := range r.tables[t.name].examples {
			fmt.Fprintf(w, "%s, %s\n", t.name, example)
		}
	}
	if problems := r.problems(); len(problems) > 0 {
		fmt.Fprintf(w, "FAILED: %s\n", strings.Join(problems, "; "))
	} else {
		fmt.Fprintln(w, "PASSED")
	}
}

func (r *report) printFaults(w io.Writer) {
	counts, unnoticed := map[string]int{}, map[string]int{}
	for _, in := range r.incidents {
		if counts[in.kind]++; in.unnoticed {
			unnoticed[in.kind]++
		}
	}
	fmt.Fprintln(w, "\nfault\ttimes")
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(w, "%s\t%d", name, counts[name])
		if unnoticed[name] > 0 {
			fmt.Fprintf(w, ", of which %d met no write", unnoticed[name])
		}
		fmt.Fprintln(w)
	}
}

func (r *report) printAPI(w io.Writer) {
	statuses := map[int]int{}
	for _, a := range r.attempts {
		statuses[a.status]++
	}
	fmt.Fprintf(w, "\nRequests: %d cut", statuses[0])
	delete(statuses, 0)
	for _, status := range slices.Sorted(maps.Keys(statuses)) {
		fmt.Fprintf(w, ", %d with status %d", statuses[status], status)
	}
	fmt.Fprintln(w)
	for _, server := range []string{kafkaServer, s3Server} {
		count, bare, slowest := r.refusals(func(a attempt) bool { return r.during(a, aftermath, server) })
		fmt.Fprintf(w, "During faults of %s: %d refusals, the slowest after %.2f s, %d without Retry-After\n", server, count, slowest.Seconds(), bare)
	}
	made, refused := r.withoutClickHouse()
	fmt.Fprintf(w, "During faults of ClickHouse alone: %d of %d requests refused\n", refused, made)
}

func (r *report) printMemory(w io.Writer) {
	fmt.Fprint(w, "\nprocess\tpeak RSS, MiB")
	if r.outage > 0 {
		fmt.Fprint(w, "\tin each tenth of the outage")
	}
	for _, roles := range residents {
		fmt.Fprintf(w, "\n%s\t%d", roles, peakOf(r.memory[roles]))
		if r.outage > 0 {
			fmt.Fprintf(w, "\t%4d", course(r.memory[roles], r.outagePeriod(), 10))
		}
	}
	fmt.Fprintln(w)
}

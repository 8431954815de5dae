package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
)

func (r *report) print(to io.Writer) {
	w := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	defer w.Flush()
	fmt.Fprintf(w, "\nSeed %d, %s: %d events acknowledged, %d faults.\n", r.seed, r.mode(), r.events, len(r.incidents))
	fmt.Fprintf(w, "The backlog was gone %.1f s after the last fault. The longest standstill: %.1f s of work time.\n",
		r.settled.Seconds(), r.longestStandstill.Seconds())
	fmt.Fprintf(w, "%d requests deleted %d traces and %d scores. Erasure ended %.1f s after the last fault.\n",
		r.deletions, r.acts.deletedTraces, r.acts.deletedScores, r.erased.Seconds())
	fmt.Fprintf(w, "%d traces had a flag edited, and %d a score.\n", r.acts.editedTraces, r.acts.editedScores)
	r.printFaults(w)
	r.printAPI(w)
	r.printMemory(w)
	r.printTables(w)
	r.printSecrets(w)
	r.printExamples(w)
	problems := r.problems()
	if len(problems) > 0 {
		fmt.Fprintf(w, "FAILED: %s\n", strings.Join(problems, "; "))
	} else {
		fmt.Fprintln(w, "PASSED")
	}
}

func (r *report) printFaults(w io.Writer) {
	counts := map[string]int{}
	unnoticed := map[string]int{}
	for _, in := range r.incidents {
		counts[in.name]++
		if in.unnoticed {
			unnoticed[in.name]++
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
		refused := r.refusals(func(a attempt) bool { return r.during(a, aftermath, server) })
		fmt.Fprintf(w, "During faults of %s: %d refusals, the slowest after %.2f s, %d without Retry-After\n",
			server, refused.count, refused.slowest.Seconds(), refused.withoutRetryAfter)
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
			fmt.Fprintf(w, "\t%4d", largestByPart(r.memory[roles], r.outagePeriod(), 10))
		}
	}
	fmt.Fprintln(w)
}

func (r *report) printTables(w io.Writer) {
	fmt.Fprintf(w, "\ntable\texpected\tdeleted\t%s\n", strings.Join(differences, "\t"))
	for name, found := range r.tallies() {
		fmt.Fprintf(w, "%s\t%d\t%d", name, found.expected, found.deleted)
		for _, difference := range differences {
			fmt.Fprintf(w, "\t%d", found.counts[difference])
		}
		fmt.Fprintln(w)
	}
}

func (r *report) printSecrets(w io.Writer) {
	if r.secrets == nil {
		return
	}
	fmt.Fprintln(w, "\nstore\tsecrets that must be there\tnot found\tleft that must not be")
	for _, store := range stores {
		found := r.secrets[store]
		fmt.Fprintf(w, "%s\t%d\t%d\t%d\n", store, found.controls, found.missed, found.leftovers)
	}
}

func (r *report) printExamples(w io.Writer) {
	fmt.Fprintln(w)
	for name, found := range r.tallies() {
		for _, example := range found.examples {
			fmt.Fprintf(w, "%s, %s\n", name, example)
		}
	}
	for _, store := range slices.Sorted(maps.Keys(r.secrets)) {
		for _, example := range r.secrets[store].examples {
			fmt.Fprintf(w, "%s: %s\n", store, example)
		}
	}
	sightings := r.unexplainedSightings()
	for _, s := range sightings[:min(len(sightings), maxExamples)] {
		fmt.Fprintf(w, "seen at %s, after its deletion was checked: %s\n", s.at.Format("15:04:05.000"), s.row)
	}
}

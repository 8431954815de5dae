package backfill

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/tracefold/tracefold/internal/base/row"
)

// running is the period of the run in these tests. Times and versions are given in hours.
var running = period{from: 100 * hour, to: 200 * hour}

type change func(*listedRow)

func deleted(r *listedRow)         { r.Deleted = true }
func withTraceFields(r *listedRow) { r.HasTraceFields = true }
func withExperiment(r *listedRow)  { r.HasExperiment = true }

func by(a author) change          { return func(r *listedRow) { r.Author = a } }
func at(hours micros) change      { return func(r *listedRow) { r.Time = hours * hour } }
func updated(hours micros) change { return func(r *listedRow) { r.Updated = hours * hour } }
func inBlock(block uint64) change { return func(r *listedRow) { r.Block = block } }

// listed returns a row of the span "span", or for the table traces the row of its trace.
func listed(table tableID, version micros, changes ...change) []*listedRow {
	r := &listedRow{Table: table, TraceID: "trace", SpanID: "span", Time: hour, Version: version * hour}
	if table == inTraces {
		r.SpanID = "t-trace"
	}
	for _, apply := range changes {
		apply(r)
	}
	return []*listedRow{r}
}

func source(version micros, changes ...change) []*listedRow {
	return listed(inObservations, version, changes...)
}

// stored returns a row in both events tables.
func stored(version micros, changes ...change) []*listedRow {
	changes = append([]change{by(byBackfill)}, changes...)
	return slices.Concat(listed(inEventsFull, version, changes...), listed(inEventsCore, version, changes...))
}

// describe spells a result, such as "live, prune at 1".
func describe(found result) string {
	var words []string
	for word, applies := range map[string]bool{
		"deleted": found.isDeleted,
		"live":    found.isLive,
		"right":   found.inFull && found.inCore,
		"differs": found.problem != "",
	} {
		if applies {
			words = append(words, word)
		}
	}
	names := []string{"copy", "copy", "link", "reinsert", "prune"}
	var tasks []string
	for _, t := range found.tasks {
		name := names[t.Action]
		if t.Replaces {
			name = "replace"
		}
		tasks = append(tasks, fmt.Sprint(name, " at ", t.spanKey().StartTime/row.Time(hour)))
	}
	slices.Sort(words)
	slices.Sort(tasks)
	return strings.Join(append(words, tasks...), ", ")
}

func TestCompareTrace(t *testing.T) {
	type rows = [][]*listedRow
	trace := func(version micros, changes ...change) []*listedRow { return listed(inTraces, version, changes...) }
	const replace = "differs, replace at 1"
	tests := []struct {
		name           string
		rows           rows
		traceIsDeleted bool
		ofRoot         bool
		want           string
	}{
		{name: "not copied yet", rows: rows{source(5)}, want: "differs, copy at 1"},
		{name: "dated before 1970", rows: rows{source(5, at(-3))}, want: "differs, copy at 0"},
		{name: "copied", rows: rows{source(5), stored(5)}, want: "right"},
		{name: "listed twice", rows: rows{source(5), stored(5), stored(5)}, want: "right"},
		{name: "changed since", rows: rows{source(6), stored(5)}, want: replace},
		{name: "newer in events_full", rows: rows{source(5), stored(6)}, want: "right"},
		{name: "an OTLP span and its twin", rows: rows{source(6), stored(5, by(byOTLP))}, want: "right"},
		{name: "an OTLP span that was updated later", rows: rows{source(7), stored(5, by(byOTLP))}, want: replace},
		{
			name: "moved, so the new row comes first",
			rows: rows{source(5), source(6, at(2)), stored(5)},
			want: "differs, copy at 2",
		},
		{
			name: "moved and copied, so the old row goes",
			rows: rows{source(6, at(2)), stored(5), stored(6, at(2))},
			want: "differs, prune at 1, prune at 2",
		},
		{name: "copied twice", rows: rows{source(5), stored(5), stored(5, inBlock(1))}, want: "differs, prune at 1"},
		{name: "not in events_core", rows: rows{source(5), listed(inEventsFull, 5)}, want: "differs, reinsert at 1"},

		{name: "deleted in history", rows: rows{source(5), source(6, at(2), deleted)}, want: "deleted"},
		{name: "deleted in events_full", rows: rows{source(5), stored(5, deleted)}, want: "deleted"},
		{name: "written after its deletion", rows: rows{source(6), stored(5, deleted)}, want: replace},
		{
			name: "deleted after its copy",
			rows: rows{source(6, deleted), stored(5)},
			want: "deleted, differs, prune at 1",
		},
		{name: "deleted, but not our copy", rows: rows{source(6, deleted), stored(5, by(byOTLP))}, want: "deleted"},
		{name: "in a deleted trace", rows: rows{source(5)}, traceIsDeleted: true, want: "deleted"},
		{
			name:           "copied while its trace was deleted",
			rows:           rows{source(5), stored(5)},
			traceIsDeleted: true,
			want:           "deleted, differs, prune at 1",
		},

		{name: "written during the run", rows: rows{source(150), stored(5)}, want: "live"},
		{name: "superseded during the run", rows: rows{source(150), stored(5), stored(150)}, want: "live, prune at 1"},

		{name: "copied before its trace", rows: rows{trace(5, withTraceFields), source(5), stored(5)}, want: replace},
		{name: "its trace has changed", rows: rows{trace(6, updated(6)), source(5), stored(5)}, want: replace},
		{name: "its trace is changing", rows: rows{trace(150, updated(150)), source(5), stored(5)}, want: "right"},
		{name: "without its item", rows: rows{source(5), stored(5), listed(inRunItems, 5)}, want: "differs, link at 1"},
		{name: "with its item", rows: rows{source(5), stored(5, withExperiment), listed(inRunItems, 5)}, want: "right"},

		{name: "a root", rows: rows{trace(5), source(5), stored(5)}, ofRoot: true, want: "differs, copy at 1"},
		{name: "the root of an empty trace", rows: rows{trace(5)}, ofRoot: true, want: "differs, copy at 1"},
		{name: "a needless root", rows: rows{trace(5), source(5), stored(5, by(byOTLP))}, ofRoot: true, want: "right"},
	}
	random := rand.New(rand.NewPCG(1, 2))
	for _, test := range tests {
		rows := slices.Concat(test.rows...)
		for range 5 {
			random.Shuffle(len(rows), reflect.Swapper(rows))
			results := compareTrace(rows, test.traceIsDeleted, running)
			i := slices.IndexFunc(results, func(r result) bool { return (r.source.Table == inTraces) == test.ofRoot })
			if got := describe(results[i]); got != test.want {
				t.Errorf("%s: got %q, want %q", test.name, got, test.want)
				break
			}
		}
	}
}

func TestTasksAreSortedByNewestDayFirst(t *testing.T) {
	var positions []string
	for _, hours := range []micros{1_000_000, 48, 24, 0, -48} {
		positions = append(positions, newTask(actionCopyRoot, source(1, at(hours))[0], 0).Position)
	}
	if !slices.IsSorted(positions) {
		t.Errorf("the positions are %q", positions)
	}
}

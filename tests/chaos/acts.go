package main

import (
	"maps"
	"slices"
	"strconv"
	"sync"
)

// editorID is the author of an edited score.
const editorID = "ann"

// acts is what people have done to one story. A story is either edited or has something deleted, never both: an edit
// copies the row that it has read, so one that raced a deletion would itself bring the row back.
type acts struct {
	// deleted says that the trace is, by its id or with its user.
	deleted bool
	// deletedScore is the id of a score that is deleted by itself.
	deletedScore string
	// flags holds the last value that was given to the columns public and bookmarked.
	flags map[string]bool
	// scoreValues holds the last value of each edited score, by id.
	scoreValues map[string]int
}

func (a acts) hasDeletion() bool { return a.deleted || a.deletedScore != "" }

func (a acts) hasEdit() bool { return len(a.flags) > 0 || len(a.scoreValues) > 0 }

// ledger records the acts by story number. An act is recorded before it is done, and is then retried until it is done
// or the round is aborted.
type ledger struct {
	mu      sync.Mutex
	byStory map[int]acts
}

func (l *ledger) of(story int) acts {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.byStory[story]
}

// recordDeletion reports whether the story was untouched, and so has taken the deletion.
func (l *ledger) recordDeletion(story int, deletion acts) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, touched := l.byStory[story]; touched {
		return false
	}
	l.byStory[story] = deletion
	return true
}

// recordEdit reports whether the story has no deletion, and so has taken the edit.
func (l *ledger) recordEdit(story int, edit acts) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	earlier := l.byStory[story]
	if earlier.hasDeletion() {
		return false
	}
	l.byStory[story] = acts{
		flags:       mergeMaps(earlier.flags, edit.flags),
		scoreValues: mergeMaps(earlier.scoreValues, edit.scoreValues),
	}
	return true
}

// mergeMaps returns a new map, because a reader may still hold the earlier one.
func mergeMaps[V any](earlier, later map[string]V) map[string]V {
	merged := map[string]V{}
	maps.Copy(merged, earlier)
	maps.Copy(merged, later)
	return merged
}

// stories returns the numbers of the stories whose acts match, in order.
func (l *ledger) stories(match func(acts) bool) []int {
	l.mu.Lock()
	defer l.mu.Unlock()
	numbers := slices.Sorted(maps.Keys(l.byStory))
	return slices.DeleteFunc(numbers, func(number int) bool { return !match(l.byStory[number]) })
}

// actCounts counts the stories that had each kind of act.
type actCounts struct{ deletedTraces, deletedScores, editedTraces, editedScores int }

func (l *ledger) count() actCounts {
	return actCounts{
		deletedTraces: len(l.stories(func(a acts) bool { return a.deleted })),
		deletedScores: len(l.stories(func(a acts) bool { return a.deletedScore != "" })),
		editedTraces:  len(l.stories(func(a acts) bool { return len(a.flags) > 0 })),
		editedScores:  len(l.stories(func(a acts) bool { return len(a.scoreValues) > 0 })),
	}
}

// apply returns what must become of a row that the story's events lead to.
func (a acts) apply(table string, sent expectedRow) expectedRow {
	row := sent
	row.deleted = a.deleted || (table == scoresTable && row.fields["id"] == a.deletedScore)
	edits := fields{}
	for column, value := range a.flags {
		// The flag public is on all spans. A bookmark is on those that were sent without a parent.
		onSpan := table == eventsFull && (column == "public" || wasSentWithoutParent(row.fields))
		if table == traces || onSpan {
			edits[column] = flagText(value)
		}
	}
	if value, edited := a.scoreValues[row.fields["id"]]; edited && table == scoresTable {
		edits["value"] = strconv.Itoa(value)
		edits["author_user_id"] = editorID
	}
	if len(edits) > 0 {
		row.fields = mergeMaps(row.fields, edits)
		row.edited = slices.Sorted(maps.Keys(edits))
	}
	return row
}

// wasSentWithoutParent also holds for a batch observation whose parent in the events tables is its trace's own span.
func wasSentWithoutParent(span fields) bool {
	parent := span["parent_span_id"]
	return parent == "" || parent == "t-"+span["trace_id"]
}

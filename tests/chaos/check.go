package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	// chunkTurns bounds the checker's memory: it holds the rows of this many groups of each tenant at a time.
	chunkTurns  = 64
	maxExamples = 3
)

// These are the ways in which a table can differ from what was sent and done.
const (
	lost       = "lost"
	doubled    = "doubled"
	wrong      = "wrong"
	returned   = "returned"
	unedited   = "unedited"
	unexpected = "unexpected"
)

var differences = []string{lost, doubled, wrong, returned, unedited, unexpected}

// expectedRow is what a table must hold of one entity.
type expectedRow struct {
	fields fields
	// partial says that only the columns in fields are compared.
	partial bool
	// deleted says that the row must not be there.
	deleted bool
	// edited names the columns that a person has set.
	edited []string
}

// tally is what the checker found in one table, or among the dead letters.
type tally struct {
	expected, deleted int
	counts            map[string]int
	examples          []string
}

func newTally() *tally { return &tally{counts: map[string]int{}} }

func (t *tally) note(difference, example string) {
	t.counts[difference]++
	if t.counts[difference] <= maxExamples {
		t.examples = append(t.examples, difference+": "+example)
	}
}

// checkTables compares the tables with the rows that the first groups of the script must lead to. Its ranges of ids
// leave no gap, so it sees every row. It uses none of the pipeline's rules.
func checkTables(ctx context.Context, db database, s script, groups int) (map[string]*tally, error) {
	tallies := map[string]*tally{}
	for _, t := range tables {
		tallies[t.name] = newTally()
	}
	from := ""
	step := chunkTurns * len(s.tenants)
	for first := 0; first < groups; first += step {
		end := min(first+step, groups)
		to := ""
		if end < groups {
			to = traceID(end / len(s.tenants) * groupStories)
		}
		want := s.expected(first, end)
		for _, t := range tables {
			got, err := t.read(ctx, db, t.between(from, to))
			if err != nil {
				return nil, fmt.Errorf("read %s: %w", t.name, err)
			}
			t.compare(want[t.name], got, tallies[t.name])
		}
		from = to
	}
	return tallies, nil
}

// expected returns, by table, the rows of the groups from first up to end.
func (s script) expected(first, end int) map[string][]expectedRow {
	want := map[string][]expectedRow{}
	for number := first * groupStories; number < end*groupStories; number++ {
		for name, rows := range s.expectedOf(s.story(number)) {
			want[name] = append(want[name], rows...)
		}
	}
	return want
}

// expectedOf returns, by table, the rows of a story after what people have done to it.
func (s script) expectedOf(sent *story) map[string][]expectedRow {
	done := s.acts.of(sent.number)
	want := sent.rows()
	for name, rows := range want {
		for i := range rows {
			rows[i] = done.apply(name, rows[i])
		}
	}
	for _, core := range want[eventsFull] {
		core.fields = maps.Clone(core.fields)
		for _, column := range []string{"input", "output"} {
			text := core.fields[column]
			core.fields[column] = text[:min(len(text), coreLength)]
		}
		want[eventsCore] = append(want[eventsCore], core)
	}
	return want
}

func (t table) compare(want []expectedRow, got []fields, found *tally) {
	stored := t.byIdentity(got)
	for _, row := range want {
		id := t.identify(row.fields)
		t.compareCopies(id, row, stored[id], found)
		delete(stored, id)
	}
	for _, id := range slices.Sorted(maps.Keys(stored)) {
		found.note(unexpected, id)
	}
}

func (t table) compareCopies(id string, want expectedRow, copies []fields, found *tally) {
	if want.deleted {
		found.deleted++
		if len(copies) > 0 {
			found.note(returned, id)
		}
		return
	}
	found.expected++
	if len(copies) == 0 {
		found.note(lost, id)
		return
	}
	if len(copies) > 1 {
		found.note(doubled, fmt.Sprintf("%s has %d rows; the first differs in [%s], the second in [%s]",
			id, len(copies), t.describe(want, copies[0]), t.describe(want, copies[1])))
		return
	}
	differing := t.differingColumns(want, copies[0])
	if len(differing) == 0 {
		return
	}
	difference := wrong
	if slices.ContainsFunc(differing, func(column string) bool { return slices.Contains(want.edited, column) }) {
		difference = unedited
	}
	found.note(difference, id+" differs in "+t.describe(want, copies[0]))
}

func (t table) differingColumns(want expectedRow, got fields) (names []string) {
	for _, c := range t.columns {
		value, given := want.fields[c.name]
		if value != got[c.name] && (given || !want.partial) {
			names = append(names, c.name)
		}
	}
	return names
}

func (t table) describe(want expectedRow, got fields) string {
	var parts []string
	for _, name := range t.differingColumns(want, got) {
		parts = append(parts, fmt.Sprintf("%s: %.200q, not %.200q", name, got[name], want.fields[name]))
	}
	return strings.Join(parts, "; ")
}

// checkDeadLetters compares the open letters with the scores that ClickHouse refuses. A score may have several
// letters, because each of its events and each replay is refused anew.
func (r *round) checkDeadLetters(groups int) (*tally, error) {
	output, err := r.deployment.Try(r.t, "dlq", "list", "--json")
	if err != nil {
		return nil, err
	}
	var letters []struct{ ProjectID, EntityID string }
	if err := json.Unmarshal([]byte(output), &letters); err != nil {
		return nil, fmt.Errorf("read the list of dead letters: %w", err)
	}
	var got []fields
	seen := map[rowKey]bool{}
	for _, letter := range letters {
		key := rowKey{letter.ProjectID, letter.EntityID}
		if !seen[key] {
			got = append(got, fields{"project_id": key.projectID, "id": key.id})
		}
		seen[key] = true
	}
	found := newTally()
	table{identity: []string{"project_id", "id"}}.compare(r.load.expectedLetters(groups), got, found)
	return found, nil
}

func (s script) expectedLetters(groups int) (want []expectedRow) {
	for number := range groups * groupStories {
		if !s.isSpecial(number) {
			continue
		}
		sent := s.story(number)
		for _, score := range sent.scores {
			if score.refused {
				letter := expectedRow{fields: fields{"project_id": sent.tenant.ID, "id": score.id}}
				want = append(want, s.acts.of(number).apply(scoresTable, letter))
			}
		}
	}
	return want
}

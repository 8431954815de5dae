package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
)

const (
	// chunkTurns bounds the checker's memory: it holds the rows of this many groups of each tenant at a time.
	chunkTurns  = 64
	maxExamples = 3
)

// The ways in which a table can differ from what was sent.
const (
	lost       = "lost"
	doubled    = "doubled"
	wrong      = "wrong"
	unexpected = "unexpected"
)

var differences = []string{lost, doubled, wrong, unexpected}

// tally is what the checker found in one table.
type tally struct {
	expected int
	counts   map[string]int
	examples []string
}

func (t *tally) note(difference, example string) {
	if t.counts[difference]++; t.counts[difference] <= maxExamples {
		t.examples = append(t.examples, difference+": "+example)
	}
}

// database runs a query and prints its result in a ClickHouse format.
type database interface {
	Stream(ctx context.Context, query, format string, w io.Writer) error
}

// check compares the tables with the rows that the first groups of the script must lead to. Its ranges of ids
// leave no gap, so it sees every row. It uses none of the pipeline's rules.
func check(ctx context.Context, db database, s script, groups int) (map[string]*tally, error) {
	tallies := map[string]*tally{}
	for _, t := range tables {
		tallies[t.name] = &tally{counts: map[string]int{}}
	}
	from, step := "", chunkTurns*len(s.tenants)
	for first := 0; first < groups; first += step {
		to := ""
		if next := first + step; next < groups {
			to = traceID(next / len(s.tenants) * groupStories)
		}
		want := s.expected(first, min(first+step, groups))
		for _, t := range tables {
			got, err := t.read(ctx, db, from, to)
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
func (s script) expected(first, end int) map[string][]fields {
	want := map[string][]fields{}
	for number := first; number < end; number++ {
		for _, st := range s.group(number) {
			for name, rows := range st.expect() {
				want[name] = append(want[name], rows...)
			}
		}
	}
	for _, full := range want[eventsFull] {
		core := maps.Clone(full)
		for _, name := range []string{"input", "output"} {
			core[name] = core[name][:min(len(core[name]), coreLength)]
		}
		want[eventsCore] = append(want[eventsCore], core)
	}
	return want
}

func (t table) read(ctx context.Context, db database, from, to string) (rows []fields, err error) {
	var output bytes.Buffer
	if err := db.Stream(ctx, t.query(from, to), "JSONCompactEachRow", &output); err != nil {
		return nil, err
	}
	for line := range bytes.Lines(output.Bytes()) {
		var values []string
		if err := json.Unmarshal(line, &values); err != nil {
			return nil, err
		}
		row := fields{}
		for i, value := range values {
			if value != "" {
				row[t.columns[i].name] = value
			}
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func (t table) compare(want, got []fields, found *tally) {
	stored := make(map[string][]fields, len(got))
	for _, row := range got {
		id := t.identify(row)
		stored[id] = append(stored[id], row)
	}
	found.expected += len(want)
	for _, row := range want {
		id := t.identify(row)
		switch copies := stored[id]; {
		case len(copies) == 0:
			found.note(lost, id)
		case len(copies) > 1:
			found.note(doubled, fmt.Sprintf("%s has %d rows; the first differs in %v, the second in %v", id, len(copies), t.diff(row, copies[0]), t.diff(row, copies[1])))
		default:
			if diff := t.diff(row, copies[0]); diff != nil {
				found.note(wrong, fmt.Sprintf("%s differs in %v", id, diff))
			}
		}
		delete(stored, id)
	}
	for _, id := range slices.Sorted(maps.Keys(stored)) {
		found.note(unexpected, id)
	}
}

func (t table) diff(want, got fields) (diff []string) {
	for _, c := range t.columns {
		if want[c.name] != got[c.name] {
			diff = append(diff, fmt.Sprintf("%s: %.200q, not %.200q;", c.name, got[c.name], want[c.name]))
		}
	}
	return diff
}

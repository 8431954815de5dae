//go:build !quick

package main

import (
	"maps"
	"slices"
	"testing"
	"time"
)

func testScript(seed uint64) script {
	return script{seed, []*tenant{{projectID: "a", inputPrice: 1, outputPrice: 2}, {projectID: "b", inputPrice: 3, outputPrice: 4}}}
}

func TestCompareFindsEachDifference(t *testing.T) {
	want := testScript(1).expected(0, 2)
	changed := func(row fields, column string) fields {
		row = maps.Clone(row)
		row[column] += "1"
		return row
	}
	for _, table := range tables {
		rows := want[table.name]
		expect := func(name string, got []fields, counts map[string]int) {
			t.Helper()
			found := &tally{counts: map[string]int{}}
			if table.compare(rows, got, found); !maps.Equal(found.counts, counts) {
				t.Errorf("%s, %s: found %v, want %v", table.name, name, found.counts, counts)
			}
		}
		expect("the same rows", rows, nil)
		expect("a row less", rows[1:], map[string]int{lost: 1})
		expect("a row twice", slices.Concat(rows, rows[:1]), map[string]int{doubled: 1})
		for _, c := range table.columns {
			counts := map[string]int{wrong: 1}
			if slices.Contains(table.identity, c.name) {
				counts = map[string]int{lost: 1, unexpected: 1}
			}
			expect("another "+c.name, slices.Concat([]fields{changed(rows[0], c.name)}, rows[1:]), counts)
		}
	}
}

func TestTenantsShareIDsButNotContent(t *testing.T) {
	s := testScript(1)
	a, b := s.expected(0, 1)[traces][0], s.expected(1, 2)[traces][0]
	if a["id"] != b["id"] || a["project_id"] == b["project_id"] || a["name"] == b["name"] {
		t.Errorf("the first traces of two tenants are %v and %v", a, b)
	}
}

func TestPlanIsSeededAndStartsWithEveryKind(t *testing.T) {
	describe := func(seed uint64) (names, details []string) {
		for _, f := range plan(kinds(), seed, 200, time.Second) {
			names, details = append(names, f.kind), append(details, f.kind+f.targets[0]+f.hold.String())
		}
		return names, details
	}
	var previous []string
	for seed := range uint64(20) {
		names, details := describe(seed)
		if _, again := describe(seed); !slices.Equal(details, again) || slices.Equal(details, previous) {
			t.Errorf("seed %d does not decide the plan", seed)
		}
		for _, k := range kinds() {
			if !slices.Contains(names[:len(kinds())], k.name) {
				t.Errorf("seed %d: %q is not among the first faults", seed, k.name)
			}
		}
		previous = details
	}
}

func TestGrowsTellsALeakFromFullBuffers(t *testing.T) {
	began := time.Now()
	var leaking, bounded []sample
	for second := range 90 {
		at := began.Add(time.Duration(second) * time.Second)
		leaking = append(leaking, sample{at: at, resident: 80 + 3*second})
		bounded = append(bounded, sample{at: at, resident: min(80+3*second, 180) + second%7})
	}
	if during := (period{began, began.Add(90 * time.Second)}); !grows(leaking, during) || grows(bounded, during) {
		t.Errorf("grows is %v for a leak and %v for a bounded buffer", grows(leaking, during), grows(bounded, during))
	}
}

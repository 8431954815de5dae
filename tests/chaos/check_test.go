package main

import (
	"bytes"
	"encoding/binary"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"

	"github.com/tracefold/tracefold/testenv"
)

func testScript() script {
	s := newScript(1, false)
	s.tenants = []*tenant{
		{Project: testenv.Project{ID: "a"}, inputPrice: 1, outputPrice: 2},
		{Project: testenv.Project{ID: "b"}, inputPrice: 3, outputPrice: 4},
	}
	return s
}

func storedRows(want []expectedRow) (rows []fields) {
	for _, row := range want {
		if !row.deleted {
			rows = append(rows, row.fields)
		}
	}
	return rows
}

func wantDifferences(t *testing.T, name string, in table, want []expectedRow, got []fields, counts map[string]int) {
	t.Helper()
	found := newTally()
	in.compare(want, got, found)
	if !maps.Equal(found.counts, counts) {
		t.Errorf("%s, %s: found %v, want %v", in.name, name, found.counts, counts)
	}
}

func TestCompareFindsEachDifference(t *testing.T) {
	expected := testScript().expected(0, 2)
	for _, table := range tables {
		want := expected[table.name]
		rows := storedRows(want)
		wantDifferences(t, "the same rows", table, want, rows, nil)
		wantDifferences(t, "a row less", table, want, rows[1:], map[string]int{lost: 1})
		wantDifferences(t, "a row twice", table, want, slices.Concat(rows, rows[:1]), map[string]int{doubled: 1})
		for _, c := range table.columns {
			counts := map[string]int{wrong: 1}
			if slices.Contains(table.identity, c.name) {
				counts = map[string]int{lost: 1, unexpected: 1}
			}
			changed := mergeMaps(rows[0], fields{c.name: rows[0][c.name] + "1"})
			wantDifferences(t, "another "+c.name, table, want, slices.Concat([]fields{changed}, rows[1:]), counts)
		}
	}
}

// storyWithScores returns one of the first group that has two scores which are stored.
func storyWithScores(t *testing.T, s script) *story {
	t.Helper()
	for _, candidate := range s.group(0) {
		if len(candidate.rows()[scoresTable]) == 2 {
			return candidate
		}
	}
	t.Fatal("no story has two scores")
	return nil
}

func TestCompareFindsEachActThatIsUndone(t *testing.T) {
	s := testScript()
	sent := storyWithScores(t, s)
	before := s.expectedOf(sent)
	spans := len(before[eventsFull])
	for name, c := range map[string]struct {
		done       acts
		difference string
		byTable    map[string]int
	}{
		"a deleted trace": {acts{deleted: true}, returned, map[string]int{
			traces: 1, observationsTable: spans - 1, scoresTable: 2, eventsFull: spans, eventsCore: spans,
		}},
		"a deleted score": {acts{deletedScore: sent.scores[0].id}, returned, map[string]int{scoresTable: 1}},
		"public": {
			acts{flags: map[string]bool{"public": !sent.public}},
			unedited, map[string]int{traces: 1, eventsFull: spans, eventsCore: spans},
		},
		"a bookmark, on the trace's own span and its one observation without a parent": {
			acts{flags: map[string]bool{"bookmarked": true}},
			unedited, map[string]int{traces: 1, eventsFull: 2, eventsCore: 2},
		},
		"an edited score": {
			acts{scoreValues: map[string]int{sent.scores[1].id: maxScoreValue}},
			unedited, map[string]int{scoresTable: 1},
		},
	} {
		s.acts.byStory[sent.number] = c.done
		after := s.expectedOf(sent)
		for _, table := range tables {
			counts := map[string]int{}
			if c.byTable[table.name] > 0 {
				counts[c.difference] = c.byTable[table.name]
			}
			want := after[table.name]
			wantDifferences(t, name+" that holds", table, want, storedRows(want), nil)
			wantDifferences(t, name+" that is undone", table, want, storedRows(before[table.name]), counts)
		}
	}
}

func TestTenantsShareIDsButNotContent(t *testing.T) {
	s := testScript()
	a := s.expected(0, 1)[traces][0].fields
	b := s.expected(1, 2)[traces][0].fields
	if a["id"] != b["id"] || a["project_id"] == b["project_id"] || a["name"] == b["name"] {
		t.Errorf("the first traces of two tenants are %v and %v", a, b)
	}
}

func TestSecretsAreFoundHoweverTheyAreStored(t *testing.T) {
	const planted = secret(41)
	word := planted.text(1)
	// With its start just before it, no compressor stores the secret as it is.
	text := []byte(strings.Repeat(word[:secretLength-1]+" ", 20) + word + strings.Repeat(" ", 40))
	cut := bytes.Index(text, []byte(word)) + secretLength/2
	encoder, err := zstd.NewWriter(nil)
	if err != nil {
		t.Fatal(err)
	}
	frame := encoder.EncodeAll(text, nil)
	packed := make([]byte, len(text))
	size, err := lz4.CompressBlock(text, packed, nil)
	if err != nil {
		t.Fatal(err)
	}
	block := func(method byte, packed []byte, contentBytes int) []byte {
		header := append(make([]byte, checksumBytes), method)
		header = binary.LittleEndian.AppendUint32(header, uint32(blockHeaderBytes-checksumBytes+len(packed)))
		header = binary.LittleEndian.AppendUint32(header, uint32(contentBytes))
		return append(header, packed...)
	}

	for name, data := range map[string][]byte{
		"a frame between other bytes": slices.Concat([]byte("before"), frame, []byte("after")),
		"a block in LZ4":              block(methodLZ4, packed[:size], len(text)),
		"a block in zstd":             block(methodZstd, frame, len(text)),
		"across two blocks": slices.Concat(
			block(methodNone, text[:cut], cut), block(methodNone, text[cut:], len(text)-cut)),
	} {
		if bytes.Contains(data, []byte(word)) {
			t.Errorf("%s: the secret is not hidden", name)
		}
		for seed, want := range map[uint64]map[secret]string{1: {planted: name}, 2: {}} {
			found := newFindings(seed)
			scanWithFrames(found, name, data)
			err := unpackBlocks(data, &scanner{found: found, place: name})
			if err != nil || !maps.Equal(found.places, want) {
				t.Errorf("%s, with the seed %d: found %v, %v", name, seed, found.places, err)
			}
		}
	}
}

func TestASearchThatFindsNothingFails(t *testing.T) {
	found := map[string]*findings{}
	for _, store := range stores {
		found[store] = newFindings(1)
	}
	for store, tally := range checkSecrets(testScript(), 1, traceSecret(groupStories), found) {
		if tally.missed == 0 || tally.missed != tally.controls {
			t.Errorf("%s: %+v", store, tally)
		}
	}
}

func TestProgressTellsAStallFromASlowPipeline(t *testing.T) {
	for name, c := range map[string]struct {
		at   func(second int64) backlog
		want time.Duration
	}{
		"slow":    {func(s int64) backlog { return backlog{"a": s / 10} }, 9 * time.Second},
		"stalled": {func(s int64) backlog { return backlog{"a": min(s, 100)} }, 200 * time.Second},
		"stalled beside one that moves": {
			func(s int64) backlog { return backlog{"a": s, "b": 7} }, 300 * time.Second,
		},
		"going back and forth": {func(s int64) backlog { return backlog{"a": s % 2} }, 299 * time.Second},
		"idle in between": {func(s int64) backlog {
			if s%100 < 5 {
				return backlog{"a": 7}
			}
			return nil
		}, 4 * time.Second},
	} {
		commits := progress{}
		var longest time.Duration
		for second := range int64(301) {
			_, standstill := commits.observe(c.at(second), time.Duration(second)*time.Second)
			longest = max(longest, standstill)
		}
		if longest != c.want {
			t.Errorf("%s: the longest standstill is %v, want %v", name, longest, c.want)
		}
	}
}

func TestPlanIsSeededAndStartsWithEveryKind(t *testing.T) {
	kinds := allKinds()
	describe := func(seed uint64) (names, details []string) {
		for _, f := range plan(kinds, seed, 200) {
			names = append(names, f.name)
			details = append(details, f.name+list(f.targets)+f.duration.String())
		}
		return names, details
	}
	var previous []string
	for seed := range uint64(20) {
		names, details := describe(seed)
		_, again := describe(seed)
		if !slices.Equal(details, again) || slices.Equal(details, previous) {
			t.Errorf("seed %d does not decide the plan", seed)
		}
		for _, k := range kinds {
			if !slices.Contains(names[:len(kinds)], k.name) {
				t.Errorf("seed %d: %q is not among the first faults", seed, k.name)
			}
		}
		previous = details
	}
}

func TestAFaultOvertakesOnlyThoseWithOtherTargets(t *testing.T) {
	running := &fault{targets: []string{"a"}}
	wide := &fault{targets: []string{"a", "b"}}
	behindWide := &fault{targets: []string{"b"}}
	free := &fault{targets: []string{"c"}}
	var taken targets
	if taken.takeNext([]*fault{running}) != running || taken.takeNext([]*fault{wide, behindWide, free}) != free {
		t.Error("the fault whose target nobody waits for does not start")
	}
	taken.release(running)
	if taken.takeNext([]*fault{wide, behindWide}) != wide || taken.takeNext([]*fault{behindWide}) != nil {
		t.Error("the fault with two targets does not get both")
	}
}

func TestAFaultThatKeepsOrderIsNotOvertaken(t *testing.T) {
	running := &fault{targets: []string{"a"}}
	blocked := &fault{targets: []string{"a"}}
	ordered := &fault{targets: []string{"b"}, keepsOrder: true}
	free := &fault{targets: []string{"c"}}
	var taken targets
	taken.takeNext([]*fault{running})
	if taken.takeNext([]*fault{blocked, ordered, free}) != nil || taken.takeNext([]*fault{ordered, free}) != ordered {
		t.Error("it does not start in its place")
	}
}

func TestWorkTimeSlowsDownWithTheMachine(t *testing.T) {
	for figures, want := range map[string]time.Duration{
		"9.50 9.00 8.00 1/900 77":  time.Second,
		"0.10 0.10 0.10 20/900 77": time.Second / 10,
		"":                         time.Second,
	} {
		if got := workIn(time.Second, figures, 2); got != want {
			t.Errorf("%q: %v, want %v", figures, got, want)
		}
	}
}

func TestOnlyAFaultThatCanReviveTheRowExplainsASighting(t *testing.T) {
	began := time.Now()
	before := began.Add(-time.Second)
	after := began.Add(time.Second)
	for name, c := range map[string]struct {
		revives   revival
		seen      sighting
		explained bool
	}{
		"a restore":                    {allRows, sighting{checked: before, at: after}, true},
		"before a restore":             {allRows, sighting{checked: before, at: before}, false},
		"long after a restore":         {allRows, sighting{checked: before, at: after, asked: time.Hour}, false},
		"checked during a freeze":      {rowsInFlight, sighting{checked: after, at: after}, true},
		"checked before a freeze":      {rowsInFlight, sighting{checked: before, at: after}, false},
		"a fault that revives nothing": {noRows, sighting{checked: after, at: after}, false},
	} {
		in := incident{period: period{from: began}, ended: time.Minute}
		in.revives = c.revives
		if c.seen.isExplainedBy(in) != c.explained {
			t.Errorf("%s: explained is not %v", name, c.explained)
		}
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
	during := period{began, began.Add(90 * time.Second)}
	if !grows(leaking, during) || grows(bounded, during) {
		t.Errorf("grows is %v for a leak and %v for a bounded buffer", grows(leaking, during), grows(bounded, during))
	}
}

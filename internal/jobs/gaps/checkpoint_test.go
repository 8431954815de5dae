package gaps

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

func view(id string, at position) topicView { return topicView{id, map[int32]position{0: at}} }

func TestWhatCountsAsAGap(t *testing.T) {
	_, mark := compare("t", topicMark{}, view("a", position{start: 10, commit: 50, end: 80}))
	for name, c := range map[string]struct {
		mark topicMark
		now  topicView
		want string
	}{
		"the sweeper trims what is committed":  {mark, view("a", position{70, 70, 90}), ""},
		"an operator skips, then it is swept":  {mark, view("a", position{90, 90, 90}), ""},
		"an operator rewinds past the start":   {mark, view("a", position{50, 0, 80}), ""},
		"offsets are lost, records are not":    {mark, view("a", position{40, noCommit, 80}), ""},
		"an upgrade finds a swept topic":       {topicMark{}, view("a", position{40, noCommit, 80}), ""},
		"an upgrade finds an earlier loss":     {topicMark{}, view("a", position{40, 30, 80}), "trimmed 30-40"},
		"a retention passes the commit":        {mark, view("a", position{75, 60, 90}), "trimmed 60-75"},
		"offsets are lost, and records too":    {mark, view("a", position{60, noCommit, 80}), "trimmed 50-60"},
		"the topic is made again":              {mark, view("b", position{0, noCommit, 0}), "remade 50-80"},
		"it is made again and has grown since": {mark, view("b", position{0, 200, 200}), "remade 50-80"},
		"the log is from an older backup":      {mark, view("a", position{10, 20, 30}), "wentBack 30-80"},
	} {
		found, next := compare("t", c.mark, c.now)
		var got []string
		for _, gap := range found {
			got = append(got, fmt.Sprintf("%s %d-%d", gap.Cause, gap.FromOffset, gap.ToOffset))
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
		if again, _ := compare("t", next, c.now); len(again) > 0 {
			t.Errorf("%s: the next check finds %v", name, again)
		}
	}
}

func TestEveryLostRecordIsInAGap(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 7))
		var at position
		var known []catalog.Gap
		var lost []int64
		_, mark := compare("t", topicMark{}, view("a", at))
		// A stage's report files gaps and leaves the mark as it is.
		check := func(writesMark bool) {
			found, next := compare("t", mark, view("a", at))
			for _, gap := range found {
				if entry, isNew := entryFor(known, gap); isNew {
					known = []catalog.Gap{entry}
				}
			}
			if writesMark {
				mark = next
			}
		}
		for range 40 {
			switch random.IntN(5) {
			case 0:
				at.end += random.Int64N(9)
			case 1:
				if at.commit < at.start {
					check(false)
				}
				at.commit = at.reached() + random.Int64N(at.end-at.reached()+1)
			case 2:
				at.start = at.reached()
			case 3:
				for ; seed%2 == 1 && at.start < at.end && random.IntN(4) > 0; at.start++ {
					if at.start >= at.commit {
						lost = append(lost, at.start)
					}
				}
			default:
				check(true)
			}
		}
		check(true)
		if len(lost) == 0 && len(known) == 0 {
			continue
		}
		oneGap := len(lost) > 0 && len(known) == 1
		if !oneGap || known[0].FromOffset != lost[0] || known[0].ToOffset != lost[len(lost)-1]+1 {
			t.Fatalf("seed %d: %v are lost, and the gaps are %+v", seed, lost, known)
		}
	}
}

func TestAFilledGapIsNotReportedAgain(t *testing.T) {
	found, _ := compare("t", topicMark{}, view("a", position{40, 30, 80}))
	filled := found[0]
	filled.ClosedAt = time.Now()
	if _, isNew := entryFor([]catalog.Gap{filled}, found[0]); isNew {
		t.Error("the same loss is new")
	}
	found, _ = compare("t", topicMark{}, view("a", position{45, 30, 80}))
	if entry, isNew := entryFor([]catalog.Gap{filled}, found[0]); !isNew || !entry.ClosedAt.IsZero() {
		t.Errorf("a further loss gives %+v", entry)
	}
}

func TestARoundWaitsForEachPlaceThatAnEventCanBeIn(t *testing.T) {
	names := kafka.Names("t.")
	r, now := newRound(names, time.Now()), map[string]position{}
	for i, step := range []struct {
		topic string
		at    position
	}{
		{names.Pointers(), position{0, 0, 5}},
		{names.Held(), position{0, 0, 2}},
		{names.Pointers(), position{0, 5, 5}},
		{names.Overflow(), position{0, 0, 2}},
		{names.Held(), position{0, 2, 2}},
		{names.Notices(), position{0, 0, 3}},
		{names.Overflow(), position{0, 2, 2}},
		// Later events do not hold the round up.
		{names.Pointers(), position{0, 5, 9}},
		{names.Notices(), position{0, 3, 7}},
	} {
		now[step.topic] = step.at
		views := map[string]topicView{}
		for topic, at := range now {
			views[topic] = view("a", at)
		}
		if done := r.advance(names, views); done != (i == 8) {
			t.Fatalf("after step %d, done is %v", i, done)
		}
	}
}

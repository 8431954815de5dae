//go:build !quick

package main

import (
	"flag"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// The short round beside Langfuse injects besideKinds, and the other all but slowAlone. The slow kinds are divided
// between the two, so that they take about the same time. Only the long round rewinds and reprices.
var (
	besideKinds = regexp.MustCompile(`edit|replay|stages running|pause|delete [stu]|9 (proc|prop)|joins`)
	slowAlone   = regexp.MustCompile(`rewind|reprice|replay|stages running|9 prop|joins`)
)

var withSabotage = flag.Bool("with-sabotage", false, "also play the round that tests the checker")

func playShort(t *testing.T, servers *servers, s settings) *report {
	s.logDir = t.TempDir()
	// Every statement on the events tables slows down with their parts, so only the end of a round is unmerged.
	s.unmerged = 3
	s.stallLimit = time.Minute
	outcome, err := play(t.Context(), t, servers, s)
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	outcome.print(&text)
	t.Log(text.String())
	return outcome
}

func wantPass(t *testing.T, servers *servers, s settings) *report {
	s.faults = len(s.kinds())
	outcome := playShort(t, servers, s)
	for _, problem := range outcome.problems() {
		t.Error(problem)
	}
	if outcome.events < s.events || outcome.acts.deletedTraces == 0 || outcome.acts.deletedScores == 0 {
		t.Errorf("only %d events were sent, with %+v", outcome.events, outcome.acts)
	}
	return outcome
}

func TestAlone(t *testing.T) {
	t.Parallel()
	var names []string
	for _, k := range allKinds() {
		if !slowAlone.MatchString(k.name) {
			names = append(names, regexp.QuoteMeta(k.name))
		}
	}
	only := regexp.MustCompile("^(" + strings.Join(slices.Compact(names), "|") + ")$")
	wantPass(t, startServers(t), settings{seed: 1, events: 6000, only: only, gap: 1500 * time.Millisecond})
}

func TestBesideLangfuse(t *testing.T) {
	t.Parallel()
	servers := startServers(t)

	t.Run("faults undo no edit", func(t *testing.T) {
		s := settings{seed: 1, events: 2500, besideLangfuse: true, only: besideKinds, gap: 1500 * time.Millisecond}
		acts := wantPass(t, servers, s).acts
		if acts.editedTraces == 0 || acts.editedScores == 0 {
			t.Errorf("the acts were only %+v", acts)
		}
	})

	if !*withSabotage {
		return
	}
	t.Run("sabotage is found out", func(t *testing.T) {
		all := sabotage{commit: true, trace: true, secret: true, edit: true}
		s := settings{seed: 2, events: 2000, besideLangfuse: true, sabotage: all, gap: time.Second}
		outcome := playShort(t, servers, s)
		if outcome.stall != nil {
			t.Fatal(outcome.stall)
		}
		problems := strings.Join(outcome.problems(), "; ")
		var want []string
		for _, table := range tables {
			want = append(want, lost+" in "+table.name, returned+" in "+table.name)
			if table.name != observationsTable {
				want = append(want, unedited+" in "+table.name)
			}
		}
		for _, topic := range feedTopics {
			want = append(want, lost+" in "+topic.name)
		}
		for _, store := range stores {
			want = append(want, "secrets left in "+store)
		}
		for _, phrase := range want {
			if !strings.Contains(problems, phrase) {
				t.Errorf("the problems lack %q", phrase)
			}
		}
	})
}

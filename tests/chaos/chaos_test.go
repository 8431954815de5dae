//go:build !quick

package main

import (
	"strings"
	"testing"
	"time"
)

func TestRounds(t *testing.T) {
	servers := startServers(t)
	run := func(t *testing.T, s settings) *report {
		s.logDir = t.TempDir()
		outcome, err := play(t.Context(), t, servers, s)
		if err != nil {
			t.Fatal(err)
		}
		var text strings.Builder
		outcome.print(&text)
		t.Log(text.String())
		return outcome
	}

	t.Run("every kind of fault loses nothing", func(t *testing.T) {
		outcome := run(t, settings{seed: 1, events: 20_000, kinds: kinds(), faults: len(kinds()), gap: 2 * time.Second})
		for _, problem := range outcome.problems() {
			t.Error(problem)
		}
		if outcome.events < 20_000 {
			t.Errorf("only %d events were sent", outcome.events)
		}
	})

	t.Run("an early commit is found out", func(t *testing.T) {
		outcome := run(t, settings{seed: 2, events: 4000, gap: time.Second, sabotage: true})
		if outcome.stall != nil {
			t.Fatal(outcome.stall)
		}
		for _, table := range tables {
			if outcome.tables[table.name].counts[lost] == 0 {
				t.Errorf("nothing is reported lost from %s", table.name)
			}
		}
		if len(outcome.problems()) == 0 {
			t.Error("the round passed")
		}
	})
}

package jobs

import (
	"slices"
	"strings"
	"testing"
)

func TestAssign(t *testing.T) {
	usual := Settings{RawRetention: "168h", EraseAfter: "24h"}
	process := func(name, roles string, changes ...func(*Settings)) Process {
		settings := usual
		for _, change := range changes {
			change(&settings)
		}
		return Process{Name: name, Roles: strings.Split(roles, ","), Settings: &settings}
	}
	old := func(name, role string) Process { return Process{Name: name, Roles: []string{role}} }
	longRetention := func(s *Settings) { s.RawRetention = "720h" }
	quickErasure := func(s *Settings) { s.EraseAfter = "1h" }
	mediaBucket := func(s *Settings) { s.MediaBucket = "media/" }
	legacyMode := func(s *Settings) { s.WriteMode = "legacy" }
	key := func(s *Settings) { s.HasEncryptionKey = true }
	jobs, processor := process("j", "jobs"), process("p", "processor")

	for _, c := range []struct {
		name       string
		live       []Process
		candidates []string
		reason     string
	}{
		{name: "nothing runs"},
		{name: "no process has the role", live: []Process{processor, process("g", "propagation")}},
		{"one process has every role", []Process{process("a", "processor,propagation,jobs", key)}, []string{"a"}, ""},
		{"two agree with the processor", []Process{jobs, process("k", "jobs"), processor}, []string{"j", "k"}, ""},
		{"no processor runs", []Process{jobs}, nil, "no processor"},
		{"an old processor", []Process{jobs, processor, old("o", "processor")}, nil, "o is of an older version"},
		{"an old propagation", []Process{jobs, processor, old("o", "propagation")}, nil, "o is of an older version"},
		{"an old api", []Process{jobs, processor, old("o", "api")}, []string{"j"}, ""},
		{"retention", []Process{jobs, processor, process("q", "processor", longRetention)}, nil, `q is "720h"`},
		{"erasure", []Process{jobs, process("p", "processor", quickErasure)}, nil, "--erase-after"},
		{"media", []Process{jobs, process("p", "processor", mediaBucket)}, nil, "media bucket"},
		{"write mode", []Process{jobs, processor, process("g", "propagation", legacyMode)}, nil, "--write-mode"},
		{"key", []Process{jobs, processor, process("g", "propagation", key)}, nil, "ENCRYPTION_KEY"},
		{
			"each role has only the settings that it uses, and one jobs process has all",
			[]Process{
				jobs, process("k", "jobs", longRetention, key), process("w", "writer"),
				process("p", "processor", longRetention), process("g", "propagation", key),
			},
			[]string{"k"}, "j runs no jobs",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := Assign(c.live)
			if !slices.Equal(got.Candidates, c.candidates) || got.NeedsStandIns() != (c.candidates == nil) {
				t.Errorf("the candidates are %q, want %q", got.Candidates, c.candidates)
			}
			reasons := strings.Join(got.Excluded, "; ")
			if !strings.Contains(reasons, c.reason) || (reasons == "") != (c.reason == "") {
				t.Errorf("the reasons are %q, want %q", reasons, c.reason)
			}
		})
	}
}

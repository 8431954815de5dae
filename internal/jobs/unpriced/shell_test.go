//go:build !quick

package unpriced

import (
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestAnyNameSurvivesTheShellAndMatchesOnlyItself(t *testing.T) {
	pieces := strings.Split("a|Z|9|é|日| |\t|\n|\x00|\x1b[2J|\u202e|\U000e0001|'|\"|\\|$HOME|$(echo)|`|!|*|?|.|+|(?i)|"+
		"(?=|[|]|{2}|^|$|#|-|~|;|&|=|/|\\1|\\u0041|%s", "|")
	random := rand.New(rand.NewPCG(1, 2))
	var names []string
	script := `printf '%s\n'`
	for range 300 {
		var name string
		for range 1 + random.IntN(5) {
			name += pieces[random.IntN(len(pieces))]
		}
		names = append(names, name)
		script += " " + shellWord(Escape(name))

		s := shelf{}
		s.set(t, PriceChange{ProjectID: "p", Name: name}, "input", "1")
		s.wantCost(t, name, today, counts{{Key: "input", Value: 2}}, 2)
		s.wantCost(t, name+"x", today, counts{{Key: "input", Value: 2}}, -1)
	}
	out, err := exec.Command("sh", "-c", script).Output()
	noError(t, err)
	var got []string
	for line := range strings.Lines(string(out)) {
		got = append(got, Unescape(strings.TrimSuffix(line, "\n")))
	}
	diff := cmp.Diff(names, got)
	if diff != "" {
		t.Errorf("-sent +received:\n%s", diff)
	}
}

//go:build !quick

package console

import (
	"os/exec"
	"path/filepath"
	"testing"
)

func TestTheViewersRules(t *testing.T) {
	scripts, err := filepath.Glob("tests/*.test.js")
	if err != nil || len(scripts) == 0 {
		t.Fatalf("no scripts: %v", err)
	}
	output, err := exec.CommandContext(t.Context(), "node", append([]string{"--test"}, scripts...)...).CombinedOutput()
	if err != nil {
		t.Errorf("%v:\n%s", err, output)
	}
}

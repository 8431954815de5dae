package testenv

import (
	"os/exec"
)

// Promtool returns a command that runs Prometheus's checker.
func Promtool(t TB, args ...string) *exec.Cmd {
	t.Helper()
	if !onPath("promtool") {
		t.Fatalf("testenv: install promtool (apt install prometheus, brew install prometheus)")
	}
	return exec.Command("promtool", args...)
}

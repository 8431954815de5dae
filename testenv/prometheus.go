package testenv

import (
	"os/exec"
	"path/filepath"
)

const condaPrometheus = "prometheus=2.34"

// Promtool returns a command that runs Prometheus's checker: the one on PATH, or else one in the cache.
func Promtool(t TB, args ...string) *exec.Cmd {
	t.Helper()
	program := "promtool"
	if !onPath(program) {
		program = filepath.Join(conda(t, condaPrometheus, "promtool (apt install prometheus, brew install prometheus)"), "bin", program)
	}
	return exec.Command(program, args...)
}

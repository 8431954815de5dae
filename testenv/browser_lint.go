package testenv

import (
	"os/exec"
	"path/filepath"
)

// LintConsole checks the console's scripts and styles with Biome and tsc.
func LintConsole(t TB) {
	t.Helper()
	tools := filepath.Join(nodeModules(t, "lint"), ".bin")
	for _, cmd := range []*exec.Cmd{
		exec.Command(filepath.Join(tools, "biome"), "check", "--error-on-warnings"),
		exec.Command(filepath.Join(tools, "tsc")),
	} {
		cmd.Dir = filepath.Join(moduleRoot(t), "internal", "ops", "console")
		Run(t, cmd)
	}
}

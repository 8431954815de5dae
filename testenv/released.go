package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// FormatVersion1 is the commit that released version 1 of all that is stored.
const FormatVersion1 = "c596ea2"

// programSetting starts the variable that names the program to run in place of Binary.
const programSetting = "TESTENV_PROGRAM="

// Released builds the program of an earlier commit, and returns the variable that makes an installation run it.
// The checkout must have its history.
func Released(t TB, commit string) (variable string) {
	t.Helper()
	dir := Install(t, "tracefold-"+commit, func(dir string) {
		source := filepath.Join(dir, "source")
		archive := source + ".tar"
		must(t, os.Mkdir(source, 0o755))
		Run(t, exec.Command("git", "-C", moduleRoot(t), "archive", "--output", archive, commit))
		Run(t, exec.Command("tar", "-xf", archive, "-C", source))
		Run(t, exec.Command("go", "build", "-C", source, "-buildvcs=false", "-ldflags=-s",
			"-o", "../tracefold", "./cmd/tracefold"))
		must(t, os.RemoveAll(source))
		must(t, os.Remove(archive))
	})
	return programSetting + filepath.Join(dir, "tracefold")
}

// Upgrade makes the installation's commands, and the next start of some nodes, run today's program.
func (i *Installation) Upgrade(t TB, nodes ...*Node) {
	t.Helper()
	i.Env = slices.DeleteFunc(slices.Clone(i.Env), func(variable string) bool {
		return strings.HasPrefix(variable, programSetting)
	})
	for _, node := range nodes {
		node.Program = Binary(t)
	}
}

func programOf(t TB, env []string) string {
	t.Helper()
	for _, variable := range env {
		if program, found := strings.CutPrefix(variable, programSetting); found {
			return program
		}
	}
	return Binary(t)
}

// IsCurrent reports whether the node runs today's program.
func (n *Node) IsCurrent(t TB) bool {
	t.Helper()
	return n.launched.Load() == Binary(t)
}

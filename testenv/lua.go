package testenv

import (
	"os/exec"
	"path/filepath"
)

const condaLua = "lua-language-server=3.17.1"

// LintLua checks the script that Redis runs, and its types, with the Lua language server.
func LintLua(t TB) {
	t.Helper()
	const alternative = "lua-language-server (brew install lua-language-server, or one of its releases)"
	program := pinned(t, condaLua, "bin/lua-language-server", alternative)
	scripts := filepath.Join(moduleRoot(t), "internal", "langfuse", "bullmq")
	scratch := t.TempDir()
	Run(t, exec.Command(program, "--check", scripts, "--checklevel", "Hint",
		"--logpath", filepath.Join(scratch, "log"), "--metapath", filepath.Join(scratch, "meta")))
}

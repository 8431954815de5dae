package testenv

import (
	"os/exec"
	"path/filepath"
)

const condaLua = "lua-language-server=3.17.1"

// LintLua checks the script that Redis runs, and its types, with the Lua language server.
func LintLua(t TB) {
	t.Helper()
	program := pinned(t, condaLua, "bin/lua-language-server", "lua-language-server (brew install lua-language-server, or one of its releases)")
	scratch := t.TempDir()
	Run(t, exec.Command(program, "--check", filepath.Join(moduleRoot(t), "internal", "langfuse", "bullmq"), "--checklevel", "Hint",
		"--logpath", filepath.Join(scratch, "log"), "--metapath", filepath.Join(scratch, "meta")))
}

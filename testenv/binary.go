package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

var binary struct {
	sync.Mutex
	path string
}

// Binary builds ./cmd/tracefold, once in each process, and returns the path of the program.
func Binary(t TB) string {
	t.Helper()
	binary.Lock()
	defer binary.Unlock()
	if binary.path == "" {
		// One path for each checkout lets Go skip the link when nothing has changed.
		root := moduleRoot(t)
		path := filepath.Join(root, "bin", "test", "tracefold")
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		defer lock(t, path+".lock").Close()
		cmd := exec.Command("go", "build", "-buildvcs=false", "-o", path, "./cmd/tracefold")
		cmd.Dir = root
		Run(t, cmd)
		binary.path = path
	}
	return binary.path
}

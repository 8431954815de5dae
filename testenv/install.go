package testenv

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const commandTimeout = 20 * time.Minute

// CacheDir returns the folder into which tools are installed.
func CacheDir(t TB) string {
	t.Helper()
	base, err := os.UserCacheDir()
	must(t, err)
	dir := filepath.Join(base, "tracefold", "test")
	must(t, os.MkdirAll(dir, 0o755))
	return dir
}

// Install returns the cache folder of the given name, which should hold a version. Unless an earlier
// call completed it, fill is called first with the folder empty. Processes take turns through a file lock.
func Install(t TB, name string, fill func(dir string)) string {
	t.Helper()
	dir := filepath.Join(CacheDir(t), name)
	defer lock(t, dir+".lock").Close()
	marker := filepath.Join(dir, ".installed")
	if _, err := os.Stat(marker); err == nil {
		return dir
	}
	t.Logf("testenv: installing %s", dir)
	must(t, os.RemoveAll(dir))
	must(t, os.Mkdir(dir, 0o755))
	fill(dir)
	WriteFile(t, marker, "")
	return dir
}

// lock waits for an exclusive lock, which closing the file releases.
func lock(t TB, path string) *os.File {
	t.Helper()
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	must(t, err)
	must(t, syscall.Flock(int(f.Fd()), syscall.LOCK_EX))
	return f
}

// Run runs cmd to its end, and fails with its output unless it succeeds.
func Run(t TB, cmd *exec.Cmd) {
	t.Helper()
	p := StartProcess(t, filepath.Base(cmd.Path), cmd)
	p.reported = true
	if err := p.Wait(commandTimeout); err != nil {
		t.Fatalf("testenv: %s: %v\n%s", cmd, err, tail(p.Log()))
	}
}

// digest returns a short name for a list of pins.
func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:6])
}

// moduleRoot returns the checkout that holds the working directory.
func moduleRoot(t TB) string {
	t.Helper()
	out, err := exec.Command("go", "env", "GOMOD").Output()
	must(t, err)
	file := strings.TrimSpace(string(out))
	if filepath.Base(file) != "go.mod" {
		t.Fatalf("testenv: run this from inside the Tracefold checkout")
	}
	return filepath.Dir(file)
}

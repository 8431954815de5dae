//go:build !quick

package engine

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

// The engine's own checks let a disk make its folder before they refuse the table. Only the kernel prevents that.
func TestKernelConfinesTheEngine(t *testing.T) {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	confined := errno == 0 && version >= landlockVersion
	folder := filepath.Join(t.TempDir(), "new")
	s := mustStart(t, testConfig(t))
	ask(t, s.URL(), `CREATE TABLE t (n UInt8) ENGINE = MergeTree ORDER BY n SETTINGS disk = disk(
		type = object_storage, object_storage_type = local, metadata_type = plain, path = '`+folder+`/')`, "Code: ")
	if _, err := os.Stat(folder); os.IsNotExist(err) != confined {
		t.Errorf("Landlock is present: %t, and looking for the folder gave %v", confined, err)
	}
}

package engine

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	readRights = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR
	// fileRights are those that a rule may give for a path that is not a folder.
	fileRights = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_WRITE_FILE
	// allRights are those of Landlock's second version. The first forbids all links from one folder to another,
	// which mutations need.
	allRights       = unix.LANDLOCK_ACCESS_FS_REFER<<1 - 1
	landlockVersion = 2
)

// systemPaths tell the engine of its memory, processors and time zone, and resolve the name localhost.
var systemPaths = []string{
	"/proc/self", "/proc/meminfo", "/proc/cpuinfo", "/proc/sys/kernel", "/proc/sys/vm", "/sys/fs/cgroup",
	"/proc/stat", "/proc/loadavg", "/proc/uptime", "/proc/pressure", "/proc/sys/fs", "/sys/devices", "/sys/block",
	"/dev/urandom", "/etc/hosts", "/etc/nsswitch.conf", "/etc/localtime", "/usr/share/zoneinfo",
}

// confine has the kernel keep the calling thread, and the threads that it starts, from all files but the engine's own.
// It backs up the engine's own checks, and does nothing where the kernel lacks Landlock.
func confine(library, dir string) error {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 || version < landlockVersion {
		return nil
	}
	handled := unix.LandlockRulesetAttr{Handled_access_fs: allRights}
	ruleset, _, errno := unix.Syscall(
		unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&handled)), unsafe.Sizeof(handled), 0)
	if errno != 0 {
		return errno
	}
	defer unix.Close(int(ruleset))

	rules := map[string]uint64{dir: allRights, library: readRights, os.DevNull: fileRights}
	for _, path := range systemPaths {
		rules[path] = readRights
	}
	for path, rights := range rules {
		if err := allow(ruleset, path, rights); err != nil {
			return err
		}
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// allow adds a rule for a path and all that is below it. A path that cannot be reached needs none.
func allow(ruleset uintptr, path string, rights uint64) error {
	info, err := os.Stat(path)
	if os.IsNotExist(err) || os.IsPermission(err) {
		return nil
	}
	if err != nil {
		return err
	}
	if !info.IsDir() {
		rights &= fileRights
	}
	descriptor, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	// The descriptor stays open: /proc makes a path anew once nothing holds it, and the rule would not cover that.
	rule := unix.LandlockPathBeneathAttr{Allowed_access: rights, Parent_fd: int32(descriptor)}
	_, _, errno := unix.Syscall6(
		unix.SYS_LANDLOCK_ADD_RULE, ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}

package engine

// chDB differs from ClickHouse in that it ignores a write that fails (WriteBufferFromFileDescriptor::nextImpl), and no
// setting changes that. On a full disk it would acknowledge an insert whose files are empty, and replace sound parts
// by a merged one that is cut short. So the library's calls of write and rename are redirected to these rules:
//
//   - A part is built in a folder named tmp_*, and counts only once that is renamed. A failed write marks the folder,
//     and the rename of a marked folder fails. The insert, merge or mutation then fails, and its sources stay.
//   - A write to any other file waits until it succeeds.
//
// A crash at any moment is safe, because the engine removes tmp_* folders when it starts.

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

const writesGuarded = true

// question is what a thread of the library asks. It lies on the stack of that thread, which waits for the answer.
type question struct {
	kind uint64
	// The arguments of the call. For a write, first is the file descriptor. For a rename, both point to paths.
	first, second uintptr
	answer        uint64
}

const (
	aboutFailedWrite = 1
	aboutRename      = 2

	answerTry  = 1
	answerFail = 2

	// damageMark is a bit of the folder's mode, because setting one needs no free space.
	damageMark      = fs.ModeSticky
	writeRetryDelay = 200 * time.Millisecond
)

// These are shared with the assembly code.
//
//nolint:unused // The linter does not read assembly.
var (
	guardedWriteAddress  uintptr
	guardedRenameAddress uintptr
	errnoLocation        uintptr
	questionPipe         int
	// anyPartMarked spares renames the question until a write has failed.
	anyPartMarked atomic.Bool
)

// guardWrites puts the rules in force for a library that is loaded and has not run yet.
func guardWrites(library string, handle uintptr, dir string) error {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	errnoLocation, err = purego.Dlsym(handle, "__errno_location")
	if err != nil {
		return err
	}
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return err
	}
	questionPipe = ends[1]
	go answerQuestions(os.NewFile(uintptr(ends[0]), "questions"), dir)
	replacements := map[string]uintptr{"write": guardedWriteAddress, "rename": guardedRenameAddress}
	return redirectCalls(library, handle, replacements)
}

func answerQuestions(pipe io.Reader, dir string) {
	for {
		var address [8]byte
		if _, err := io.ReadFull(pipe, address[:]); err != nil {
			panic(err)
		}
		q := *(**question)(unsafe.Pointer(&address))
		go func() {
			if q.kind == aboutRename {
				atomic.StoreUint64(&q.answer, answerRename(pathAt(&q.first), pathAt(&q.second)))
			} else {
				atomic.StoreUint64(&q.answer, answerFailedWrite(int(int32(q.first)), dir))
			}
		}()
	}
}

func pathAt(argument *uintptr) string {
	return unix.BytePtrToString(*(**byte)(unsafe.Pointer(argument)))
}

func answerFailedWrite(descriptor int, dir string) uint64 {
	path, err := os.Readlink("/proc/self/fd/" + strconv.Itoa(descriptor))
	if err == nil && (descriptor <= unix.Stderr || !filepath.IsAbs(path)) {
		// The log, pipes and sockets hold no data.
		return answerFail
	}
	if descriptor >= 0 && markPart(dir, path) {
		return answerFail
	}
	if _, err := unix.FcntlInt(uintptr(descriptor), unix.F_GETFD, 0); err != nil {
		// The descriptor is not open, so waiting would not help.
		return answerFail
	}
	time.Sleep(writeRetryDelay)
	return answerTry
}

// markPart marks the unfinished part that holds a file, and reports whether there is one.
func markPart(dir, file string) bool {
	tables := filepath.Join(dir, "data", "store")
	inside, found := strings.CutPrefix(file, tables+"/")
	// The path is <start of the table's UUID>/<UUID>/<part>/<file>.
	names := strings.Split(inside, "/")
	if !found || len(names) < 4 || !strings.HasPrefix(names[2], "tmp_") {
		return false
	}
	anyPartMarked.Store(true)
	if err := os.Chmod(filepath.Join(tables, names[0], names[1], names[2]), 0o700|damageMark); err != nil {
		return false
	}
	return true
}

func answerRename(from, to string) uint64 {
	// The engine renames a folder before it removes it.
	if strings.HasPrefix(filepath.Base(to), "delete_tmp_") {
		return answerTry
	}
	info, err := os.Stat(from)
	if err == nil && info.Mode()&damageMark == 0 || os.IsNotExist(err) {
		return answerTry
	}
	fmt.Fprintf(os.Stderr, "%s is discarded, because a write to it failed\n", filepath.Base(from))
	// The engine would keep the files for a day, where no erasure finds their rows.
	files, _ := os.ReadDir(from)
	for _, file := range files {
		_ = os.RemoveAll(filepath.Join(from, file.Name()))
	}
	return answerFail
}

package engine

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// childVariable holds the library's path in the environment of a process that is to be the engine.
const childVariable = "TRACEFOLD_ENGINE_CHILD"

// entryPoint is the library's function that runs ClickHouse's command line.
const entryPoint = "chdb_query_cmdline"

// gateFile is the pipe that the engine reads before it listens. See disableFileFunction.
const gateFile = "gate"

// Any program that links this package, a test binary included, can be its own engine process.
func init() {
	library := os.Getenv(childVariable)
	if library == "" {
		return
	}
	if err := runChild(library, os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// runChild runs ClickHouse's command line until standard input closes.
func runChild(library string, args []string) error {
	// The library's own threads write to sockets, and a client that hangs up would end the process.
	signal.Ignore(syscall.SIGPIPE)
	// A file that reaches a limit on its size is a failed write like any other.
	signal.Ignore(syscall.SIGXFSZ)
	if err := exitWithParent(); err != nil {
		return err
	}

	handle, err := purego.Dlopen(library, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return fmt.Errorf("load the engine: %w", err)
	}
	var (
		run     func(argc int32, argv **byte) uintptr
		errorOf func(result uintptr) string
	)
	for name, function := range map[string]any{entryPoint: &run, "chdb_result_error": &errorOf} {
		symbol, err := purego.Dlsym(handle, name)
		if err != nil {
			return fmt.Errorf("load the engine: %w", err)
		}
		purego.RegisterFunc(function, symbol)
	}

	if err := restrict(library, handle); err != nil {
		return err
	}

	argv := make([]*byte, len(args)+1)
	for i, arg := range args {
		if argv[i], err = syscall.BytePtrFromString(arg); err != nil {
			return fmt.Errorf("pass argument %d to the engine: %w", i, err)
		}
	}
	result := run(int32(len(args)), &argv[0])
	runtime.KeepAlive(argv)
	if result != 0 {
		if message := errorOf(result); message != "" {
			return fmt.Errorf("run the engine: %s", message)
		}
	}
	return nil
}

// exitWithParent ends the process as soon as its standard input closes. All that the engine has acknowledged is on
// disk, so it needs no shutdown of its own, which would abort for want of a working directory.
// The holding query gets a standard input that never closes.
func exitWithParent() error {
	fromParent, err := unix.Dup(unix.Stdin)
	if err != nil {
		return err
	}
	var endless [2]int
	if err := unix.Pipe(endless[:]); err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.NewFile(uintptr(fromParent), "parent"))
		os.Exit(0)
	}()
	return unix.Dup2(endless[0], unix.Stdin)
}

// restrict keeps the loaded library from losing data and from reading the user's files.
// It must run on the thread that then runs the library, as all code does while packages are being initialized.
func restrict(library string, handle uintptr) error {
	dir, err := os.Getwd()
	if err != nil {
		return err
	}
	if err := guardWrites(library, handle, dir); err != nil {
		return fmt.Errorf("guard the engine's writes: %w", err)
	}
	if err := disableFileFunction(dir); err != nil {
		return fmt.Errorf("disable file(): %w", err)
	}
	if err := confine(library, dir); err != nil {
		return fmt.Errorf("confine the engine to its directory: %w", err)
	}
	return nil
}

// disableFileFunction leaves the process in a working directory that has been removed.
// The embedded engine checks no right for the scalar function file(), and has no setting against it.
// But the function first resolves the working directory, even for an absolute path, and so then always fails.
//
// The engine needs that directory while it starts. One of its first queries therefore reads the pipe gateFile,
// which ends only once the directory is gone. It listens after that.
func disableFileFunction(dir string) error {
	start := filepath.Join(dir, "start")
	gate := filepath.Join(start, gateFile)
	if err := errors.Join(os.RemoveAll(start), os.Mkdir(start, 0o700), syscall.Mkfifo(gate, 0o600)); err != nil {
		return err
	}
	go func() {
		// Opening a pipe waits for its reader.
		pipe, err := os.OpenFile(gate, os.O_WRONLY, 0)
		if err := errors.Join(err, os.RemoveAll(start)); err != nil {
			fmt.Fprintln(os.Stderr, "disable file():", err)
			os.Exit(1)
		}
		_ = pipe.Close()
	}()
	return os.Chdir(start)
}

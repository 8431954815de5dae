package engine

import (
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/ebitengine/purego"
)

// childVariable holds the library's path in the environment of a process that is to be the engine.
const childVariable = "TRACEFOLD_ENGINE_CHILD"

// exitGrace is how long the engine may take to stop. Acknowledged inserts are on disk, so cutting it short loses nothing.
const exitGrace = 10 * time.Second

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
	go func() {
		// Nothing is ever written to standard input, so this takes nothing from the holding query.
		_, _ = io.Copy(io.Discard, os.Stdin)
		time.Sleep(exitGrace)
		os.Exit(1)
	}()

	handle, err := purego.Dlopen(library, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return fmt.Errorf("load the engine: %w", err)
	}
	var (
		run     func(argc int32, argv **byte) uintptr
		errorOf func(result uintptr) string
	)
	for name, function := range map[string]any{"chdb_query_cmdline": &run, "chdb_result_error": &errorOf} {
		symbol, err := purego.Dlsym(handle, name)
		if err != nil {
			return fmt.Errorf("load the engine: %w", err)
		}
		purego.RegisterFunc(function, symbol)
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

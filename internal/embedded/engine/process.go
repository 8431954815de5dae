package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"
)

const (
	// outputFile, in the engine's directory, holds what the latest process printed.
	outputFile = "engine.log"
	// exitGrace is how long the engine may take to end.
	exitGrace = 10 * time.Second
	// startTimeout allows for loading the parts of a large database from a slow disk.
	startTimeout = 5 * time.Minute
)

// process is one run of the engine.
type process struct {
	cmd   *exec.Cmd
	stdin io.Closer

	exited chan struct{}
	err    error // set before exited closes
}

// launch starts an engine process and waits until it answers. The process inherits lock, so the
// directory stays locked for as long as it lives, even if its parent does not.
func launch(ctx context.Context, cfg Config, lock *os.File) (*process, error) {
	self, err := executable()
	if err != nil {
		return nil, err
	}
	output, err := os.Create(filepath.Join(cfg.Dir, outputFile))
	if err != nil {
		return nil, err
	}
	defer output.Close()

	cmd := exec.Command(self, cfg.arguments()...)
	cmd.Args[0] = os.Args[0]
	cmd.Dir = cfg.Dir
	// The engine takes its time zone from TZ alone, and has no use for the parent's secrets.
	cmd.Env = []string{childVariable + "=" + cfg.Library, "TZ=" + cmp.Or(cfg.TimeZone, "UTC")}
	cmd.Stdout, cmd.Stderr = output, output
	cmd.ExtraFiles = []*os.File{lock}
	// In a group of its own it misses the terminal's Ctrl-C, and stays up while the pipeline drains.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	if cfg.Yields {
		// A process that is nicer already is refused, and stays so.
		_ = syscall.Setpriority(syscall.PRIO_PGRP, cmd.Process.Pid, 3)
	}
	p := &process{cmd: cmd, stdin: stdin, exited: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		close(p.exited)
	}()
	if err := p.awaitReady(ctx, cfg); err != nil {
		p.kill()
		return nil, err
	}
	return p, nil
}

// executable names the running program. On Linux the name holds even after an upgrade has replaced the file.
func executable() (string, error) {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil
	}
	return os.Executable()
}

// awaitReady probes the engine, because one that fails to start may exit with status 0 and no message.
func (p *process) awaitReady(ctx context.Context, cfg Config) error {
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, errors.New("the engine did not answer in time"))
	defer cancel()
	for !answers(ctx, cfg) {
		select {
		case <-p.exited:
			return fmt.Errorf("the engine ended while starting (%s): %s", p.cmd.ProcessState, lastOutput(cfg.Dir))
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(10 * time.Millisecond):
		}
	}
	return nil
}

func answers(ctx context.Context, cfg Config) bool {
	_, ok := cfg.query(ctx, "SELECT 1")
	return ok
}

// lastOutput gives the end of what the latest process printed.
func lastOutput(dir string) string {
	const limit = 2000
	output, _ := os.ReadFile(filepath.Join(dir, outputFile))
	if output = bytes.TrimSpace(output); len(output) == 0 {
		return "no output"
	}
	return string(output[max(0, len(output)-limit):])
}

func (p *process) stop() error {
	_ = p.stdin.Close() // fails only if the process has ended
	select {
	case <-p.exited:
	case <-time.After(exitGrace):
		p.kill()
	}
	return p.err
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if the process has ended
	<-p.exited
}

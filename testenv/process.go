package testenv

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	readyTimeout = 3 * time.Minute
	stopTimeout  = time.Minute
	logTailLines = 60
)

// Process is a child in a process group of its own.
type Process struct {
	t       TB
	name    string
	cmd     *exec.Cmd
	logPath string
	// reported keeps the log out of the test's output, because the caller has dealt with it.
	reported bool

	// done is closed once the child has ended and err is set.
	done chan struct{}
	err  error
}

// StartProcess starts cmd and kills its group when t ends or this program dies. Output that cmd does not
// direct elsewhere goes to a log, whose end is shown if t fails.
func StartProcess(t TB, name string, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, name: name, cmd: cmd, logPath: filepath.Join(t.TempDir(), "log"), done: make(chan struct{})}
	log, err := os.Create(p.logPath)
	must(t, err)
	defer log.Close()
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	if cmd.Stderr == nil {
		cmd.Stderr = log
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	cmd.SysProcAttr.Setpgid = true
	if err := cmd.Start(); err != nil {
		t.Fatalf("testenv: start %s: %v", name, err)
	}
	release, guardErr := guard(p.PID())
	go func() {
		p.err = cmd.Wait()
		if guardErr == nil {
			release()
		}
		close(p.done)
	}()
	t.Cleanup(func() {
		p.Kill()
		if failed(t) && !p.reported {
			t.Logf("end of the log of %s (pid %d):\n%s", name, p.PID(), tail(p.Log()))
		}
	})
	must(t, guardErr)
	return p
}

// guard starts a shell that kills a process group when its input closes: on release, or when this
// program dies in any way. It has a group of its own, so that an interrupt does not end it first.
func guard(group int) (release func(), err error) {
	shell := exec.Command("sh", "-c", `read -r _; kill -s KILL -- "-$0"`, strconv.Itoa(group))
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	input, err := shell.StdinPipe()
	if err != nil {
		return nil, err
	}
	return func() {
		_ = input.Close()
		_ = shell.Wait() // It fails when the group is already empty.
	}, shell.Start()
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Log returns the output so far.
func (p *Process) Log() string {
	data, err := os.ReadFile(p.logPath)
	if err != nil {
		return err.Error()
	}
	return string(data)
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// WaitReady calls check until it returns nil. It fails at once if the process ends.
func (p *Process) WaitReady(check func() error) {
	p.t.Helper()
	Eventually(p.t, readyTimeout, func() error {
		if p.Exited() {
			p.t.Fatalf("testenv: %s ended before it was ready (%v):\n%s", p.name, p.cmd.ProcessState, tail(p.Log()))
		}
		return check()
	})
}

// Wait waits for the process to end and returns what exec.Cmd.Wait did. After timeout it kills the process.
func (p *Process) Wait(timeout time.Duration) error {
	ctx, cancel := context.WithTimeoutCause(context.Background(), timeout, fmt.Errorf("%v had passed", timeout))
	defer cancel()
	return p.WaitUntil(ctx)
}

// WaitUntil is Wait with a context in place of the timeout.
func (p *Process) WaitUntil(ctx context.Context) error {
	select {
	case <-p.done:
		return p.err
	case <-ctx.Done():
		p.Kill()
		return fmt.Errorf("%s was still running: %w", p.name, context.Cause(ctx))
	}
}

// Kill ends the process and its group with SIGKILL, and waits.
func (p *Process) Kill() {
	p.signalGroup(syscall.SIGKILL)
	<-p.done
}

// Stop sends SIGTERM to the process and waits. It returns nil if the exit status is 0.
func (p *Process) Stop() error {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // If it has ended already, Wait says how.
	p.Thaw()
	return p.Wait(stopTimeout)
}

// Freeze suspends the process and its group. Their connections stay open and go unanswered.
func (p *Process) Freeze() {
	p.signalGroup(syscall.SIGSTOP)
	// The threads stop only once one of them has had a core to take the signal on.
	time.Sleep(250 * time.Millisecond)
}

// Thaw undoes Freeze.
func (p *Process) Thaw() { p.signalGroup(syscall.SIGCONT) }

func (p *Process) signalGroup(signal syscall.Signal) {
	if !p.Exited() {
		_ = syscall.Kill(-p.PID(), signal) // The group may have ended just now.
	}
}

func tail(log string) string {
	lines := strings.Split(strings.TrimSpace(log), "\n")
	return strings.Join(lines[max(0, len(lines)-logTailLines):], "\n")
}

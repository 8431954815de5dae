// Package testenv starts real servers and clients for tests, on loopback, and injects faults into them.
// It installs what is missing into the user's cache folder. Whatever it starts ends with the test,
// also when the test binary is killed.
package testenv

import (
	"fmt"
	"os"
	"sync"
	"time"
)

// TB is the part of testing.TB that this package needs. Scope implements it outside a test.
type TB interface {
	Helper()
	Fatalf(format string, args ...any)
	Logf(format string, args ...any)
	Cleanup(func())
	TempDir() string
}

// failed reports whether t is known to have failed.
func failed(t TB) bool {
	f, ok := t.(interface{ Failed() bool })
	return ok && f.Failed()
}

// Scope is a TB for TestMain and for programs. Its zero value is ready; call Close at the end.
type Scope struct {
	mu       sync.Mutex
	cleanups []func()
	failed   bool
}

// Run runs the tests of a *testing.M, closes the scope and returns the exit code.
func (s *Scope) Run(m interface{ Run() int }) int {
	defer s.Close()
	code := m.Run()
	if code != 0 {
		s.Fail()
	}
	return code
}

// Helper does nothing.
func (*Scope) Helper() {}

// Logf prints a line to standard error.
func (*Scope) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

// Fatalf prints a line, closes the scope and exits the program with status 1.
func (s *Scope) Fatalf(format string, args ...any) {
	s.Logf(format, args...)
	s.Fail()
	s.Close()
	os.Exit(1)
}

// Fail makes Close show the logs of the scope's processes.
func (s *Scope) Fail() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failed = true
}

// Failed reports whether Fail was called.
func (s *Scope) Failed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failed
}

// Cleanup registers a function for Close to call.
func (s *Scope) Cleanup(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, f)
}

// TempDir returns a new folder, which Close removes.
func (s *Scope) TempDir() string {
	dir, err := os.MkdirTemp("", "tracefold-test-")
	must(s, err)
	s.Cleanup(func() {
		if err := os.RemoveAll(dir); err != nil {
			s.Logf("%v", err)
		}
	})
	return dir
}

// Close calls the registered functions, the last one first.
func (s *Scope) Close() {
	for f := s.pop(); f != nil; f = s.pop() {
		f()
	}
}

func (s *Scope) pop() func() {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := len(s.cleanups) - 1
	if last < 0 {
		return nil
	}
	f := s.cleanups[last]
	s.cleanups = s.cleanups[:last]
	return f
}

// Eventually calls check until it returns nil, and fails with its last error once timeout has passed.
func Eventually(t TB, timeout time.Duration, check func() error) {
	t.Helper()
	deadline := time.Now().Add(timeout)
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %v: %v", timeout, err)
		}
		time.Sleep(pause)
	}
}

func must(t TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("testenv: %v", err)
	}
}

// WriteFile writes a file that only its owner can read, and returns its path.
func WriteFile(t TB, path, content string) string {
	t.Helper()
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func readFile(t TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

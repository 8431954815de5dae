package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/testenv"
)

// A node is named by its roles. The residents give each role one process to itself, and one that it shares.
var residents = []string{
	"api", "processor", "writer", "propagation", "feed", "api,propagation", "processor,writer,feed",
}

// visitor runs only while it is a fault.
const visitor = "processor,writer,propagation,feed"

func residentsWith(role string) []string {
	return slices.DeleteFunc(slices.Clone(residents), func(roles string) bool { return !strings.Contains(roles, role) })
}

// stageResidents returns the residents that have any role but api.
func stageResidents() []string {
	return slices.DeleteFunc(slices.Clone(residents), func(roles string) bool { return roles == "api" })
}

// node is a `tracefold serve` that is started again and again. Only a fault that has it as a target may start
// or end it.
type node struct {
	roles, logDir string
	// crashes describes each time that it ended when it had not been told to, or failed to stop.
	crashes []string
	down    bool

	// mu keeps the memory sampler from seeing a launch half done.
	mu      sync.Mutex
	process *testenv.Node
}

// start launches the process until it is ready, as a supervisor would: it may refuse to start beside a broken store.
func (n *node) start(ctx context.Context) error {
	ctx, cancel := withPatience(ctx)
	defer cancel()
	for {
		n.mu.Lock()
		n.process.Launch()
		n.mu.Unlock()
		for !n.process.Exited() && pace.Sleep(ctx, 100*time.Millisecond) {
			if strings.Contains(n.process.Log(), "msg=ready") {
				n.down = false
				return nil
			}
		}
		n.process.Kill()
		keepLog(n.logDir, n.roles, "did not start", n.process.Log())
		if !pace.Sleep(ctx, time.Second) {
			return fmt.Errorf("%s did not start: %w", n.roles, context.Cause(ctx))
		}
	}
}

func (n *node) kill() {
	n.end("killed", func() error {
		n.process.Kill()
		return nil
	})
}

func (n *node) stop() { n.end("stopped", n.process.Stop) }

func (n *node) end(how string, end func() error) {
	if n.down {
		return
	}
	err := errors.New("it ended by itself")
	if !n.process.Exited() {
		err = end()
	}
	if err != nil {
		n.crashes = append(n.crashes, fmt.Sprintf("%s (pid %d): %v", n.roles, n.process.PID(), err))
	}
	n.down = true
	keepLog(n.logDir, n.roles, how, n.process.Log())
}

// keepLog saves the output of a process that has ended, for people and for the search for secrets. If logs cannot be
// saved, that search misses its control.
func keepLog(dir, name, ending, output string) {
	file := fmt.Sprintf("%s %s %s.log", name, time.Now().Format("150405.000000"), ending)
	_ = os.WriteFile(filepath.Join(dir, file), []byte(output), 0o600)
}

// memory returns the process's resident set and its peak, in MiB.
// Both are 0 if it is down, and on systems without /proc.
func (n *node) memory() (resident, peak int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process.Exited() {
		return 0, 0
	}
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", n.process.PID()))
	for line := range strings.Lines(string(status)) {
		_, _ = fmt.Sscanf(line, "VmRSS: %d", &resident)
		_, _ = fmt.Sscanf(line, "VmHWM: %d", &peak)
	}
	return resident >> 10, peak >> 10
}

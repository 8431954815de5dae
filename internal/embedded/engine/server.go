// Package engine runs the embedded ClickHouse: the chDB library, in a child process of the running program.
//
// Importing the package is enough for a program to serve as that child.
package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tracefold/tracefold/internal/base/pace"
)

const (
	// lockTimeout outlasts an engine whose parent has just been killed.
	lockTimeout = exitGrace + 5*time.Second

	firstRestartDelay = 100 * time.Millisecond
	maxRestartDelay   = 10 * time.Second
	// steadyAfter is how long a process must live for its death not to count as part of a crash loop.
	steadyAfter = time.Minute
)

// Server is a running engine. It starts its process again, on the same port, whenever that dies.
type Server struct {
	cfg     Config
	lock    *os.File
	process atomic.Pointer[process]

	stopSupervising context.CancelFunc
	supervisor      sync.WaitGroup
	end             sync.Once
}

// Start runs an engine and returns once it answers. The context bounds only the start; Stop ends the engine.
func Start(ctx context.Context, cfg Config) (*Server, error) {
	s, err := start(ctx, cfg)
	if err != nil {
		return nil, fmt.Errorf("start embedded ClickHouse: %w", err)
	}
	return s, nil
}

func start(ctx context.Context, cfg Config) (_ *Server, err error) {
	if cfg.Library == "" || cfg.Dir == "" || cfg.Password == "" {
		return nil, errors.New("a library, a directory and a password are required")
	}
	if cfg.Log == nil {
		cfg.Log = slog.New(slog.DiscardHandler)
	}
	if cfg.Library, err = filepath.Abs(cfg.Library); err != nil {
		return nil, err
	}
	if cfg.Dir, err = filepath.Abs(cfg.Dir); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(cfg.Dir, 0o700); err != nil {
		return nil, err
	}

	lockCtx, cancel := context.WithTimeoutCause(ctx, lockTimeout, fmt.Errorf("another engine is using %s", cfg.Dir))
	defer cancel()
	lock, err := lockFile(lockCtx, filepath.Join(cfg.Dir, "engine.lock"))
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, lock.Close())
		}
	}()

	if cfg.HTTPPort, err = choosePort(cfg.HTTPPort); err != nil {
		return nil, err
	}
	if err := cfg.writeFiles(); err != nil {
		return nil, err
	}
	first, err := launch(ctx, cfg, lock)
	if err != nil {
		return nil, err
	}
	s := &Server{cfg: cfg, lock: lock}
	s.process.Store(first)
	ctx, s.stopSupervising = context.WithCancel(context.WithoutCancel(ctx))
	s.supervisor.Go(func() { s.supervise(ctx) })
	if !writesGuarded {
		s.supervisor.Go(func() { s.watchWrites(ctx) })
	}
	return s, nil
}

// choosePort returns preferred if it is free, else any free port.
func choosePort(preferred int) (int, error) {
	listener, err := net.Listen("tcp", loopback(preferred))
	if err != nil {
		if listener, err = net.Listen("tcp", loopback(0)); err != nil {
			return 0, err
		}
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

func (s *Server) supervise(ctx context.Context) {
	delay := firstRestartDelay
	for {
		current := s.process.Load()
		started := time.Now()
		select {
		case <-ctx.Done():
			return
		case <-current.exited:
		}
		s.cfg.Log.Error("embedded ClickHouse ended; starting it again",
			"status", current.cmd.ProcessState.String(), "output", lastOutput(s.cfg.Dir))
		if time.Since(started) > steadyAfter {
			delay = firstRestartDelay
		}
		for s.process.Load() == current {
			if !pace.Sleep(ctx, delay) {
				return
			}
			delay = min(2*delay, maxRestartDelay)
			if next, err := launch(ctx, s.cfg, s.lock); err == nil {
				s.process.Store(next)
			} else if ctx.Err() == nil {
				s.cfg.Log.Error("embedded ClickHouse did not start", "error", err)
			}
		}
		s.cfg.Log.Info("embedded ClickHouse is back", "pid", s.PID())
		if s.cfg.OnRestart != nil {
			s.cfg.OnRestart(s.PID())
		}
	}
}

// URL is http://user:password@127.0.0.1:port/database, for a user who can read and write.
func (s *Server) URL() string {
	address := url.URL{
		Scheme: "http",
		User:   url.UserPassword(User, s.cfg.Password),
		Host:   loopback(s.cfg.HTTPPort),
		Path:   "/" + Database,
	}
	return address.String()
}

// Port is the HTTP port. Pass it as Config.HTTPPort to keep it across starts.
func (s *Server) Port() int { return s.cfg.HTTPPort }

// PID is the id of the engine's latest process.
func (s *Server) PID() int { return s.process.Load().cmd.Process.Pid }

// Stop ends the engine and frees its directory. Statements that are under way are cut short.
// Calls after the first Stop or Kill do nothing.
func (s *Server) Stop() error { return s.finish((*process).stop) }

// Kill ends the engine as a crash would, and does not start it again.
func (s *Server) Kill() error {
	return s.finish(func(p *process) error {
		p.kill()
		return nil
	})
}

func (s *Server) finish(end func(*process) error) (err error) {
	s.end.Do(func() {
		s.stopSupervising()
		s.supervisor.Wait()
		if err = errors.Join(end(s.process.Load()), s.lock.Close()); err != nil {
			err = fmt.Errorf("stop embedded ClickHouse: %w", err)
		}
	})
	return err
}

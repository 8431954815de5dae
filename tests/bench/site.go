package main

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/procfs"

	"github.com/tracefold/tracefold/testenv"
)

// site is a fresh `tracefold up`.
type site struct {
	*testenv.Embedded
	scope         *testenv.Scope
	clickHouseURL string
	// first is the project that `up` creates.
	first                         *tenant
	pipeline, database, generator procfs.Proc
}

// onSite starts `up` with flags, calls use, and removes everything again.
func onSite(flags []string, use func(*site) error) (err error) {
	s := &site{scope: new(testenv.Scope)}
	defer func() {
		if err != nil && !errors.Is(err, context.Canceled) {
			s.scope.Fail()
		}
		s.scope.Close()
	}()
	s.Embedded = testenv.Up(s.scope, flags...)
	_, connection, err := s.Dir.Running()
	if err != nil {
		return err
	}
	s.clickHouseURL, s.first = connection.ClickHouseURL, &tenant{Project: s.Project, url: s.URL}
	if s.pipeline, err = procfs.NewProc(connection.PID); err != nil {
		return err
	}
	if s.database, err = procfs.NewProc(connection.ClickHousePID); err != nil {
		return err
	}
	if s.generator, err = procfs.Self(); err != nil {
		return err
	}
	return use(s)
}

func (s *site) newTenant() *tenant { return &tenant{Project: s.NewProject(s.scope), url: s.URL} }

// cost is what one process has used.
type cost struct {
	cpu time.Duration
	// peakMB is the largest resident set since the process started.
	peakMB float64
}

func costOf(p procfs.Proc) (cost, error) {
	stat, statErr := p.Stat()
	status, statusErr := p.NewStatus()
	return cost{time.Duration(stat.CPUTime() * float64(time.Second)), float64(status.VmHWM) / 1e6}, errors.Join(statErr, statusErr)
}

// usage is what a piece of work took.
type usage struct {
	took                          time.Duration
	pipeline, database, generator cost
}

// measure fails if a process has ended, as when `up` has had to restart ClickHouse.
func (s *site) measure(work func() error) (u usage, err error) {
	costs := map[*cost]procfs.Proc{&u.pipeline: s.pipeline, &u.database: s.database, &u.generator: s.generator}
	for c, p := range costs {
		if *c, err = costOf(p); err != nil {
			return u, err
		}
	}
	began := time.Now()
	if err := work(); err != nil {
		return u, err
	}
	u.took = time.Since(began)
	for c, p := range costs {
		before := c.cpu
		if *c, err = costOf(p); err != nil {
			return u, err
		}
		c.cpu -= before
	}
	return u, nil
}

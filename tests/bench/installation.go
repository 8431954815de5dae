package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/tracefold/tracefold/testenv"
)

// installation is a fresh `tracefold up`.
type installation struct {
	*testenv.Embedded
	scope         *testenv.Scope
	clickHouseURL string
	// tenants begin with first, which is the project that `up` creates.
	tenants                       []*tenant
	first                         *tenant
	pipeline, database, generator procfs.Proc

	// langfuse is nil unless the installation runs beside one, whose Postgres it then reaches through a proxy.
	langfuse    *testenv.LangfuseDatabase
	postgres    *testenv.Proxy
	langfuseEnv []string
}

func newInstallation() *installation { return &installation{scope: new(testenv.Scope)} }

// startLangfuse must come before run.
func (inst *installation) startLangfuse() {
	inst.langfuse = testenv.Postgres(inst.scope).Database(inst.scope)
	inst.postgres, inst.langfuseEnv = inst.langfuse.Via(inst.scope)
}

// onInstallation starts `up` with flags, calls use, and removes everything again.
func onInstallation(flags []string, use func(*installation) error) error {
	return newInstallation().run(flags, use)
}

func (inst *installation) run(flags []string, use func(*installation) error) (err error) {
	defer func() {
		if err != nil && !errors.Is(err, context.Canceled) {
			inst.scope.Fail()
		}
		inst.scope.Close()
	}()
	inst.Embedded = testenv.UpWith(inst.scope, inst.langfuseEnv, flags...)
	if inst.langfuse != nil {
		inst.Project = inst.newProject()
	}
	_, connection, err := inst.Dir.Running()
	if err != nil {
		return err
	}
	inst.clickHouseURL = connection.ClickHouseURL
	inst.first = &tenant{Project: inst.Project, url: inst.URL}
	inst.tenants = []*tenant{inst.first}
	if inst.pipeline, err = procfs.NewProc(connection.PID); err != nil {
		return err
	}
	if inst.database, err = procfs.NewProc(connection.ClickHousePID); err != nil {
		return err
	}
	if inst.generator, err = procfs.Self(); err != nil {
		return err
	}
	return use(inst)
}

func (inst *installation) newProject() testenv.Project {
	if inst.langfuse == nil {
		return inst.NewProject(inst.scope)
	}
	project := inst.langfuse.NewProject(inst.scope)
	// The first request with a key waits until the API has read it from Postgres.
	t := &tenant{Project: project, url: inst.URL}
	_, err := t.call(context.Background(), http.MethodGet, "/api/public/projects", "", nil, http.StatusOK)
	if err != nil {
		inst.scope.Fatalf("a new project's key does not work: %v", err)
	}
	return project
}

func (inst *installation) newTenant() *tenant {
	t := &tenant{Project: inst.newProject(), url: inst.URL}
	inst.tenants = append(inst.tenants, t)
	return t
}

// growTo adds tenants until there are so many, and returns all.
func (inst *installation) growTo(tenants int) []*tenant {
	for len(inst.tenants) < tenants {
		inst.newTenant()
	}
	return inst.tenants
}

// spans counts what has been acknowledged to all tenants.
func (inst *installation) spans() (total int) {
	for _, t := range inst.tenants {
		total += t.spans()
	}
	return total
}

// metric returns the value of one series of the pipeline's metrics.
func (inst *installation) metric(ctx context.Context, series string) (int, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, inst.AdminURL+"/metrics", nil)
	if err != nil {
		return 0, err
	}
	metrics, err := exchange(request, http.StatusOK)
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(metrics)) {
		if text, found := strings.CutPrefix(line, series+" "); found {
			value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
			return int(value), err
		}
	}
	return 0, fmt.Errorf("the metric %s is missing", series)
}

// cost is what one process has used.
type cost struct {
	cpu time.Duration
	// peakMB is the largest resident set since the process started.
	peakMB float64
}

func costOf(p procfs.Proc) (cost, error) {
	stat, statErr := p.Stat()
	status, statusErr := p.NewStatus()
	cpu := time.Duration(stat.CPUTime() * float64(time.Second))
	return cost{cpu, float64(status.VmHWM) / 1e6}, errors.Join(statErr, statusErr)
}

// usage is what a piece of work took.
type usage struct {
	took                          time.Duration
	pipeline, database, generator cost
}

// cpu is that of the pipeline and ClickHouse together.
func (u usage) cpu() time.Duration { return u.pipeline.cpu + u.database.cpu }

// measure fails if a process has ended, as when `up` has had to restart ClickHouse.
func (inst *installation) measure(work func() error) (u usage, err error) {
	costs := map[*cost]procfs.Proc{&u.pipeline: inst.pipeline, &u.database: inst.database, &u.generator: inst.generator}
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

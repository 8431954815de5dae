//go:build !quick

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/tracefold/tracefold/internal/embedded/datadir"
	"github.com/tracefold/tracefold/testenv"
)

func (inst *installation) connection(t *testing.T) datadir.Connection {
	t.Helper()
	_, connection, err := inst.embedded.Dir.Running()
	noError(t, err)
	return connection
}

func TestUpWritesItsConnectionFile(t *testing.T) {
	t.Parallel()
	inst := sharedUp()
	path := filepath.Join(string(inst.embedded.Dir), "connection.json")
	info, err := os.Stat(path)
	noError(t, err)
	if info.Mode() != 0o600 {
		t.Errorf("the mode is %v", info.Mode())
	}
	data, err := os.ReadFile(path)
	noError(t, err)
	var file obj
	noError(t, json.Unmarshal(data, &file))
	keys := strings.Fields("admin_token admin_url clickhouse_pid clickhouse_url pid public_key secret_key url")
	if got := slices.Sorted(maps.Keys(file)); !slices.Equal(got, keys) {
		t.Fatalf("the keys are %q, want %q", got, keys)
	}
	text := func(key string) string { return file[key].(string) }
	node := inst.nodes[0]
	if text("url") != node.URL || text("admin_url") != node.AdminURL || file["pid"] != float64(node.PID()) {
		t.Errorf("the file names another process: %v", file)
	}
	noError(t, syscall.Kill(int(file["clickhouse_pid"].(float64)), 0))
	fetch(t, http.MethodGet, text("url")+projectsPath, nil,
		"Authorization", basicAuth(text("public_key"), text("secret_key"))).
		expect(http.StatusOK)
	wantPhrases(t, inst.nodes[0].Log(), "LANGFUSE_BASE_URL="+text("url"), "LANGFUSE_PUBLIC_KEY="+text("public_key"),
		"LANGFUSE_SECRET_KEY="+text("secret_key"))

	database, err := url.Parse(text("clickhouse_url"))
	noError(t, err)
	database.RawQuery = "database=" + strings.Trim(database.Path, "/")
	database.Path = "/"
	fetch(t, http.MethodPost, database.String(), []byte("EXISTS TABLE events_full")).expect(http.StatusOK, "1")
}

func TestASecondUpIsRefused(t *testing.T) {
	t.Parallel()
	inst := startUp(t, brisk...)
	before := inst.connection(t)
	wantPhrases(t, refusedStart(t, inst.Env, "up"), "already running", string(inst.embedded.Dir))
	takenAddr := strings.TrimPrefix(inst.URL, "http://")
	wantPhrases(t, refusedStart(t, nil, "up", "--data-dir", t.TempDir(), "--listen", takenAddr), "--listen")
	if after := inst.connection(t); after != before {
		t.Errorf("the connection file changed from %+v to %+v", before, after)
	}
	c := inst.as(t, inst.Project)
	c.sendSpans(span{trace: traceID(1), id: spanID(1), name: "undisturbed"})
	c.awaitRows("SELECT name FROM events_full WHERE $mine", "undisturbed")
}

func TestUpKeepsItsDataAndKeys(t *testing.T) {
	t.Parallel()
	inst := startUp(t, brisk...)
	node := inst.nodes[0]
	c := inst.tenant(t)
	revoked := inst.tenant(t)
	inst.Run(t, "keys", "revoke", revoked.project.PublicKey)
	var names []string
	for n, stop := range []func(){func() { noError(t, node.Stop()) }, func() { killAlone(t, node) }} {
		before := inst.connection(t)
		names = append(names, fmt.Sprint("life ", n))
		c.sendSpans(span{trace: traceID(n), id: spanID(n), name: names[n]})
		stop()
		_, err := inst.Try(t, "sql", "SELECT 1")
		wantError(t, err, "no `tracefold up` is running")
		node.Start()

		after := inst.connection(t)
		before.PID = node.PID()
		before.ClickHousePID = after.ClickHousePID
		if after != before {
			t.Errorf("the connection file holds %+v, want %+v", after, before)
		}
		c.awaitRows("SELECT name FROM events_full WHERE $mine", names...)
		inst.as(t, inst.Project).do(http.MethodGet, projectsPath, nil).expect(http.StatusOK)
		revoked.do(http.MethodGet, projectsPath, nil).expect(http.StatusUnauthorized)
	}
}

// killAlone is kill -9 as a user types it: it does not reach the process's children.
func killAlone(t *testing.T, node *testenv.Node) {
	t.Helper()
	noError(t, syscall.Kill(node.PID(), syscall.SIGKILL))
	wantError(t, node.Wait(patience), "killed")
}

func TestUpRestartsItsClickHouse(t *testing.T) {
	t.Parallel()
	inst := startUp(t, brisk...)
	c := inst.as(t, inst.Project)
	c.sendSpans(span{trace: traceID(1), id: spanID(1), name: "before"})
	c.settle(t)
	before := inst.connection(t)
	noError(t, syscall.Kill(before.ClickHousePID, syscall.SIGKILL))
	c.sendSpans(span{trace: traceID(2), id: spanID(2), name: "during"})
	c.awaitRows("SELECT name FROM events_core WHERE $mine", "before", "during")
	testenv.Eventually(t, patience, func() error {
		after := inst.connection(t)
		if after.ClickHousePID == before.ClickHousePID || after.PID != before.PID ||
			after.ClickHouseURL != before.ClickHouseURL {
			return fmt.Errorf("the connection file went from %+v to %+v", before, after)
		}
		return syscall.Kill(after.ClickHousePID, 0)
	})

	child := inst.connection(t).ClickHousePID
	noError(t, inst.nodes[0].Stop())
	if err := syscall.Kill(child, 0); err == nil {
		t.Errorf("ClickHouse outlived up")
	}
}

func TestTheBinaryRunsOutsideTheCheckout(t *testing.T) {
	t.Parallel()
	folder := filepath.Join(t.TempDir(), "my café")
	noError(t, os.Mkdir(folder, 0o700))
	program, err := os.ReadFile(testenv.Binary(t))
	noError(t, err)
	// A child that another test forks during the write would hold the file open, and it could not be run.
	syscall.ForkLock.RLock()
	err = os.WriteFile(filepath.Join(folder, "tracefold"), program, 0o700)
	syscall.ForkLock.RUnlock()
	noError(t, err)
	start := func(args ...string) *testenv.Process {
		cmd := testenv.Command(t, nil, append(args, "--data-dir", "data")...)
		cmd.Path = "./tracefold"
		cmd.Args[0] = "./tracefold"
		cmd.Dir = folder
		return testenv.StartProcess(t, args[0], cmd)
	}
	up := start(append([]string{"up", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"}, brisk...)...)
	up.WaitReady(func() error {
		_, _, err := datadir.Dir(filepath.Join(folder, "data")).Running()
		return err
	})
	demo := start("demo")
	noError(t, demo.Wait(patience))
	wantPhrases(t, demo.Log(), "GENERATION", "./tracefold sql")
	noError(t, up.Stop())
}

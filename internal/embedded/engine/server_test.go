//go:build !quick

package engine

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// parentVariable makes the test binary a program that runs an engine in the named directory until its input ends.
const parentVariable = "ENGINE_TEST_PARENT"

const password = "p@ss <word>&/"

func TestMain(m *testing.M) {
	dir := os.Getenv(parentVariable)
	if dir == "" {
		os.Exit(m.Run())
	}
	s, err := Start(context.Background(), Config{Library: os.Getenv(pathVariable), Dir: dir, Password: password})
	if err != nil {
		panic(err)
	}
	fmt.Println(s.PID(), s.URL())
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func testConfig(t *testing.T) Config {
	t.Helper()
	library, err := Locate(t.Context(), os.Stderr)
	must(t, err)
	return Config{Library: library, Dir: filepath.Join(t.TempDir(), "it's <a> dir"), Password: password}
}

func mustStart(t *testing.T, cfg Config) *Server {
	t.Helper()
	s, err := Start(t.Context(), cfg)
	must(t, err)
	t.Cleanup(func() { must(t, s.Stop()) })
	return s
}

func post(t *testing.T, address, query string) *http.Response {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Post(strings.TrimSuffix(address, Database)+"?database="+Database,
		"text/plain", strings.NewReader(query))
	must(t, err)
	return response
}

// ask fails unless the answer to query, or the error, holds want.
func ask(t *testing.T, address, query, want string) {
	t.Helper()
	response := post(t, address, query)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	must(t, err)
	if !strings.Contains(string(answer), want) || want == "" && response.StatusCode != http.StatusOK {
		t.Fatalf("%s: got %q, want %q", query, answer, want)
	}
}

const createTable = "CREATE TABLE t ENGINE = MergeTree ORDER BY () AS SELECT 'kept' AS text"

func TestSafeSettings(t *testing.T) {
	t.Setenv("TZ", "Asia/Tokyo")
	cfg := testConfig(t)
	s := mustStart(t, cfg)
	ask(t, s.URL(), "SELECT timezone(), getSetting('async_insert'), getMergeTreeSetting('fsync_after_insert')",
		"UTC\tfalse\ttrue")
	ask(t, s.URL(), "SELECT * FROM url('http://"+loopback(s.Port())+"/ping', 'LineAsString')", "ACCESS_DENIED")
	ask(t, "http://"+loopback(s.Port())+"/", "SELECT 1", "USER_SESSION_LIMIT_EXCEEDED")
	ask(t, "http://"+User+":wrong@"+loopback(s.Port())+"/", "SELECT 1", "AUTHENTICATION_FAILED")
	if group, err := syscall.Getpgid(s.PID()); err != nil || group != s.PID() {
		t.Errorf("the engine is in process group %d: %v", group, err)
	}
}

func TestSurvivesAClientThatHangsUp(t *testing.T) {
	s := mustStart(t, testConfig(t))
	pid := s.PID()
	must(t, post(t, s.URL(), "SELECT * FROM system.numbers").Body.Close())
	ask(t, s.URL(), "SELECT sleep(0.3), 'alive'", "alive")
	if s.PID() != pid {
		t.Error("the engine was restarted")
	}
}

func TestRestartsAfterACrash(t *testing.T) {
	cfg, restarted := testConfig(t), make(chan int, 1)
	cfg.OnRestart = func(pid int) { restarted <- pid }
	s := mustStart(t, cfg)
	address := s.URL()
	ask(t, address, createTable, "")
	for range 2 {
		old := s.PID()
		must(t, syscall.Kill(old, syscall.SIGKILL))
		if pid := <-restarted; pid == old || pid != s.PID() {
			t.Fatalf("restarted as %d after %d, and PID gives %d", pid, old, s.PID())
		}
		ask(t, address, "SELECT * FROM t", "kept")
	}
}

func TestStartsAfterItsParentWasKilled(t *testing.T) {
	for _, both := range []bool{false, true} {
		t.Run(fmt.Sprint("engine too=", both), func(t *testing.T) {
			cfg := testConfig(t)
			parent := exec.CommandContext(t.Context(), os.Args[0])
			parent.Env = append(os.Environ(), parentVariable+"="+cfg.Dir, pathVariable+"="+cfg.Library)
			_, err := parent.StdinPipe()
			must(t, err)
			output, err := parent.StdoutPipe()
			must(t, err)
			must(t, parent.Start())
			var (
				pid     int
				address string
			)
			_, err = fmt.Fscanln(bufio.NewReader(output), &pid, &address)
			must(t, err)
			ask(t, address, createTable, "")
			if both {
				must(t, syscall.Kill(pid, syscall.SIGKILL))
			}
			must(t, parent.Process.Kill())
			_ = parent.Wait()
			ask(t, mustStart(t, cfg).URL(), "SELECT * FROM t", "kept")
		})
	}
}

func TestOneEngineToADirectory(t *testing.T) {
	cfg := testConfig(t)
	s := mustStart(t, cfg)
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := Start(ctx, cfg); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
	ask(t, s.URL(), "SELECT 'alive'", "alive")
}

func TestKeepsItsPortIfFree(t *testing.T) {
	taken, err := net.Listen("tcp", loopback(0))
	must(t, err)
	defer taken.Close()
	cfg := testConfig(t)
	cfg.HTTPPort = taken.Addr().(*net.TCPAddr).Port
	first := mustStart(t, cfg)
	if first.Port() == cfg.HTTPPort {
		t.Fatal("the engine claims a port that is taken")
	}
	ask(t, first.URL(), "SELECT 'alive'", "alive")
	must(t, first.Stop())
	cfg.HTTPPort = first.Port()
	if got := mustStart(t, cfg).URL(); got != first.URL() {
		t.Errorf("got %s, want %s", got, first.URL())
	}
}

func TestFailedStartSaysWhy(t *testing.T) {
	good := testConfig(t)
	notALibrary, badXML, noPassword := good, good, good
	notALibrary.Library, badXML.ExtraXML, noPassword.Password = "server.go", "<open>", ""
	for want, cfg := range map[string]Config{
		"load the engine": notALibrary, "ended while starting": badXML, "password": noPassword,
	} {
		if _, err := Start(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	mustStart(t, good)
}

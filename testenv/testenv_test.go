//go:build !quick

package testenv_test

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tracefold/tracefold/testenv"
)

const parentRole = "TESTENV_PARENT"

func TestChildrenEndWithAKilledParent(t *testing.T) {
	if os.Getenv(parentRole) != "" {
		cmd := exec.Command("sh", "-c", "sleep 600 & wait")
		cmd.Stdout = os.Stdout
		child := testenv.StartProcess(t, "child", cmd)
		fmt.Println("started")
		t.Fatal(child.Wait(time.Hour))
	}
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), parentRole+"=1", "TMPDIR="+t.TempDir())
	output, input, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	cmd.Stdout = input
	parent := testenv.StartProcess(t, "parent", cmd)
	if err := errors.Join(input.Close(), output.SetDeadline(time.Now().Add(time.Minute))); err != nil {
		t.Fatal(err)
	}
	if line, err := bufio.NewReader(output).ReadString('\n'); line != "started\n" {
		t.Fatalf("got %q, %v", line, err)
	}
	parent.Kill()
	// The pipe ends only when the child and its own child have both let go of it.
	if _, err := io.ReadAll(output); err != nil {
		t.Errorf("a child is still running: %v", err)
	}
}

func TestStopLetsAFrozenProcessDrain(t *testing.T) {
	const script = `trap 'echo drained; exit 0' TERM; echo ready; sleep 600 & wait`
	p := testenv.StartProcess(t, "shell", exec.Command("sh", "-c", script))
	p.WaitReady(func() error {
		if p.Log() == "" {
			return errors.New("no output yet")
		}
		return nil
	})
	p.Freeze()
	if err := p.Stop(); err != nil || p.Log() != "ready\ndrained\n" {
		t.Errorf("got %v with the log %q", err, p.Log())
	}
}

func TestScopeClosesInReverse(t *testing.T) {
	var scope testenv.Scope
	var order []int
	dir := scope.TempDir()
	for i := range 3 {
		scope.Cleanup(func() { order = append(order, i) })
	}
	scope.Close()
	scope.Close()
	if _, err := os.Stat(dir); !os.IsNotExist(err) || !slices.Equal(order, []int{2, 1, 0}) {
		t.Errorf("order %v, folder %v", order, err)
	}
}

func TestProxy(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	certs := testenv.NewCerts(t)
	proxy := testenv.NewProxy(t, server.Listener.Addr().String(), certs)
	ask := func(conn net.Conn) error {
		if _, err := io.WriteString(conn, "HEAD / HTTP/1.1\r\nHost: test\r\n\r\n"); err != nil {
			return err
		}
		reply, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: http.MethodHead})
		if err != nil {
			return err
		}
		return reply.Body.Close()
	}
	connect := func() (net.Conn, error) {
		conn, err := tls.Dial("tcp", proxy.Addr, certs.ClientConfig())
		if err != nil {
			return nil, err
		}
		t.Cleanup(func() { _ = conn.Close() })
		return conn, ask(conn)
	}
	conn, err := connect()
	if err != nil {
		t.Fatal(err)
	}
	proxy.Cut()
	if ask(conn) == nil {
		t.Error("a connection outlived Cut")
	}
	proxy.Refuse()
	if _, err := connect(); err == nil {
		t.Error("connected after Refuse")
	}
	proxy.Resume()
	if _, err := connect(); err != nil {
		t.Error(err)
	}
}

// A client that passed whatever the server said would make the end-to-end tests worthless.
func TestClientsFailWhenTheirEventsAreRefused(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.Method == http.MethodPost {
			http.Error(w, `{"message":"refused"}`, http.StatusBadRequest)
			return
		}
		_, _ = io.WriteString(w, `{"data":[{"id":"p","name":"p","metadata":{},"organization":{"id":"o","name":"o"}}]}`)
	}))
	t.Cleanup(server.Close)
	env := []string{
		"LANGFUSE_BASE_URL=" + server.URL,
		"LANGFUSE_PUBLIC_KEY=pk-lf-test",
		"LANGFUSE_SECRET_KEY=sk-lf-test",
	}
	for _, name := range testenv.Clients {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			client := testenv.StartProcess(t, name, testenv.ClientCommand(t, name, env))
			_, failed := errors.AsType[*exec.ExitError](client.Wait(5 * time.Minute))
			if log := client.Log(); !failed || !strings.Contains(log, "400") && !strings.Contains(log, "Bad request") {
				t.Error("the client did not report the refusal")
			}
		})
	}
}

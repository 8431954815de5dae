package testenv

import (
	"errors"
	"os"
	"os/exec"
	"regexp"
)

var devToolsURL = regexp.MustCompile(`DevTools listening on (ws://\S+)\n`)

// Chromium starts a headless browser with a new profile, and returns the address of its DevTools protocol.
// It is the program in TRACEFOLD_TEST_CHROMIUM, or else the one on PATH.
func Chromium(t TB) (url string) {
	t.Helper()
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--disable-dev-shm-usage", "--remote-debugging-port=0", "--user-data-dir=" + t.TempDir(),
		// No name resolves, so nothing can leave this machine.
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
	}
	if os.Geteuid() == 0 {
		// Chromium does not start as root with its sandbox.
		args = append(args, "--no-sandbox")
	}
	browser := StartProcess(t, "chromium", exec.Command(chromiumProgram(t), append(args, "about:blank")...))
	browser.WaitReady(func() error {
		match := devToolsURL.FindStringSubmatch(browser.Log())
		if match == nil {
			return errors.New("the browser has not opened its DevTools port")
		}
		url = match[1]
		return nil
	})
	return url
}

func chromiumProgram(t TB) string {
	t.Helper()
	if program := os.Getenv("TRACEFOLD_TEST_CHROMIUM"); program != "" {
		return program
	}
	for _, program := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if onPath(program) {
			return program
		}
	}
	t.Fatalf("testenv: install Chromium (apt install chromium), " +
		"or set TRACEFOLD_TEST_CHROMIUM to its program or Chrome's")
	return ""
}

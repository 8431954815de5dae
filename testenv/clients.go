package testenv

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Clients names the programs in tests/e2e/clients. Each sends one trace through a Langfuse SDK.
var Clients = []string{"python", "python-v3", "python-v2", "js", "js-v4", "js-v3"}

// RunClient installs and runs one of Clients, and returns the id of the trace it sent. env holds
// LANGFUSE_BASE_URL, LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY, each as "NAME=value".
// It fails if the SDK logs an error.
func RunClient(t TB, name string, env []string) (traceID string) {
	t.Helper()
	return runClient(t, name, ClientCommand(t, name, env))
}

// Programs names the folders in tests/e2e/clients that have each program.
var Programs = map[string][]string{
	"main": append([]string{duckDB, bullMQ, kafkaReader}, Clients...),
	// media sends an image as its span's input and a sound as its output, and fails unless it can read both back.
	"media": {"python", "js"},
	// read checks what the read API says of the trace TRACE_ID, which a main program has sent.
	"read": {"python", "python-v3", "python-v2", "js"},
	// provision takes an organisation's keys, onboards a customer and deletes it. It reports the project's id.
	"provision": {"python", "js"},
	// export prints the list of genai-prices, from which the shipped prices are made.
	"export": {"python-genai-prices"},
}

// RunProgram is RunClient for another of Programs.
func RunProgram(t TB, name, program string, env []string) (traceID string) {
	t.Helper()
	return runClient(t, name, programCommand(t, name, program, env))
}

const duckDB = "python-duckdb"

// DuckDB runs a statement whose result is one column of texts.
func DuckDB(t TB, statement string) (rows []string) {
	t.Helper()
	var stdout bytes.Buffer
	script := filepath.Join(clientsDir(t), duckDB, "main.py")
	cmd := exec.Command(filepath.Join(venv(t, duckDB), "python"), script, statement)
	cmd.Stdout = &stdout
	Run(t, cmd)
	must(t, json.Unmarshal(stdout.Bytes(), &rows))
	return rows
}

func runClient(t TB, name string, cmd *exec.Cmd) (traceID string) {
	t.Helper()
	var stdout bytes.Buffer
	cmd.Stdout = &stdout
	Run(t, cmd)
	var report struct {
		TraceID string `json:"trace_id"`
	}
	if err := json.Unmarshal(stdout.Bytes(), &report); err != nil || report.TraceID == "" {
		t.Fatalf("testenv: the client %s printed no trace id: %q", name, stdout.String())
	}
	return report.TraceID
}

// ClientCommand installs one of Clients and returns the command that RunClient runs.
func ClientCommand(t TB, name string, env []string) *exec.Cmd {
	t.Helper()
	return programCommand(t, name, "main", env)
}

func programCommand(t TB, name, program string, env []string) *exec.Cmd {
	t.Helper()
	var baseURL string
	for _, variable := range env {
		if value, ok := strings.CutPrefix(variable, "LANGFUSE_BASE_URL="); ok {
			baseURL = value
		}
	}
	if baseURL == "" {
		t.Fatalf("testenv: env lacks LANGFUSE_BASE_URL, without which an SDK sends to Langfuse's cloud")
	}
	if !slices.Contains(Clients, name) {
		t.Fatalf("testenv: the client %q is not one of %q", name, Clients)
	}
	var cmd *exec.Cmd
	if isPython(name) {
		cmd = exec.Command(filepath.Join(venv(t, name), "python"), "-m", name+"."+program)
	} else {
		cmd = exec.Command("node", filepath.Join(name, program+".mjs"))
	}
	cmd.Dir = stageClient(t, name)
	// A bare environment keeps out the user's own Langfuse, OpenTelemetry and proxy settings.
	cmd.Env = append([]string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME"),
		"LANGFUSE_HOST=" + baseURL, "LANGFUSE_BASEURL=" + baseURL,
	}, env...)
	return cmd
}

func isPython(client string) bool { return strings.HasPrefix(client, "python") }

func clientsDir(t TB) string {
	t.Helper()
	return filepath.Join(moduleRoot(t), "tests", "e2e", "clients")
}

// stageClient copies the programs out of the checkout, so that running one leaves nothing there.
func stageClient(t TB, name string) string {
	t.Helper()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(clientsDir(t))))
	if !isPython(name) {
		must(t, os.Symlink(nodeModules(t, name), filepath.Join(dir, "node_modules")))
	}
	return dir
}

// venv installs the requirements.txt of a folder in tests/e2e/clients, and returns the folder of the programs.
func venv(t TB, name string) string {
	t.Helper()
	requirements := filepath.Join(clientsDir(t), name, "requirements.txt")
	dir := Install(t, "venv-"+name+"-"+digest(readFile(t, requirements)), func(dir string) {
		makeVenv(t, dir, "--no-compile", "--requirement", requirements)
	})
	return filepath.Join(dir, "bin")
}

// makeVenv makes a virtual environment in dir, and has pip install into it what the arguments name.
func makeVenv(t TB, dir string, pipArgs ...string) {
	t.Helper()
	Run(t, exec.Command(python(t), "-m", "venv", dir))
	install := append([]string{"-m", "pip", "install", "--quiet"}, pipArgs...)
	Run(t, exec.Command(filepath.Join(dir, "bin", "python"), install...))
}

// nodeModules installs the package.json of a folder in tests/e2e/clients, and returns its node_modules.
func nodeModules(t TB, name string) string {
	t.Helper()
	manifest := readFile(t, filepath.Join(clientsDir(t), name, "package.json"))
	dir := Install(t, "npm-"+name+"-"+digest(manifest), func(dir string) {
		if !onPath("npm") {
			t.Fatalf("testenv: install Node.js 20 or newer with npm (apt install npm, brew install node)")
		}
		WriteFile(t, filepath.Join(dir, "package.json"), manifest)
		// The manifests pin the peer dependencies themselves. npm's own search for them can loop for ever.
		cmd := exec.Command("npm", "install", "--legacy-peer-deps", "--ignore-scripts", "--no-audit", "--no-fund")
		cmd.Dir = dir
		Run(t, cmd)
	})
	return filepath.Join(dir, "node_modules")
}

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

// runLimit is far more than any program needs. It ends one that waits for ever.
const runLimit = 5 * time.Minute

// program is an installed program. It runs from a copy of the programs' folder, so that it leaves the checkout clean.
type program struct {
	dir, file   string
	interpreter string
	// packagesDir is where its packages are, and packages their pinned versions.
	packagesDir string
	packages    map[string]string
}

// findPrograms returns the file of each program by the name of its recording.
func findPrograms() (map[string]string, error) {
	entries, err := os.ReadDir(programsDir)
	programs := map[string]string{}
	for _, entry := range entries {
		stem, extension, _ := strings.Cut(entry.Name(), ".")
		if extension == "py" || extension == "mjs" {
			programs[strings.ReplaceAll(stem, "_", "-")] = entry.Name()
		}
	}
	return programs, err
}

func install(file, scratch string) (*program, error) {
	p := &program{dir: scratch, file: file, packages: map[string]string{}}
	err := os.CopyFS(scratch, os.DirFS(programsDir))
	if err != nil {
		return nil, err
	}
	if filepath.Ext(file) == ".py" {
		return p, p.installPython()
	}
	return p, p.installNode()
}

// pythonPin matches a requirement in a script's inline metadata, such as `#   "name[extra]==1.2",`.
var pythonPin = regexp.MustCompile(`(?m)^# +"([\w.-]+)(?:\[.*\])?==(.+)",$`)

// installPython gives uv the script in the checkout, because uv keeps one environment for each path.
func (p *program) installPython() error {
	script := filepath.Join(programsDir, p.file)
	source, err := os.ReadFile(script)
	if err != nil {
		return err
	}
	for _, pin := range pythonPin.FindAllStringSubmatch(string(source), -1) {
		p.packages[pin[1]] = pin[2]
	}
	_, err = output(exec.Command("uv", "sync", "--quiet", "--script", script))
	if err != nil {
		return err
	}
	p.interpreter, err = output(exec.Command("uv", "python", "find", "--script", script))
	p.packagesDir = filepath.Dir(filepath.Dir(p.interpreter))
	return err
}

func (p *program) installNode() error {
	manifest, err := os.ReadFile(filepath.Join(p.dir, "package.json"))
	if err != nil {
		return err
	}
	var pins struct{ Dependencies map[string]string }
	err = json.Unmarshal(manifest, &pins)
	if err != nil {
		return fmt.Errorf("read package.json: %w", err)
	}
	p.interpreter = "node"
	p.packagesDir = filepath.Join(p.dir, "node_modules")
	p.packages = pins.Dependencies
	cmd := exec.Command("npm", "install", "--legacy-peer-deps", "--ignore-scripts", "--no-audit", "--no-fund")
	cmd.Dir = p.dir
	_, err = output(cmd)
	return err
}

func output(cmd *exec.Cmd) (string, error) {
	cmd.Stderr = os.Stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("run %s: %w", cmd, err)
	}
	return strings.TrimSpace(string(stdout)), nil
}

func (p *program) run(recorderURL string) error {
	ctx, cancel := context.WithTimeout(context.Background(), runLimit)
	defer cancel()
	cmd := exec.CommandContext(ctx, p.interpreter, p.file)
	cmd.Dir = p.dir
	cmd.Env = environment(recorderURL, p.dir)
	_, err := output(cmd)
	return err
}

// environment takes nothing but PATH from the user's, so that no real key or endpoint can reach a program.
func environment(url, home string) []string {
	return []string{
		"PATH=" + os.Getenv("PATH"),
		"HOME=" + home,
		"RECORDER_URL=" + url,

		// A program that turns to any other host through these is refused, and its recording fails.
		"HTTP_PROXY=" + url,
		"HTTPS_PROXY=" + url,
		"NO_PROXY=127.0.0.1",

		"OTEL_SERVICE_NAME=weather",
		"OTEL_EXPORTER_OTLP_ENDPOINT=" + url + otlpPath,
		"OTEL_BSP_SCHEDULE_DELAY=500",
		"LANGFUSE_BASE_URL=" + url,
		"LANGFUSE_PUBLIC_KEY=pk-lf-mock",
		"LANGFUSE_SECRET_KEY=sk-lf-mock",
		"LANGFUSE_MEDIA_UPLOAD_ENABLED=false",
		"LANGSMITH_ENDPOINT=" + url + "/langsmith",

		"OPENAI_BASE_URL=" + url + "/openai/v1",
		"OPENAI_API_KEY=mock",
		"ANTHROPIC_BASE_URL=" + url + "/anthropic",
		"ANTHROPIC_API_KEY=mock",
		"GOOGLE_GEMINI_BASE_URL=" + url + "/gemini",
		"GOOGLE_API_KEY=mock",
		"AWS_ENDPOINT_URL=" + url + "/bedrock",
		"AWS_REGION=us-east-1",
		"AWS_ACCESS_KEY_ID=mock",
		"AWS_SECRET_ACCESS_KEY=mock",

		// These switch off the frameworks' own telemetry, downloads and searches for cloud credentials.
		"AWS_EC2_METADATA_DISABLED=true",
		"NO_GCE_CHECK=true",
		"DO_NOT_TRACK=1",
		"LANGSMITH_TRACING=false",
		"LITELLM_LOCAL_MODEL_COST_MAP=True",
		"LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS=True",
		"TRACELOOP_TELEMETRY=false",
	}
}

// anonymizer replaces what a recording would tell of the machine that made it.
func (p *program) anonymizer(recorder net.Addr) *strings.Replacer {
	_, port, _ := net.SplitHostPort(recorder.String())
	replacements := []string{
		p.packagesDir, "/packages",
		p.dir, "/app",
		recorder.String(), "127.0.0.1:8080",
		`"intValue":"` + port + `"`, `"intValue":"8080"`,
	}
	host, err := os.Hostname()
	if err == nil {
		replacements = append(replacements, `"`+host+`"`, `"localhost"`)
	}
	return strings.NewReplacer(replacements...)
}

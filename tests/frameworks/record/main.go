// Command record runs the programs in tests/frameworks/programs against the mock provider, and saves what they export
// in tests/frameworks/recordings. Its arguments name the programs. With none, it runs them all.
// Run it from the module's root.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/tracefold/tracefold/tests/frameworks"
)

const (
	programsDir   = "tests/frameworks/programs"
	recordingsDir = "tests/frameworks/recordings"
)

func main() {
	err := recordAll(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// recordAll goes on after a program has failed, and leaves that program's last recording as it is.
func recordAll(names []string) error {
	programs, err := findPrograms()
	if err != nil {
		return err
	}
	known := slices.Sorted(maps.Keys(programs))
	if len(names) == 0 {
		names = known
	}
	var failures []error
	for _, name := range names {
		path, found := programs[name]
		if !found {
			return fmt.Errorf("there is no program %q; there are %v", name, known)
		}
		fmt.Println("Recording", name)
		err := record(name, path)
		if err != nil {
			failures = append(failures, fmt.Errorf("record %s: %w", name, err))
		}
	}
	return errors.Join(failures...)
}

func record(name, path string) error {
	scratch, err := os.MkdirTemp("", "record")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	program, err := install(path, scratch)
	if err != nil {
		return err
	}

	recorder := newRecorder()
	server := httptest.NewServer(recorder)
	err = program.run(server.URL)
	server.Close()
	err = errors.Join(append(recorder.failures, err)...)
	if err != nil {
		return err
	}

	truth := frameworks.Truth{Packages: program.packages, Headers: recorder.headers}
	truth.Scenarios, err = addCosts(recorder.scenarios)
	if err != nil {
		return err
	}
	anonymous := program.anonymizer(server.Listener.Addr())
	return save(filepath.Join(recordingsDir, name), truth, recorder, anonymous)
}

// addCosts has genai-prices work out the cost of every call.
func addCosts(scenarios []frameworks.Scenario) ([]frameworks.Scenario, error) {
	input, err := json.Marshal(scenarios)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command("uv", "run", "--quiet", "--script", "tests/frameworks/record/costs.py")
	cmd.Stdin = bytes.NewReader(input)
	priced, err := output(cmd)
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal([]byte(priced), &scenarios)
	return scenarios, err
}

func save(dir string, truth frameworks.Truth, recorder *recorder, anonymous *strings.Replacer) error {
	truthJSON, err := json.MarshalIndent(truth, "", "  ")
	if err != nil {
		return err
	}
	contents := map[string]string{frameworks.TruthFile: string(truthJSON)}
	exports := map[string]proto.Message{frameworks.TracesFile: &recorder.traces, frameworks.LogsFile: &recorder.logs}
	for file, export := range exports {
		if proto.Size(export) == 0 {
			continue
		}
		contents[file], err = formatOTLP(export)
		if err != nil {
			return err
		}
	}

	err = errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o755))
	for file, content := range contents {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, file), []byte(anonymous.Replace(content)+"\n"), 0o644))
	}
	return err
}

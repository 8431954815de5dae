// Package frameworks holds what real LLM frameworks exported while they called a mock provider, and the truth about
// those calls. Only tests use it. `make record` runs the programs again.
package frameworks

import (
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"

	"github.com/tracefold/tracefold/tests/frameworks/mock"
)

// The files in a recording's folder.
const (
	TracesFile = "traces.json"
	LogsFile   = "logs.json"
	TruthFile  = "truth.json"
)

// Recording is one run of one program.
type Recording struct {
	Name string
	// Traces and Logs are OTLP requests in JSON. Logs is nil if the program exported none.
	Traces, Logs []byte
	Truth
}

// Truth is what happened during a recording.
type Truth struct {
	// Packages are the versions that the program pins, by name.
	Packages map[string]string `json:"packages"`
	// Headers are those with which a Langfuse SDK named itself.
	Headers   map[string]string `json:"headers,omitempty"`
	Scenarios []Scenario        `json:"scenarios"`
}

// Scenario is one task of a program, such as a streamed call or a run of an agent. It makes one trace.
type Scenario struct {
	Name    string `json:"name"`
	TraceID string `json:"traceId"`
	Calls   []Call `json:"calls"`
}

// Call is a call that the provider served, with its cost in US dollars according to the package genai-prices.
type Call struct {
	mock.Call
	Cost float64 `json:"cost"`
	// CostWithout is what the call seems to cost to someone who is not told one detail of it.
	CostWithout map[Detail]float64 `json:"costWithout,omitempty"`
}

//go:embed recordings
var files embed.FS

// Load returns all recordings, in order of name.
func Load() ([]Recording, error) {
	folders, err := files.ReadDir("recordings")
	if err != nil {
		return nil, err
	}
	recordings := make([]Recording, len(folders))
	for i, folder := range folders {
		recordings[i], err = load(folder.Name())
		if err != nil {
			return nil, fmt.Errorf("load the recording %s: %w", folder.Name(), err)
		}
	}
	return recordings, nil
}

func load(name string) (Recording, error) {
	read := func(file string) ([]byte, error) { return files.ReadFile(path.Join("recordings", name, file)) }
	recording := Recording{Name: name}
	truth, err := read(TruthFile)
	if err != nil {
		return recording, err
	}
	recording.Traces, err = read(TracesFile)
	if err != nil {
		return recording, err
	}
	recording.Logs, err = read(LogsFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return recording, err
	}
	err = json.Unmarshal(truth, &recording.Truth)
	return recording, err
}

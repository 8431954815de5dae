//go:build !quick

package frameworks

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tracefold/tracefold/tests/frameworks/mock"
)

// field is an input or an output of a model call.
type field struct {
	Where, Text, Speaker string
}

// readAsTheViewer returns a line for each block of each field, as the console's scripts read it.
func readAsTheViewer(t *testing.T, fields []field) (lines [][]string) {
	const script = `
		import { json } from "node:stream/consumers";
		import { lines } from "../../internal/ops/console/tests/read.js";
		console.log(JSON.stringify((await json(process.stdin)).map((field) => lines(field.Text, field.Speaker))));`
	input, err := json.Marshal(fields)
	must(t, err)
	node := exec.CommandContext(t.Context(), "node", "--input-type=module", "--eval", script)
	node.Stdin, node.Stderr = bytes.NewReader(input), os.Stderr
	output, err := node.Output()
	must(t, err)
	must(t, json.Unmarshal(output, &lines))
	return lines
}

func TestTheViewerReadsEveryModelCallAsAConversation(t *testing.T) {
	recordings, err := Load()
	must(t, err)
	var fields []field
	for _, recording := range recordings {
		p := newPipeline(t, recording)
		p.process(deliveries(t, recording))
		for _, scenario := range recording.Scenarios {
			for _, e := range p.rowsOf(scenario) {
				if e.Type == "GENERATION" && !strings.Contains(scenario.Name, "embed") {
					where := recording.Name + ", " + scenario.Name + ", " + e.Name
					fields = append(fields, field{where, e.Input, "user"}, field{where, e.Output, "assistant"})
				}
			}
		}
	}
	// Wherever a field has the words on the left, they must be read as the line on the right.
	wanted := map[string]*regexp.Regexp{
		question:    regexp.MustCompile(`^user text: `),
		toolResult:  regexp.MustCompile(`^(tool|assistant) result: `),
		mock.Answer: regexp.MustCompile(`^assistant (text|medium): `),
	}
	call := regexp.MustCompile(`^assistant call: get_weather {\s+"city": "Paris"\s+}$`)
	calls := 0
	for i, lines := range readAsTheViewer(t, fields) {
		f := fields[i]
		if isJSON := strings.HasPrefix(f.Text, "[") || strings.HasPrefix(f.Text, "{"); !isJSON {
			continue
		}
		for words, pattern := range wanted {
			reads := func(line string) bool { return pattern.MatchString(line) && strings.Contains(line, words) }
			if strings.Contains(f.Text, words) && !slices.ContainsFunc(lines, reads) {
				t.Errorf("%s: no line has %q as %s:\n%q\nin %s", f.Where, words, pattern, lines, f.Text)
			}
		}
		for _, line := range lines {
			switch kind, _, _ := strings.Cut(line, ":"); {
			case call.MatchString(line):
				calls++
			case kind == "none", strings.HasSuffix(kind, " data"), strings.HasSuffix(kind, " call"):
				t.Errorf("%s: %.300q\nin %.1500s", f.Where, line, f.Text)
			}
		}
	}
	if calls < len(recordings) {
		t.Errorf("only %d calls of the tool were read", calls)
	}
}

package merge

import "github.com/tracefold/tracefold/internal/base/jsonv"

// logsStamp is the place of a span's log events in the order: after an adopted row, and before every event.
var logsStamp = &stamp{Time: baseTime + 1}

// FillFromLogs sets the input and the output to what the log events of the observation's span say, where no event
// has set them. It replaces what an earlier call has set. An empty text changes nothing.
func (o *Observation) FillFromLogs(input, output string) {
	o.input.fillFromLogs(input)
	o.output.fillFromLogs(output)
}

func (t *text) fillFromLogs(value string) {
	if value != "" && logsStamp.compare(t.at) >= 0 && logsStamp.despite(t.at) != nil {
		t.set(logsStamp, jsonv.NewString(value))
	}
}

package merge

import "github.com/tracefold/tracefold/internal/base/jsonv"

// logsStamp is the position of a span's log events in the order: after an adopted row, and before every event.
var logsStamp = &stamp{Time: baseTime + 1}

// FillFromLogs sets the input and the output to what the log events of the observation's span say, where no event
// has set them. It replaces what an earlier call has set. An empty text changes nothing.
func (o *Observation) FillFromLogs(input, output string) {
	o.input.fillFromLogs(input)
	o.output.fillFromLogs(output)
}

func (c *text) fillFromLogs(value string) {
	setByEvent := c.setBy.after(logsStamp)
	if value != "" && !setByEvent && logsStamp.unlessEdited(c.setBy) != nil {
		c.set(logsStamp, jsonv.NewString(value))
	}
}

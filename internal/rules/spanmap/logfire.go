package spanmap

import "github.com/tracefold/tracefold/internal/base/jsonv"

// logfire is Pydantic's Logfire.
var logfire = convention{
	name: rules{{30, truthy("logfire.msg")}},
	io: []ioRule{
		{90, pair("prompt", "all_messages_events")},
		{110, logfireEvents},
	},
	consumed: []string{"prompt", "all_messages_events", "events"},
}

// logfireEvents splits a list of GenAI events into the messages and the first choice.
func logfireEvents(s *span) (io sides, applies bool) {
	events := s.get("events").Parsed().Items()
	var messages []jsonv.Value
	for _, event := range events {
		if event.Get("event.name").Str() != choiceEvent {
			messages = append(messages, event)
		} else if !io.output.Present() {
			io.output = event
		}
	}
	if messages != nil {
		io.input = jsonv.NewArray(messages...)
	}
	return io, len(events) > 0
}

package spanmap

import (
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/rules/otlp"
)

const (
	inputMessagesKey  = "gen_ai.input.messages"
	outputMessagesKey = "gen_ai.output.messages"
	toolArgumentsKey  = "gen_ai.tool.call.arguments"
	toolResultKey     = "gen_ai.tool.call.result"
	instructionsKey   = "gen_ai.system_instructions"

	choiceEvent = "gen_ai.choice"
)

// genAIMessages reads the messages of a model call, or else the arguments and result of a tool call.
func genAIMessages(s *span) (sides, bool) {
	if io, applies := either(s.withInstructions(inputMessagesKey), s.get(outputMessagesKey)); applies {
		return io, true
	}
	return either(s.get(toolArgumentsKey), s.get(toolResultKey))
}

// withInstructions returns an attribute. If the attribute is a list of messages without a system message, the span's
// system instructions become its first message.
func (s *span) withInstructions(key string) jsonv.Value {
	if !s.get(instructionsKey).Truthy() {
		return s.get(key)
	}
	messages := s.parsed(key)
	isSystem := func(message jsonv.Value) bool { return message.Get("role").Str() == "system" }
	if messages.Kind() != jsonv.Array || messages.AnyItem(isSystem) {
		return s.get(key)
	}
	return jsonv.NewArray(append([]jsonv.Value{s.systemMessage()}, messages.Items()...)...)
}

func (s *span) systemMessage() jsonv.Value {
	instructions := s.get(instructionsKey).Parsed()
	parts := instructions.Items()
	if instructions.Kind() != jsonv.Array {
		parts = []jsonv.Value{instructions}
	}
	lines := make([]string, len(parts))
	for i, part := range parts {
		if content := part.Get("content"); content.Truthy() {
			part = content
		}
		lines[i] = loose(part)
	}
	content := jsonv.NewString(strings.Join(lines, "\n"))
	return jsonv.NewObject(member("role", jsonv.NewString("system")), member("content", content))
}

// instructionsAlone makes the system instructions the input of a span that has no other.
func instructionsAlone(s *span) (sides, bool) {
	if !s.get(instructionsKey).Truthy() || (s.isRoot() && s.get(traceInputKey).IsSet()) {
		return sides{}, false
	}
	return sides{input: jsonv.NewArray(s.systemMessage())}, true
}

// hasNoMessageList reports whether the system instructions have no list of messages to join.
func hasNoMessageList(s *span) bool {
	return s.parsed(inputMessagesKey).Kind() != jsonv.Array && s.parsed(pydanticMessagesKey).Kind() != jsonv.Array
}

// operationDetailsEvent reads the events that carry the message attributes in place of the span. Strands sends the
// instructions, the input and the output in an event each. The first event that gives an attribute decides it.
func operationDetailsEvent(s *span) (sides, bool) {
	var members []jsonv.Member
	for _, event := range slices.Backward(s.Events) {
		if event.Name != detailsEventName {
			continue
		}
		for _, m := range event.Attributes.Members() {
			if given(m.Value) {
				members = append(members, m)
			}
		}
	}
	if members == nil {
		return sides{}, false
	}
	return genAIMessages(s.eventAsSpan(otlp.Event{Attributes: jsonv.NewObject(members...)}))
}

var eventRoles = map[string]string{
	"gen_ai.system.message": "system", "gen_ai.user.message": "user",
	"gen_ai.assistant.message": "assistant", "gen_ai.tool.message": "tool",
}

// messageEvents reads one event for each message and choice.
func messageEvents(s *span) (io sides, applies bool) {
	var messages, choices []jsonv.Value
	for _, event := range s.Events {
		if role, ok := eventRoles[event.Name]; ok {
			members := append([]jsonv.Member{member("role", jsonv.NewString(role))}, event.Attributes.Members()...)
			messages = append(messages, jsonv.NewObject(members...))
		} else if event.Name == choiceEvent {
			choices = append(choices, event.Attributes)
		}
	}
	if messages != nil {
		io.input = jsonv.NewArray(messages...)
	}
	if len(choices) == 1 {
		io.output = choices[0]
	} else if choices != nil {
		io.output = jsonv.NewArray(choices...)
	}
	return io, messages != nil || choices != nil
}

// choiceMessage reads the message of a choice event, which Strands gives as JSON text inside the event.
func choiceMessage(s *span) jsonv.Value {
	return s.event(choiceEvent).Attributes.Get("message")
}

// contentEvents reads the earliest form: one event for the prompt and one for the completion, whose attributes may
// follow any convention.
func contentEvents(s *span) (sides, bool) {
	prompt := s.event("gen_ai.content.prompt")
	completion := s.event("gen_ai.content.completion")
	if !prompt.Attributes.Filled() && !completion.Attributes.Filled() {
		return sides{}, false
	}
	io := sides{s.eventAsSpan(prompt).applyIORules().input, s.eventAsSpan(completion).applyIORules().output}
	if !given(io.input) {
		io.input = prompt.Attributes
	}
	if !given(io.output) {
		io.output = completion.Attributes
	}
	return io, true
}

// event returns the first event of a name, or one without attributes.
func (s *span) event(name string) otlp.Event {
	for _, event := range s.Events {
		if event.Name == name {
			return event
		}
	}
	return otlp.Event{Attributes: jsonv.NewObject()}
}

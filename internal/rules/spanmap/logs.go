package spanmap

import (
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/otlp"
	"github.com/tracefold/tracefold/internal/rules/tools"
)

const (
	detailsEventName   = "gen_ai.client.inference.operation.details"
	userEventName      = "gen_ai.user.message"
	toolDefinitionsKey = "gen_ai.tool.definitions"
	// eventContentKey holds the body as JSON text where an SDK has no structured bodies.
	eventContentKey = "gen_ai.event.content"
)

// IsContentEvent reports whether a log event of that name holds a span's input or output.
func IsContentEvent(name string) bool {
	return name == detailsEventName || name == choiceEvent || roleOfEvent(name) != ""
}

// roleOfEvent returns the role in the name of a message event, or "". OpenTelemetry's instrumentations put any role
// there, such as developer, although the conventions know only four.
func roleOfEvent(name string) string {
	rest, isGenAI := strings.CutPrefix(name, "gen_ai.")
	role, isMessage := strings.CutSuffix(rest, ".message")
	if !isGenAI || !isMessage || strings.Contains(role, ".") {
		return ""
	}
	return role
}

// LogContent is what the log events of one span say.
type LogContent struct {
	input, toolDefinitions   jsonv.Value
	output                   string
	toolCalls, toolCallNames []string
}

// ReadLogs reads the log events of one span, in order, by the rules for span events of the same names.
// If some events give an input or an output, any larger set of events gives one too.
func ReadLogs(records []otlp.Event) LogContent {
	var events []otlp.Event
	var details []jsonv.Member
	for _, record := range records {
		if record.Name == detailsEventName {
			details = append(details, contentOfDetails(record)...)
		} else {
			events = append(events, asSpanEvent(record))
		}
	}
	// One call may have several details events, such as one for each side. The first value of a repeated key
	// should win, and an object keeps the last.
	slices.Reverse(details)
	allDetails := jsonv.NewObject(details...)
	events = append(events, otlp.Event{Name: detailsEventName, Attributes: allDetails})

	s := newSpan(&otlp.Span{Events: events, Origin: new(otlp.Origin)}, 0)
	io := s.applyIORules()
	content := LogContent{input: io.input, output: text(io.output), toolDefinitions: allDetails.Get(toolDefinitionsKey)}
	content.toolCalls, content.toolCallNames = tools.Calls(jsonv.NewString(content.output))
	return content
}

// HasText reports whether the events give an input or an output.
func (c LogContent) HasText() bool { return c.input.IsSet() || c.output != "" }

// HasToolCalls reports whether the output calls a tool.
func (c LogContent) HasToolCalls() bool { return len(c.toolCalls) > 0 }

// contentOfDetails returns the content of a details event, which is in its attributes or else in its body.
func contentOfDetails(record otlp.Event) []jsonv.Member {
	var content []jsonv.Member
	for _, source := range []jsonv.Value{record.Attributes, record.Attributes.Get(otlp.BodyKey).Parsed()} {
		for _, key := range []string{inputMessagesKey, outputMessagesKey, instructionsKey, toolDefinitionsKey} {
			if value := source.Get(key); value.Filled() && !blank(value) {
				content = append(content, member(key, value))
			}
		}
	}
	return content
}

// asSpanEvent returns a message or a choice as a span would carry it.
func asSpanEvent(record otlp.Event) otlp.Event {
	fields := fieldsOfEvent(record.Attributes)
	role := roleOfEvent(record.Name)
	if role == "" {
		return otlp.Event{Name: record.Name, Attributes: fields}
	}
	if !fields.Get("role").Filled() {
		fields = fields.With("role", jsonv.NewString(role))
	}
	if eventRoles[record.Name] == "" {
		return otlp.Event{Name: userEventName, Attributes: fields}
	}
	return otlp.Event{Name: record.Name, Attributes: fields}
}

// fieldsOfEvent returns the fields of a message or choice. They are the record's body, if it has one.
func fieldsOfEvent(attributes jsonv.Value) jsonv.Value {
	body := or(attributes.Get(otlp.BodyKey), attributes.Get(eventContentKey))
	if parsed := body.Parsed(); parsed.Kind() == jsonv.Object && (body.Kind() == jsonv.Object || isMessage(parsed)) {
		return parsed
	}
	if given(body) {
		return jsonv.NewObject(member("content", body))
	}
	labels := []string{otlp.EventNameKey, otlp.BodyKey, "gen_ai.system", "gen_ai.provider.name"}
	isLabel := func(m jsonv.Member) bool { return slices.Contains(labels, m.Key) }
	return jsonv.NewObject(slices.DeleteFunc(slices.Clone(attributes.Members()), isLabel)...)
}

// isMessage tells a message or choice that was sent as JSON text from a text that happens to be JSON.
func isMessage(object jsonv.Value) bool {
	has := func(key string) bool { return object.Get(key).Present() }
	return slices.ContainsFunc([]string{"content", "role", "message", "tool_calls", "finish_reason"}, has)
}

// Texts returns the input and the output as a row has them. Either is "" if the events do not give it.
func (c LogContent) Texts() (input, output string) {
	return c.inputWith(c.toolDefinitions), c.output
}

func (c LogContent) inputWith(toolDefinitions jsonv.Value) string {
	if !c.input.IsSet() {
		return ""
	}
	input, _, _ := tools.MoveDefinitions(c.input, jsonv.NewObject(member("tools", toolDefinitions)))
	return text(input)
}

// Gaps says what a span leaves for its log events to fill. It is stored, so its bits must keep their meaning.
type Gaps uint8

const (
	inputGap Gaps = 1 << iota
	outputGap
	// toolCallsGap is left by a span that has no output and no tool calls, and does not merely sum up its children.
	toolCallsGap
	// ownTools says that the row's input has the span's tool definitions, which stay when the gap is filled.
	ownTools
	// recorded is always set, except for a span that was stored by a release which did not note gaps.
	recorded
)

// gaps returns what the span leaves open, given the sides of its row.
func (s *span) gaps(io sides, toolsMoved, toolCallsSettled bool) Gaps {
	// System instructions without messages only stand in for a missing input, and leave its gap open.
	if len(io.input.Items()) == 1 && s.get(instructionsKey).IsSet() {
		without := *s.Span
		without.Attributes = s.Attributes.With(instructionsKey, jsonv.Value{})
		io = newSpan(&without, s.start).inputOutput()
	}
	gaps := gapsIn(io, toolCallsSettled)
	if toolsMoved {
		gaps |= ownTools
	}
	return gaps
}

func gapsIn(io sides, toolCallsSettled bool) Gaps {
	gaps := recorded
	if blank(io.input) || !given(io.input) {
		gaps |= inputGap
	}
	if blank(io.output) || !given(io.output) {
		gaps |= outputGap
	}
	if gaps&outputGap != 0 && !toolCallsSettled {
		gaps |= toolCallsGap
	}
	return gaps
}

// OrThoseOf returns g if it was recorded. Otherwise it derives the gaps from what the span's row lacks.
func (g Gaps) OrThoseOf(r *row.Event) Gaps {
	if g&recorded != 0 {
		return g
	}
	return gapsIn(sides{jsonv.NewString(r.Input), jsonv.NewString(r.Output)}, len(r.ToolCalls) > 0)
}

// Open reports whether log events may change the span's row.
func (g Gaps) Open() bool { return g&(inputGap|outputGap) != 0 || g&recorded == 0 }

// TakeToolCalls reports whether the span's tool calls are those of its log events.
func (g Gaps) TakeToolCalls() bool { return g&toolCallsGap != 0 }

// Fill puts the content in the gaps of a span's row, in place of what fewer events have put there before.
func (c LogContent) Fill(r *row.Event, gaps Gaps) {
	if gaps&inputGap != 0 && c.input.IsSet() {
		definitions := c.toolDefinitions
		if gaps&ownTools != 0 {
			definitions = jsonv.NewString(r.Input).Parsed().Get("tools")
		}
		r.Input = c.inputWith(definitions)
		r.ToolDefinitions = tools.Extract(r.Input, "").ToolDefinitions
	}
	if gaps&outputGap != 0 && c.output != "" {
		r.Output = c.output
	}
	if gaps.TakeToolCalls() {
		r.ToolCalls, r.ToolCallNames = c.toolCalls, c.toolCallNames
	}
}

// LegacyID returns the id that a trace or a span has in the legacy tables.
func LegacyID(id string) string { return legacyID(id).Str() }

// Package spanmap turns OpenTelemetry spans into rows, or into events of the batch API.
//
// Each way of naming attributes is a convention, in a file of its own and listed in conventions.go.
package spanmap

import (
	"math"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/environment"
	"github.com/tracefold/tracefold/internal/rules/otlp"
	"github.com/tracefold/tracefold/internal/rules/tools"
	"github.com/tracefold/tracefold/internal/rules/usage"
)

// Mapped is what one span says about its row.
type Mapped struct {
	// Row shares memory with the span.
	Row row.Event
	// Marks are stored after the key of the row's raw object.
	Marks row.Marks
	// Unpriced marks a span that wraps a model call. It keeps its model but must get no token count, cost or tier.
	Unpriced bool
	// Conversation says that the session is only a conversation id, which a framework may have made up.
	// A session that the application gave any span of the trace outranks it.
	Conversation bool
	// Gaps are what the span leaves for its log events to fill.
	Gaps     Gaps
	Adjusted row.Adjustments
}

// Map fills the columns that depend on the span alone: all but the project, attribution, stamps, storage columns,
// prompt id and what pricing derives. A span without times starts and ends at arrival.
func Map(source *otlp.Span, arrival row.Time) Mapped {
	s := newSpan(source, arrival)
	var m Mapped
	s.describe(&m.Row)
	s.completeRow(&m, s.modelCall(), s.inputOutput())
	return m
}

// completeRow fills in all that describe has left out of m.
func (s *span) completeRow(m *Mapped, call modelCall, io sides) {
	r := &m.Row
	s.describeOrigin(r)
	s.describeExperiment(&r.Experiment)
	m.Conversation = s.hasOnlyConversation()

	m.Unpriced = call.wrapper
	r.ProvidedModelName = call.model
	r.ModelParameters = call.parameters.JSON()
	r.ProvidedUsageDetails = call.usage
	for _, cost := range call.cost.Members() {
		if amount, ok := usage.Cost(cost.Value, &s.adjusted); ok {
			r.ProvidedCostDetails = append(r.ProvidedCostDetails, row.Entry[row.Money]{Key: cost.Key, Value: amount})
		}
	}

	metadata := s.metadata()
	input, withoutTools, toolsMoved := tools.MoveDefinitions(io.input, metadata.all)
	metadata.all = withoutTools
	r.Input = text(input)
	r.Output = text(io.output)
	r.Tools = s.findTools(r, input)
	if call.aggregate {
		r.ToolCalls, r.ToolCallNames = nil, nil
	}
	m.Marks = s.describeMetadata(r, metadata)
	m.Gaps = s.gaps(io, toolsMoved, call.aggregate || r.ToolCalls != nil)
	m.Adjusted = s.adjusted
}

// Environment returns the environment that Map gives a span.
func Environment(source *otlp.Span) string { return newSpan(source, 0).environment() }

func (s *span) environment() string {
	return environment.Normalize(known.environment.first(s), &s.adjusted)
}

// describe fills the columns that a row and a batch event have in common.
func (s *span) describe(r *row.Event) {
	r.TraceID = s.TraceID
	r.SpanID = s.SpanID
	r.ParentSpanID = s.ParentSpanID
	r.StartTime = s.start
	r.EndTime = new(s.end)
	r.Type = known.kind.first(s).Str()
	r.Name = text(known.name.first(s))
	r.Environment = s.environment()
	r.Level = known.level.first(s).Str()
	r.StatusMessage = text(known.statusMessage.first(s))
	r.Version = text(known.version.first(s))
	r.Public = isTrue(s.public())
	r.IsAppRoot = isTrue(s.get(appRootKey))
	r.TraceFields = row.TraceFields{
		TraceName: text(s.get(traceNameKey)),
		UserID:    text(known.user.first(s)),
		SessionID: text(known.session.first(s)),
		Release:   text(s.release()),
		Tags:      tags(known.tags.first(s)),
	}
	if ms, ok := known.completionStart.first(s).Float(); ok {
		r.CompletionStartTime = new(otlp.Millis(ms, &s.adjusted))
	}
	if r.Type == typeGeneration {
		r.PromptName = text(known.promptName.first(s))
		r.PromptVersion = s.promptVersion()
	}
}

// hasOnlyConversation reports whether the span's session is nothing but its conversation id. The rule that reads the
// conversation id is the last of the session's rules.
func (s *span) hasOnlyConversation() bool {
	others := known.session[:len(known.session)-1]
	return s.get(conversationKey).Truthy() && !others.first(s).Present()
}

func (s *span) promptVersion() *uint16 {
	v := known.promptVersion.first(s)
	if n, ok := leadingInteger(v).Int(); ok && n >= 0 && n <= math.MaxUint16 {
		return new(uint16(n))
	}
	if v.Filled() {
		s.adjusted.Add(row.NumberDropped)
	}
	return nil
}

func (s *span) describeOrigin(r *row.Event) {
	r.Source = "otel"
	r.ScopeName = s.Scope.Name
	r.ScopeVersion = s.Scope.Version
	r.ServiceName = text(s.resource.get("service.name"))
	r.ServiceVersion = text(s.resource.get("service.version"))
	r.TelemetrySDKLanguage = text(s.resource.get("telemetry.sdk.language"))
	r.TelemetrySDKName = text(s.resource.get("telemetry.sdk.name"))
	r.TelemetrySDKVersion = text(s.resource.get("telemetry.sdk.version"))
}

// modelCall is what a span reports of a call to a model. Parameters is an object, and cost an object or Absent.
type modelCall struct {
	model              string
	parameters, cost   jsonv.Value
	usage              row.Map[uint64]
	wrapper, aggregate bool
}

func (s *span) modelCall() modelCall {
	call := modelCall{
		parameters: known.parameters.first(s),
		wrapper:    known.wrapper.first(s).Present(),
		aggregate:  known.aggregate.first(s).Present(),
	}
	if !call.parameters.Present() {
		call.parameters = jsonv.NewObject()
	}
	if call.aggregate {
		return call
	}
	call.model = text(known.model.first(s))
	if !call.wrapper {
		call.usage = s.providedUsage()
		call.cost = known.cost.first(s)
	}
	return call
}

package batch

import (
	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
)

// SpanEventPrefix begins the id of every event that is made of an OTLP span.
const SpanEventPrefix = "otel-"

// Event is a stored event, read for merging. A jsonv.Value in it is as the client sent it: Absent, null or set.
// A nil pointer, map or slice stands for a field that was absent or null.
type Event struct {
	// Time is the envelope's timestamp.
	Time   row.Time
	Update bool
	// Wrapper marks the create of a trace that only exists to hold an observation.
	Wrapper bool
	// FromSpan marks a trace event that was made of an OTLP span.
	FromSpan bool
	// Source is the event's stored text.
	Source string
	// Adjusted says how values were changed to fit their columns.
	Adjusted row.Adjustments

	// Environment is "" unless the event gives a valid one.
	Environment string
	// Metadata is an object, or Absent.
	Metadata jsonv.Value

	// Exactly one body is set.
	Trace       *TraceBody
	Observation *ObservationBody
	Score       *ScoreBody
}

// TraceBody is what an event says about a trace.
type TraceBody struct {
	Timestamp                                 *row.Time
	Name, UserID, SessionID, Release, Version jsonv.Value
	Input, Output, Public                     jsonv.Value
	Tags                                      []jsonv.Value
}

// ObservationBody is what an event says about an observation.
type ObservationBody struct {
	// Type and TraceID are "" unless the event gives one.
	Type, TraceID                                 string
	StartTime, EndTime, CompletionStartTime       *row.Time
	Name, ParentID, Level, StatusMessage, Version jsonv.Value
	Input, Output, Model, ModelParameters         jsonv.Value
	// PromptName is "" unless the event names a prompt. PromptVersion is also nil if it does not fit its column.
	PromptName    string
	PromptVersion *uint16
	Usage         row.Map[uint64]
	Costs         row.Map[row.Money]
}

// ScoreBody is what an event says about a score, after its config has been applied.
type ScoreBody struct {
	Name, DataType, Source string
	Value                  float64
	// StringValue and LongStringValue are each a string or null.
	StringValue, LongStringValue                    jsonv.Value
	TraceID, ObservationID, SessionID, DatasetRunID jsonv.Value
	Comment, ConfigID, QueueID, ExecutionTraceID    jsonv.Value
}

package otlp

import (
	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
)

// Span is what the mapping reads of a span. Its text is valid UTF-8.
type Span struct {
	// The ids are lower-case hex, unless they were sent as other text. A root has no ParentSpanID.
	TraceID, SpanID, ParentSpanID string
	// Digest is a hash of the span with its resource and scope. It does not depend on the rest of the request,
	// and it is stored, so its definition must not change.
	Digest uint64
	Name   string
	// Start and End are cut to milliseconds and clamped. They count only if HasStart and HasEnd.
	Start, End       row.Time
	HasStart, HasEnd bool
	// Adjusted notes a time that was clamped or could not be read.
	Adjusted      row.Adjustments
	Failed        bool
	StatusMessage string
	// Attributes is an object. A key-value list is an object too, bytes are base64, and an empty value is null.
	Attributes jsonv.Value
	Events     []Event
	// TypedMetadata is set by spanmap.DecodeMetadata where the sender's metadata has kept its JSON types.
	TypedMetadata bool
	// Origin is shared by the spans of one scope.
	*Origin
}

// Event is a span event. Its attributes are an object.
type Event struct {
	Name       string
	Attributes jsonv.Value
	// Time is cut to milliseconds and clamped. It is 0 if the event has none.
	Time row.Time
}

// Origin is what produced a span.
type Origin struct {
	// Resource is an object of the resource's attributes.
	Resource jsonv.Value
	Scope    Scope
}

// Scope is an instrumentation scope.
type Scope struct {
	Name, Version string
	// Fields is an object of the fields that were sent, under their JSON names, and always attributes.
	Fields jsonv.Value
}

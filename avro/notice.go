package avro

import (
	"strings"

	"github.com/tracefold/tracefold/internal/base/row"
)

// What a notice asks of propagation.
const (
	// ActionCopy has the span copied from staging to events_full.
	ActionCopy = "copy"
	// ActionRefresh says that the trace's fields have changed, so that all its observations must be copied again.
	// With a SpanID, it concerns only the observations whose ids sort after that one.
	ActionRefresh = "refresh"
	// ActionRetire says that the span has left this sort key, which needs a tombstone.
	// In a write of a score, it says that the score has left the trace. That concerns only the feed.
	ActionRetire = "retire"
	// ActionPrune says that a row was replaced at this sort key, so that the older versions must be deleted.
	ActionPrune = "prune"
	// ActionRepeated is ActionPrune after an insert that may have been a repeat, and may have come late.
	ActionRepeated = "repeated"
	// ActionLink has the spans of the trace given the experiment columns of its run items.
	ActionLink = "link"
)

// Notice is the record that a writer sends once a write is stored. It asks propagation to act on a trace, or on one
// sort key of events_full. An Evaluation travels in the same schema.
type Notice struct {
	Action    string   `col:"action"`
	ProjectID string   `col:"project_id"`
	TraceID   string   `col:"trace_id"`
	SpanID    string   `col:"span_id"`
	StartTime row.Time `col:"start_time"`
	Version   row.Time `col:"version"`
	// Type finds the observation once its staging row has expired. It is empty for the root that stands for a trace.
	Type string `col:"type"`
	// Bytes is the size of the row to copy.
	Bytes int `col:"bytes"`
	// StagedAt is the stamp that the writer gave the staging rows of the notice's batch.
	StagedAt row.Time `col:"staged_at"`
	row.Attribution
	// Range is set only in an Evaluation.
	Range
}

// Range is the place of raw events, as a Pointer gives it.
type Range struct {
	Object string `col:"object"`
	Offset int64  `col:"offset"`
	Length int64  `col:"length"`
	Size   int64  `col:"size"`
}

// Pointer returns a pointer that serves only to read the range.
func (r Range) Pointer() *Pointer {
	return &Pointer{Object: r.Object, Offset: r.Offset, Length: r.Length, Size: r.Size}
}

// SpanNotice returns a notice about one sort key of events_full.
func SpanNotice(action string, key row.SpanKey) Notice {
	return Notice{
		Action:    action,
		ProjectID: key.ProjectID,
		TraceID:   key.TraceID,
		SpanID:    key.SpanID,
		StartTime: key.StartTime,
	}
}

// SpanKey returns the sort key that the notice is about.
func (n *Notice) SpanKey() row.SpanKey {
	return row.SpanKey{ProjectID: n.ProjectID, TraceID: n.TraceID, SpanID: n.SpanID, StartTime: n.StartTime}
}

// What the evaluators are to look at.
const (
	ActionEvaluateTrace   = evaluatePrefix + "trace"
	ActionEvaluateRunItem = evaluatePrefix + "run-item"
	ActionEvaluateSpans   = evaluatePrefix + "spans"
	// ActionEvaluateObservation is for an OTLP span that was written as an observation.
	ActionEvaluateObservation = evaluatePrefix + "observation"

	evaluatePrefix = "evaluate-"
)

// Evaluation tells the evaluators' stage that the events of one request for one entity are stored.
type Evaluation struct {
	Action, ProjectID, TraceID string
	// ObservationID is set only with ActionEvaluateObservation.
	ObservationID string
	// Arrival is when the request arrived.
	Arrival row.Time
	// Sender is the key and the SDK that sent the request.
	Sender row.Attribution
	// Raw is where the events lie as they were sent.
	Raw Range
}

// Notice returns the record in which the evaluation travels.
func (e Evaluation) Notice() Notice {
	return Notice{
		Action:      e.Action,
		ProjectID:   e.ProjectID,
		TraceID:     e.TraceID,
		SpanID:      e.ObservationID,
		Version:     e.Arrival,
		Attribution: e.Sender,
		Range:       e.Raw,
	}
}

// ForEvaluators reports whether the notice carries an Evaluation.
func (n *Notice) ForEvaluators() bool { return strings.HasPrefix(n.Action, evaluatePrefix) }

// Evaluation returns what a notice for the evaluators carries.
func (n *Notice) Evaluation() Evaluation {
	return Evaluation{
		Action:        n.Action,
		ProjectID:     n.ProjectID,
		TraceID:       n.TraceID,
		ObservationID: n.SpanID,
		Arrival:       n.Version,
		Sender:        n.Attribution,
		Raw:           n.Range,
	}
}

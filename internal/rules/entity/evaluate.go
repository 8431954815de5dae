package entity

import (
	"github.com/tracefold/tracefold/avro"
)

// Evaluation returns the notice that tells the evaluators of the input, if it is of a kind that they see.
// In the legacy write mode no span is written directly, so each counts as the observation that it became.
func (in Input) Evaluation(legacyMode bool) (n avro.Notice, due bool) {
	p := in.Pointer
	n = avro.Notice{ProjectID: p.ProjectID, TraceID: p.EntityID, Version: p.Arrival}
	switch {
	case in.runItem != nil:
		n.Action = avro.ActionEvaluateRunItem
	case len(in.spans) > 0:
		n.Action = avro.ActionEvaluateSpans
	case len(in.events) == 0:
	case p.Kind == avro.KindTrace:
		n.Action = avro.ActionEvaluateTrace
	// Langfuse tells an OTLP span from an observation of the batch API by the same key.
	case p.Kind == avro.KindObservation && (p.Staged || legacyMode) && in.events[0].Metadata.Get("resourceAttributes").Present():
		n.Action, n.TraceID, n.SpanID = avro.ActionEvaluateObservation, in.events[0].Observation.TraceID, p.EntityID
	}
	return n, n.Action != ""
}

package evaluators

import (
	"context"
	"slices"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/nocopy"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/otlp"
	"github.com/tracefold/tracefold/internal/rules/spanmap"
)

// sentSpans holds spans as their requests had them.
//
// Langfuse evaluates a span as it was sent. A stored row also has what it has taken from other spans of its trace and
// from run items, and a type, a name and tool calls from attributes that Langfuse does not know. So a rule would choose
// other rows than it did before, and each evaluation costs money.
type sentSpans map[spanRef]*row.Event

type spanRef struct{ projectID, traceID, spanID string }

// readSent reads the evaluations' raw events.
func (s *Stage) readSent(ctx context.Context, evaluations []avro.Evaluation) (sentSpans, error) {
	// The record of an earlier release names no raw events.
	namesNone := func(evaluation avro.Evaluation) bool { return evaluation.Raw.Object == "" }
	evaluations = slices.DeleteFunc(slices.Clone(evaluations), namesNone)
	pointers := make([]*avro.Pointer, len(evaluations))
	for i, evaluation := range evaluations {
		pointers[i] = evaluation.Raw.Pointer()
	}
	frames, err := s.Raw.Read(ctx, pointers)
	if err != nil {
		return nil, err
	}
	sent := sentSpans{}
	for i, evaluation := range evaluations {
		// Raw events that have expired or are damaged never come back, so their spans are evaluated as stored.
		if payload, err := frames[i].Payload(pointers[i]); err == nil {
			sent.add(evaluation, payload)
		}
	}
	return sent, nil
}

// add takes the spans of an evaluation's raw events. The processor has read those before, so they can be decoded.
func (sent sentSpans) add(evaluation avro.Evaluation, payload []byte) {
	add := func(span row.Event) { sent[spanRef{evaluation.ProjectID, span.TraceID, span.SpanID}] = &span }
	if evaluation.Action == avro.ActionEvaluateObservation {
		events, _ := jsonv.Parse(nocopy.String(payload))
		for event := range events.EachItem {
			if span, ok := spanmap.LegacyAsSent(event); ok {
				add(span)
			}
		}
		return
	}
	spans, _ := otlp.Decode(payload)
	spanmap.DecodeMetadata(spans, evaluation.Sender)
	for i := range spans {
		add(spanmap.AsSent(&spans[i]))
	}
}

// restore gives a stored span the fields that it was sent with. It keeps its costs, and the texts from its log records.
func (sent sentSpans) restore(stored *row.Event) {
	span := sent[spanRef{stored.ProjectID, stored.TraceID, stored.SpanID}]
	if span == nil {
		return
	}
	stored.ParentSpanID = span.ParentSpanID
	stored.Type = span.Type
	stored.Name = span.Name
	stored.ToolCalls = span.ToolCalls
	stored.ToolCallNames = span.ToolCallNames
	stored.IsAppRoot = span.IsAppRoot
	stored.Version = span.Version
	stored.TraceFields = span.TraceFields
	stored.Experiment = span.Experiment
	stored.MetadataNames = span.MetadataNames
	stored.MetadataValues = span.MetadataValues
}

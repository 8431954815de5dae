package entity

import "github.com/tracefold/tracefold/internal/base/row"

// SummaryKey identifies one summary.
type SummaryKey struct {
	Key
	SubKey string
}

// SummaryKeyOf returns the key of a summary.
func SummaryKeyOf(summary *row.Summary) SummaryKey {
	return SummaryKey{Key{summary.ProjectID, summary.Kind, summary.ID}, summary.SubKey}
}

// TraceKey returns the sort key of a trace whose row is at a position.
func (k Key) TraceKey(at Position) row.TraceKey {
	return row.TraceKey{ProjectID: k.ProjectID, ID: k.ID, Timestamp: at.Time}
}

// ObservationKey returns the sort key of an observation whose row is at a position.
func (k Key) ObservationKey(at Position) row.ObservationKey {
	return row.ObservationKey{ProjectID: k.ProjectID, ID: k.ID, Type: at.Label, StartTime: at.Time}
}

// ScoreKey returns the sort key of a score whose row is at a position.
func (k Key) ScoreKey(at Position) row.ScoreKey {
	return row.ScoreKey{ProjectID: k.ProjectID, ID: k.ID, Name: at.Label, Timestamp: at.Time}
}

// SpanKey returns the sort key of a span of the trace that k names.
func (k Key) SpanKey(spanID string, startTime row.Time) row.SpanKey {
	return row.SpanKey{ProjectID: k.ProjectID, TraceID: k.ID, SpanID: spanID, StartTime: startTime}
}

package entity

import (
	"fmt"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/spanlogs"
)

// Needs names the stored rows and log records that a Fold works with.
type Needs struct {
	Traces       []row.TraceKey
	Observations []row.ObservationKey
	Scores       []row.ScoreKey
	Spans        []row.SpanKey
	LogRecords   []SummaryKey
	// Bytes is roughly the size of them all.
	Bytes int
}

// Add joins the needs of another entity, so that one read serves both.
func (n *Needs) Add(other *Needs) {
	n.Traces = append(n.Traces, other.Traces...)
	n.Observations = append(n.Observations, other.Observations...)
	n.Scores = append(n.Scores, other.Scores...)
	n.Spans = append(n.Spans, other.Spans...)
	n.LogRecords = append(n.LogRecords, other.LogRecords...)
	n.Bytes += other.Bytes
}

// Rows are the live rows and summaries that were found for some Needs.
type Rows struct {
	Traces       []row.Trace
	Observations []row.Observation
	Scores       []row.Score
	Spans        []row.Event
	LogRecords   []row.Summary
}

// Stored is Rows, sorted out by entity. Any number of entities may fold with it at once. The zero value is empty.
type Stored struct {
	traces       map[Key]*row.Trace
	observations map[Key]*row.Observation
	scores       map[Key]*row.Score
	spans        map[Key][]*row.Event
	logRecords   map[SummaryKey][]spanlogs.Record
}

// NewStored copies each row, so that a state which keeps one does not keep them all alive.
// The log records of a damaged summary count as gone. The only error is avro.ErrUnknownSchema.
func NewStored(rows Rows) (*Stored, error) {
	stored := &Stored{
		traces:       map[Key]*row.Trace{},
		observations: map[Key]*row.Observation{},
		scores:       map[Key]*row.Score{},
		spans:        map[Key][]*row.Event{},
		logRecords:   map[SummaryKey][]spanlogs.Record{},
	}
	for _, trace := range rows.Traces {
		stored.traces[Key{trace.ProjectID, avro.KindTrace, trace.ID}] = &trace
	}
	for _, observation := range rows.Observations {
		stored.observations[Key{observation.ProjectID, avro.KindObservation, observation.ID}] = &observation
	}
	for _, score := range rows.Scores {
		stored.scores[Key{score.ProjectID, avro.KindScore, score.ID}] = &score
	}
	for _, event := range rows.Spans {
		key := Key{event.ProjectID, avro.KindSpans, event.TraceID}
		stored.spans[key] = append(stored.spans[key], &event)
	}
	for _, summary := range rows.LogRecords {
		var list spanlogs.RecordList
		if err := decodeSummary(spanlogs.RecordLists, summary, &list); err != nil {
			return nil, fmt.Errorf("read log records: %w", err)
		}
		stored.logRecords[SummaryKeyOf(&summary)] = list.Records
	}
	return stored, nil
}

package entity

import (
	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/modelcall"
	"github.com/tracefold/tracefold/internal/rules/spanlogs"
)

// Needs names the stored rows and summaries that a Fold works with.
type Needs struct {
	Traces       []row.TraceKey
	Observations []row.ObservationKey
	Scores       []row.ScoreKey
	Spans        []row.SpanKey
	// Summaries are those of log records, and those of a large trace's spans and calls.
	Summaries []SummaryKey
	Pages     []Page
	// Bytes is roughly the size of them all.
	Bytes int
}

// Add joins the needs of another entity, so that one read serves both.
func (n *Needs) Add(other *Needs) {
	n.Traces = append(n.Traces, other.Traces...)
	n.Observations = append(n.Observations, other.Observations...)
	n.Scores = append(n.Scores, other.Scores...)
	n.Spans = append(n.Spans, other.Spans...)
	n.Summaries = append(n.Summaries, other.Summaries...)
	n.Pages = append(n.Pages, other.Pages...)
	n.Bytes += other.Bytes
}

// Rows are the live rows and summaries that were found for some Needs.
type Rows struct {
	Traces       []row.Trace
	Observations []row.Observation
	Scores       []row.Score
	Spans        []row.Event
	Summaries    []row.Summary
	// Pages has the summaries of each page, in their order.
	Pages [][]row.Summary
}

// Stored is Rows, sorted out by entity. Any number of entities may fold with it at once. The zero value is empty.
type Stored struct {
	traces       map[Key]*row.Trace
	observations map[Key]*row.Observation
	scores       map[Key]*row.Score
	spans        map[Key][]*row.Event
	logRecords   map[SummaryKey][]spanlogs.Record
	// lookedUp and pages have the summaries of large traces, by the key of the trace.
	lookedUp, pages map[Key][]storedSummary
}

// storedSummary is a summary of a large trace. It has the decoded field that its kind calls for, if any.
type storedSummary struct {
	row.Summary
	span *span
	logs *spanlogs.Set
	call *modelcall.Entry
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
		lookedUp:     map[Key][]storedSummary{},
		pages:        map[Key][]storedSummary{},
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
	for _, summary := range rows.Summaries {
		if err := stored.addSummary(stored.lookedUp, summary); err != nil {
			return nil, err
		}
	}
	for _, page := range rows.Pages {
		for _, summary := range page {
			if err := stored.addSummary(stored.pages, summary); err != nil {
				return nil, err
			}
		}
	}
	return stored, nil
}

func (s *Stored) addSummary(byTrace map[Key][]storedSummary, summary row.Summary) (err error) {
	decoded := storedSummary{Summary: summary}
	switch summary.Kind {
	case KindLogRecords:
		var list spanlogs.RecordList
		err = decodeSummary(spanlogs.RecordLists, summary, &list)
		s.logRecords[SummaryKeyOf(&summary)] = list.Records
		return err
	case avro.KindSpans:
		decoded.span, err = decodeSpan(summary)
	case avro.KindLogs:
		decoded.logs, err = restoreLogs(summary)
	case KindCalls:
		decoded.call = new(modelcall.Entry)
		err = decodeSummary(modelcall.Entries, summary, decoded.call)
	}
	trace := Key{summary.ProjectID, avro.KindSpans, summary.ID}
	byTrace[trace] = append(byTrace[trace], decoded)
	return err
}

package entity

import (
	"cmp"

	"github.com/cespare/xxhash/v2"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/entity/merge"
	"github.com/tracefold/tracefold/internal/rules/pricing"
)

// RootPrefix and a trace's id make the id of the span that stands for the trace in events_full.
const RootPrefix = "t-"

// Position is the columns of a row that are part of a sort key, in its own table or in events_full, and its trace.
type Position struct {
	Time row.Time `col:"time"`
	// Label is an observation's type or a score's name.
	Label   string `col:"label"`
	TraceID string `col:"trace_id"`
}

// kind is what differs between traces, observations and scores.
type kind[R any] struct {
	codec   *avro.Codec[R]
	newFold func() fold[R]
	stamps  func(*R) *row.Stamps
	place   func(*R) Position
	// at returns a row that has only its sort key.
	at func(Key, Position) *R

	// The rest are nil where they do not apply.
	spanID    func(id string) string
	counts    func(*pricing.Book, *R) bool
	price     func(*pricing.Book, *R) row.Adjustments
	hidden    func(*merged[R]) bool
	noteState func(*merged[R])
	given     func(*R) uint64
	// editFlags gives the state the entity's FlagEdits. adopted follows the adoption of a row that people can edit.
	editFlags func(*merged[R])
	adopted   func(*merged[R], *R)
}

var traces = &kind[row.Trace]{
	codec:   avro.Traces,
	newFold: func() fold[row.Trace] { return new(merge.Trace) },
	stamps:  func(r *row.Trace) *row.Stamps { return &r.Stamps },
	place:   func(r *row.Trace) Position { return Position{Time: r.Timestamp, TraceID: r.ID} },
	at: func(k Key, p Position) *row.Trace {
		return &row.Trace{ProjectID: k.ProjectID, ID: k.ID, Timestamp: p.Time}
	},
	spanID:    func(id string) string { return RootPrefix + id },
	editFlags: editTraceFlags,
	adopted:   adoptedTrace,
	given: func(r *row.Trace) uint64 {
		// The day, in any time zone, counts because propagation finds the trace by it.
		given := *r
		given.Timestamp = r.Timestamp.Floor(quarterHour)
		given.Environment, given.Input, given.Output, given.Stamps = "", nil, nil, row.Stamps{}
		return xxhash.Sum64(avro.Traces.Append(nil, &given))
	},
}

var observations = &kind[row.Observation]{
	codec:   avro.Observations,
	newFold: func() fold[row.Observation] { return new(merge.Observation) },
	stamps:  func(r *row.Observation) *row.Stamps { return &r.Stamps },
	place:   func(r *row.Observation) Position { return Position{r.StartTime, r.Type, r.TraceID} },
	at: func(k Key, p Position) *row.Observation {
		return &row.Observation{ProjectID: k.ProjectID, ID: k.ID, TraceID: p.TraceID, Type: p.Label, StartTime: p.Time}
	},
	spanID: func(id string) string { return id },
	counts: (*pricing.Book).CountsObservation,
	price:  (*pricing.Book).PriceObservation,
	// An update need not name its trace. It follows the events that do, so that a trace is dropped whole.
	hidden: func(m *merged[row.Observation]) bool {
		return m.SampledOut && !m.state.(*merge.Observation).HasTraceID()
	},
}

var scores = &kind[row.Score]{
	codec:   avro.Scores,
	newFold: func() fold[row.Score] { return new(merge.Score) },
	stamps:  func(r *row.Score) *row.Stamps { return &r.Stamps },
	place:   func(r *row.Score) Position { return Position{r.Timestamp, r.Name, *cmp.Or(r.TraceID, new(""))} },
	at: func(k Key, p Position) *row.Score {
		return &row.Score{ProjectID: k.ProjectID, ID: k.ID, Name: p.Label, Timestamp: p.Time}
	},
	adopted:   adoptedScore,
	noteState: func(m *merged[row.Score]) { m.Protected = m.state.(*merge.Score).Protected() },
}

// TraceAsSpan returns the observation that stands for a trace in staging and in events_full.
func TraceAsSpan(t *row.Trace) row.Observation {
	return row.Observation{
		ProjectID: t.ProjectID, ID: RootPrefix + t.ID, TraceID: t.ID, Type: "SPAN", Level: "DEFAULT", StartTime: t.Timestamp,
		Name: t.Name, Environment: t.Environment, Version: t.Version, Metadata: t.Metadata, Input: t.Input, Output: t.Output,
		Stamps: t.Stamps,
	}
}

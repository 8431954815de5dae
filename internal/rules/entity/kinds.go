package entity

import (
	"cmp"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/entity/merge"
)

// RootPrefix and a trace's id make the id of the span that stands for the trace in events_full.
const RootPrefix = "t-"

// kind is how a merged entity handles rows of type R.
type kind[R any] struct {
	codec    *avro.Codec[R]
	newMerge func() merger[R]
	stamps   func(*R) *row.Stamps
	position func(*R) Position
	// emptyRow returns a row that has only its sort key.
	emptyRow  func(Key, Position) *R
	needRow   func(*Needs, Key, Position)
	storedRow func(*Stored, Key) *R
	putRow    func(*Draft, *R)
}

var traces = &kind[row.Trace]{
	codec:    avro.Traces,
	newMerge: func() merger[row.Trace] { return new(merge.Trace) },
	stamps:   func(r *row.Trace) *row.Stamps { return &r.Stamps },
	position: func(r *row.Trace) Position { return Position{Time: r.Timestamp, TraceID: r.ID} },
	emptyRow: func(key Key, at Position) *row.Trace {
		return &row.Trace{ProjectID: key.ProjectID, ID: key.ID, Timestamp: at.Time}
	},
	needRow:   func(n *Needs, key Key, at Position) { n.Traces = append(n.Traces, key.TraceKey(at)) },
	storedRow: func(stored *Stored, key Key) *row.Trace { return stored.traces[key] },
	putRow:    func(draft *Draft, r *row.Trace) { draft.trace = r },
}

var observations = &kind[row.Observation]{
	codec:    avro.Observations,
	newMerge: func() merger[row.Observation] { return new(merge.Observation) },
	stamps:   func(r *row.Observation) *row.Stamps { return &r.Stamps },
	position: func(r *row.Observation) Position { return Position{r.StartTime, r.Type, r.TraceID} },
	emptyRow: func(key Key, at Position) *row.Observation {
		return &row.Observation{
			ProjectID: key.ProjectID,
			ID:        key.ID,
			TraceID:   at.TraceID,
			Type:      at.TypeOrName,
			StartTime: at.Time,
		}
	},
	needRow:   func(n *Needs, key Key, at Position) { n.Observations = append(n.Observations, key.ObservationKey(at)) },
	storedRow: func(stored *Stored, key Key) *row.Observation { return stored.observations[key] },
	putRow:    func(draft *Draft, r *row.Observation) { draft.observation = r },
}

var scores = &kind[row.Score]{
	codec:    avro.Scores,
	newMerge: func() merger[row.Score] { return new(merge.Score) },
	stamps:   func(r *row.Score) *row.Stamps { return &r.Stamps },
	position: func(r *row.Score) Position { return Position{r.Timestamp, r.Name, *cmp.Or(r.TraceID, new(""))} },
	emptyRow: func(key Key, at Position) *row.Score {
		return &row.Score{ProjectID: key.ProjectID, ID: key.ID, Name: at.TypeOrName, Timestamp: at.Time}
	},
	needRow:   func(n *Needs, key Key, at Position) { n.Scores = append(n.Scores, key.ScoreKey(at)) },
	storedRow: func(stored *Stored, key Key) *row.Score { return stored.scores[key] },
	// A score has no price and no field that overflows, so it is encoded at once.
	putRow: func(draft *Draft, r *row.Score) {
		draft.write.Row = avro.Scores.Append(make([]byte, 0, draft.mergedBytes+smallRecordBytes), r)
		draft.mergedBytes = 0
	},
}

// TraceAsSpan returns the observation that stands for a trace in staging and in events_full.
func TraceAsSpan(trace *row.Trace) row.Observation {
	return row.Observation{
		ProjectID:   trace.ProjectID,
		ID:          RootPrefix + trace.ID,
		TraceID:     trace.ID,
		Type:        "SPAN",
		Level:       "DEFAULT",
		StartTime:   trace.Timestamp,
		Name:        trace.Name,
		Environment: trace.Environment,
		Version:     trace.Version,
		Metadata:    trace.Metadata,
		Input:       trace.Input,
		Output:      trace.Output,
		Stamps:      trace.Stamps,
	}
}

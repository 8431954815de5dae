package merge

import (
	"math"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/batch"
	"github.com/tracefold/tracefold/internal/rules/environment"
)

// Score is the fold of one score's events. Once it has an event from a secret key, the events from a public key
// count for nothing, whichever came first.
type Score struct {
	entity
	traceID, observationID, sessionID, datasetRunID      text
	name, dataType, source, stringValue, longStringValue text
	comment, configID, queueID, executionTraceID         text
	value                                                number
	// timestamp is set only by an adopted row. Otherwise the score has the time of its first event.
	timestamp number
	// author is carried from a stored row. No event sets it.
	author *string
}

// Apply folds in the events of one payload, in the order of that payload. It skips those of another kind.
func (s *Score) Apply(events []batch.Event, from Origin) {
	eventRank := rankOf(from.PublicOnly)
	for i := range events {
		e := events[i].Score
		if e == nil || eventRank < s.rank {
			continue
		}
		if eventRank > s.rank {
			*s = Score{author: s.author}
		}
		event := s.apply(&events[i], i, &from, eventRank)
		s.traceID.keepFirst(event, e.TraceID)
		s.observationID.keepLastOrClear(event, e.ObservationID)
		s.sessionID.keepLastOrClear(event, e.SessionID)
		s.datasetRunID.keepLastOrClear(event, e.DatasetRunID)
		s.comment.keepLastOrClear(event, e.Comment)
		s.configID.keepLastOrClear(event, e.ConfigID)
		s.queueID.keepLastOrClear(event, e.QueueID)
		s.executionTraceID.keepLastOrClear(event, e.ExecutionTraceID)
		s.name.keepLast(event, jsonv.NewString(e.Name))
		s.dataType.keepLast(event, jsonv.NewString(e.DataType))
		s.source.keepLast(event, jsonv.NewString(e.Source))
		s.stringValue.keepLastOrClear(event, e.StringValue)
		s.longStringValue.keepLastOrClear(event, e.LongStringValue)
		s.setValue(event, e.Value)
	}
}

func (s *Score) setValue(event *stamp, value float64) {
	s.value.keepLast(event, int64(math.Float64bits(value)))
}

// Protected reports whether a secret key wrote the score, so that a public key cannot change it. An adopted row
// does not say what wrote it, and is protected.
func (s *Score) Protected() bool { return s.rank == full }

// Row returns a new row, without UpdatedAt and EventTS.
func (s *Score) Row(projectID, id string) *row.Score {
	return &row.Score{
		ProjectID:        projectID,
		ID:               id,
		Timestamp:        s.timestamp.timeOr(s.defaultTime()),
		Environment:      s.environment.or(environment.Default),
		TraceID:          s.traceID.nullable(),
		SessionID:        s.sessionID.nullable(),
		DatasetRunID:     s.datasetRunID.nullable(),
		ObservationID:    s.observationID.nullable(),
		Name:             s.name.or(""),
		Value:            math.Float64frombits(uint64(s.value.value)),
		Source:           s.source.or(""),
		Comment:          s.comment.nullable(),
		Metadata:         s.metadata.column(),
		AuthorUserID:     cloneNullable(s.author),
		ConfigID:         s.configID.nullable(),
		DataType:         s.dataType.or(""),
		StringValue:      s.stringValue.nullable(),
		LongStringValue:  s.longStringValue.or(""),
		QueueID:          s.queueID.nullable(),
		ExecutionTraceID: s.executionTraceID.nullable(),
		Attribution:      s.Attribution(),
		Stamps:           row.Stamps{CreatedAt: s.createdAt},
	}
}

func (s *Score) columns(r *row.Score) columns {
	return columns{
		texts: []textColumn{
			{&s.environment, &r.Environment, label},
			{&s.traceID, r.TraceID, label},
			{&s.observationID, r.ObservationID, label},
			{&s.sessionID, r.SessionID, label},
			{&s.datasetRunID, r.DatasetRunID, label},
			{&s.name, &r.Name, label},
			{&s.dataType, &r.DataType, label},
			{&s.source, &r.Source, label},
			{&s.stringValue, r.StringValue, label},
			{&s.longStringValue, &r.LongStringValue, content},
			{&s.comment, r.Comment, content},
			{&s.configID, r.ConfigID, label},
			{&s.queueID, r.QueueID, label},
			{&s.executionTraceID, r.ExecutionTraceID, label},
		},
		numbers:   []*number{&s.timestamp, &s.value},
		immutable: []editable{&s.environment, &s.traceID, &s.timestamp},
		metadata:  r.Metadata,
	}
}

// Summary returns what Restore needs beside r, the row that Row returned after the last Apply.
func (s *Score) Summary(r *row.Score) []byte { return s.summarize(s.columns(r)).bytes() }

// Restore resets the state to a summary and its row. If the row has gone, r is nil, and what only it held is unset.
// After an error the state is empty.
func (s *Score) Restore(summary []byte, r *row.Score) error {
	*s = Score{}
	stored := orZero(r)
	if _, _, err := s.restore(summary, s.columns(stored), r != nil); err != nil {
		*s = Score{}
		return err
	}
	s.author = cloneNullable(stored.AuthorUserID)
	return nil
}

// Adopt resets the state to a row that someone else wrote, as the base below all events.
func (s *Score) Adopt(r *row.Score) {
	*s = Score{author: cloneNullable(r.AuthorUserID)}
	base := s.adopt(s.columns(r), r.CreatedAt)
	if r.TraceID == nil {
		s.traceID = text{setBy: base, null: true}
	}
	s.timestamp.keepFirstTime(base, &r.Timestamp)
	s.setValue(base, r.Value)
	s.setSender(base, r.Attribution)
}

func (s *Score) editable() editableState { return s.editableState(s.columns(new(row.Score))) }

// Digests returns what Edit needs to know of a row that Row has returned.
func (*Score) Digests(r *row.Score) Digests {
	var adopted Score
	adopted.Adopt(r)
	return adopted.editable().digests()
}

// Edit works like Trace.Edit, except that an edit counts for every column. Whoever saves a score confirms all of it,
// including the columns that they leave unchanged.
func (s *Score) Edit(r *row.Score, ours Digests, editedAt row.Time) {
	if editedAt > 0 {
		ours = nil
		if s.rank != full {
			s.Adopt(r)
		}
	}
	var edited Score
	edited.Adopt(r)
	s.editable().edit(edited.editable(), ours, editedAt)
	s.author = edited.author
}

// Size estimates the bytes that the state keeps alive.
func (s *Score) Size() int { return s.size(s.columns(new(row.Score))) }

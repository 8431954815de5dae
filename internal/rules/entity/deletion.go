package entity

import (
	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/batch"
	"github.com/tracefold/tracefold/internal/rules/spanlogs"
)

// TraceKinds are the kinds of summary that are filed under a trace's id. Deleting the trace deletes them all.
var TraceKinds = []string{avro.KindTrace, avro.KindSpans, KindMembers, avro.KindRunItems, KindLogRecords}

// DeletionInfo is what deletion must know of an entity's state.
type DeletionInfo struct {
	// TraceID is the trace that an observation or a score is in, if any.
	TraceID string
	// Created is the row's created_at. Newest is the last arrival, and 0 for an entity that has had no event.
	Created, Newest row.Time
}

// DeletionInfoOf reads one summary. For a span, and for a summary that is damaged, it knows only that there is state.
func DeletionInfoOf(summary *row.Summary) DeletionInfo {
	switch summary.Kind {
	case avro.KindTrace, avro.KindObservation, avro.KindScore:
		var merged MergedSummary
		if MergedSummaries.Decode(summary.Data, &merged) == nil {
			return merged.standing()
		}
	case avro.KindObservationLogs:
		var index spanlogs.Index
		if spanlogs.Indexes.Decode(summary.Data, &index) == nil {
			return standingOfLogs(&index)
		}
	}
	return DeletionInfo{Newest: 1}
}

func standingOfLogs(index *spanlogs.Index) DeletionInfo {
	return DeletionInfo{TraceID: index.TraceID, Created: index.First, Newest: index.Newest}
}

func (s *MergedSummary) standing() DeletionInfo { return DeletionInfo{s.TraceID, s.Created, s.Newest} }

func (m *merged[R]) Standing() DeletionInfo { return m.standing() }

// Standing takes from logs only that there is state. They do not say whose the trace is, so their arrival must not
// make a span that was sent before them look as if it had been seen.
func (t *spans) Standing() DeletionInfo {
	return DeletionInfo{Newest: max(t.newest, min(t.newestLogs, 1))}
}

// Forget keeps the version and the sequence, so that what comes next outranks what is not deleted yet.
func (m *merged[R]) Forget(through row.Time) {
	if m.forgotten = through; m.Created <= through {
		m.MergedSummary, m.state, m.started, m.gone = MergedSummary{Version: m.Version}, nil, false, false
		m.own = nil
	}
}

// Forget keeps nothing, because a trace's id is never used again.
func (t *spans) Forget(row.Time) {
	*t = spans{key: t.key, byID: map[string]*span{}, touched: map[string]*span{}, holding: map[string]*span{}}
}

// Delivery is what deletion must know of one request's events for an entity.
type Delivery struct {
	Arrival row.Time
	// Dated is the latest time that the events give their rows, or else their own. It is 0 without events.
	Dated row.Time
	// TraceID is the first trace that the events of an observation or a score name, if any.
	TraceID string
	// UserIDs are those that the events give a trace.
	UserIDs []string
	// SessionIDs are those that they give a trace or a score.
	SessionIDs []string
	// RunItemID is set for a dataset run item.
	RunItemID string
}

// Delivery describes the input.
func (in Input) Delivery() Delivery {
	s := Delivery{Arrival: in.Pointer.Arrival}
	if in.runItem != nil {
		s.RunItemID = in.runItem.ID
	}
	for i := range in.spans {
		s.UserIDs = appendID(s.UserIDs, in.spans[i].Row.UserID)
		s.SessionIDs = appendID(s.SessionIDs, in.spans[i].Row.SessionID)
		s.Dated = max(s.Dated, in.spans[i].Row.StartTime)
	}
	for i := range in.logs {
		s.TraceID = in.logs[0].TraceID
		s.Dated = max(s.Dated, spanlogs.Date(in.logs[i].Time, s.Arrival))
	}
	for i := range in.events {
		e := &in.events[i]
		s.Dated = max(s.Dated, dateOf(e))
		if e.Score != nil {
			s.SessionIDs = appendID(s.SessionIDs, e.Score.SessionID.Str())
		}
		if e.Trace != nil {
			s.UserIDs = appendID(s.UserIDs, e.Trace.UserID.Str())
			s.SessionIDs = appendID(s.SessionIDs, e.Trace.SessionID.Str())
		} else if s.TraceID == "" {
			s.TraceID = traceNamed(e, in.Pointer.EntityID)
		}
	}
	return s
}

// appendID leaves out an empty id, and one that repeats the last.
func appendID(ids []string, id string) []string {
	if id == "" || (len(ids) > 0 && ids[len(ids)-1] == id) {
		return ids
	}
	return append(ids, id)
}

func traceNamed(e *batch.Event, id string) string {
	switch {
	case e.Score != nil:
		return e.Score.TraceID.Str()
	case e.Observation == nil:
		return ""
	case e.Observation.TraceID == "" && !e.Update:
		// The API has given it a trace with its own id.
		return id
	default:
		return e.Observation.TraceID
	}
}

func dateOf(e *batch.Event) row.Time {
	switch {
	case e.Trace != nil && e.Trace.Timestamp != nil:
		return *e.Trace.Timestamp
	case e.Observation != nil && e.Observation.StartTime != nil:
		return *e.Observation.StartTime
	default:
		return e.Time
	}
}

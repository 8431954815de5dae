package entity

import (
	"cmp"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/batch"
	"github.com/tracefold/tracefold/internal/rules/spanlogs"
)

// TraceKinds are the kinds of summary that are filed under a trace's id. Deleting the trace deletes them all.
// That includes the summaries that are spread over the blocks of those kinds' hashes.
var TraceKinds = []string{avro.KindTrace, avro.KindSpans, KindMembers, avro.KindRunItems, KindLogRecords, KindCalls}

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
			return merged.deletionInfo()
		}
	case avro.KindObservationLogs:
		var index spanlogs.Index
		if spanlogs.Indexes.Decode(summary.Data, &index) == nil {
			return deletionInfoOfLogs(&index)
		}
	}
	return DeletionInfo{Newest: 1}
}

func deletionInfoOfLogs(index *spanlogs.Index) DeletionInfo {
	return DeletionInfo{TraceID: index.TraceID, Created: index.First, Newest: index.Newest}
}

func (s *MergedSummary) deletionInfo() DeletionInfo {
	return DeletionInfo{TraceID: s.TraceID, Created: s.Created, Newest: s.Newest}
}

// Delivery is what deletion must know of one request's events for an entity.
type Delivery struct {
	Arrival row.Time
	// Dated is the latest time that the events give their rows, or else the time of an event. It is 0 without
	// events.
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
	delivery := Delivery{Arrival: in.Pointer.Arrival}
	if in.runItem != nil {
		delivery.RunItemID = in.runItem.ID
	}
	for i := range in.spans {
		delivery.UserIDs = appendID(delivery.UserIDs, in.spans[i].Row.UserID)
		delivery.SessionIDs = appendID(delivery.SessionIDs, in.spans[i].Row.SessionID)
		delivery.Dated = max(delivery.Dated, in.spans[i].Row.StartTime)
	}
	for i := range in.logs {
		delivery.TraceID = in.logs[0].TraceID
		delivery.Dated = max(delivery.Dated, spanlogs.Date(in.logs[i].Time, delivery.Arrival))
	}
	var lastSent row.Time
	for i := range in.events {
		event := &in.events[i]
		delivery.Dated = max(delivery.Dated, dateOf(event))
		lastSent = max(lastSent, event.Time)
		if event.Score != nil {
			delivery.SessionIDs = appendID(delivery.SessionIDs, event.Score.SessionID.Str())
		}
		if event.Trace != nil {
			delivery.UserIDs = appendID(delivery.UserIDs, event.Trace.UserID.Str())
			delivery.SessionIDs = appendID(delivery.SessionIDs, event.Trace.SessionID.Str())
		} else if delivery.TraceID == "" {
			delivery.TraceID = traceNamed(event, in.Pointer.EntityID)
		}
	}
	delivery.Dated = cmp.Or(delivery.Dated, lastSent)
	return delivery
}

// appendID leaves out an empty id, and one that repeats the last.
func appendID(ids []string, id string) []string {
	if id == "" || (len(ids) > 0 && ids[len(ids)-1] == id) {
		return ids
	}
	return append(ids, id)
}

func traceNamed(event *batch.Event, id string) string {
	switch {
	case event.Score != nil:
		return event.Score.TraceID.Str()
	case event.Observation == nil:
		return ""
	case event.Observation.TraceID == "" && !event.Update:
		// The API has given it a trace with its own id.
		return id
	default:
		return event.Observation.TraceID
	}
}

// dateOf returns the time that an event gives its row, or 0.
func dateOf(event *batch.Event) row.Time {
	switch {
	case event.Trace != nil && event.Trace.Timestamp != nil:
		return *event.Trace.Timestamp
	case event.Observation != nil && event.Observation.StartTime != nil:
		return *event.Observation.StartTime
	default:
		return 0
	}
}

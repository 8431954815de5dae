package backfill

import (
	"fmt"
	"math"

	"github.com/tracefold/tracefold/internal/base/row"
)

type action uint8

const (
	// actionCopyRoot copies a trace as its root span.
	actionCopyRoot action = iota
	actionCopyObservation
	// actionLink gives a row of events_full the columns of its run item.
	actionLink
	// actionReinsert inserts a row of events_full again, so that it reaches events_core.
	actionReinsert
	// actionPrune deletes the superseded rows at a start time, and all rows there that are older than Version.
	actionPrune
)

// task is one thing to do for a span.
type task struct {
	// Position sorts the tasks by day, the newest first, and then as the history tables are sorted. So a chunk reads
	// rows that lie together.
	Position  string `col:"position"`
	Action    action `col:"action"`
	ProjectID string `col:"project_id"`
	TraceID   string `col:"trace_id"`
	SpanID    string `col:"span_id"`
	Type      string `col:"type"`
	Time      micros `col:"time"`
	// SourceVersion is the version of the row to copy, and Version is what the copy gets.
	SourceVersion micros `col:"source_version"`
	Version       micros `col:"version"`
	// Replaces says that the span already has a row at the copy's start time.
	Replaces bool `col:"replaces"`
	// TraceTime is nil if the trace has no row.
	TraceTime *micros `col:"trace_time"`
	row.Attribution

	// For actionLink, Block and Offset name the row, and ItemRoot is the span at which the run item is rooted.
	Block    uint64 `col:"block"`
	Offset   uint64 `col:"block_offset"`
	ItemRoot string `col:"item_root"`
	itemKey
}

func newTask(todo action, subject *listedRow, version micros) *task {
	daysAgo := math.MaxInt32 - subject.Time/(24*hour)
	return &task{
		Position: fmt.Sprintf("%08x%d%s\x00%s\x00%s\x00%s\x00%x",
			daysAgo, todo, subject.ProjectID, subject.Type, subject.SpanID, subject.TraceID, subject.Time),
		Action:    todo,
		ProjectID: subject.ProjectID,
		TraceID:   subject.TraceID,
		SpanID:    subject.SpanID,
		Type:      subject.Type,
		Time:      subject.Time,
		Version:   version,
	}
}

func (t task) trace() Trace { return Trace{ProjectID: t.ProjectID, ID: t.TraceID} }

func (t task) isCopy() bool { return t.Action == actionCopyRoot || t.Action == actionCopyObservation }

// spanKey is where in the events tables the task writes or deletes.
func (t task) spanKey() row.SpanKey {
	start := t.Time
	if t.isCopy() {
		start = clampStart(start)
	}
	return row.SpanKey{ProjectID: t.ProjectID, TraceID: t.TraceID, SpanID: t.SpanID, StartTime: row.Time(start)}
}

// clampStart returns the start time that a row of history gets in the events tables.
func clampStart(time micros) micros { return min(max(time, micros(row.MinTime)), micros(row.MaxTime)) }

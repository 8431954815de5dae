package entity

import (
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/modelcall"
	"github.com/tracefold/tracefold/internal/rules/spanlogs"
	"github.com/tracefold/tracefold/internal/rules/spanmap"
)

// spanOfLogs returns the span that log records name. If it has not come, a state without a copy waits for it.
func (t *otlpTrace) spanOfLogs(id string) *span {
	if s := t.spans[id]; s != nil {
		return s
	}
	if t.awaited[id] == nil {
		if t.awaited == nil {
			t.awaited = map[string]*span{}
		}
		s := t.newSpan(id)
		t.awaited[s.id] = s
	}
	return t.awaited[id]
}

func (t *otlpTrace) restoreLogs(spanID string, logs *spanlogs.Set) {
	t.spanOfLogs(spanID).logs = logs
	t.bytes += logs.Size()
	t.newestLogs = max(t.newestLogs, logs.Newest)
}

// applyLogs adds each record to the set of its span. If one set is full, the other spans still get their records.
func (t *otlpTrace) applyLogs(input Input) (refusal error) {
	t.newestLogs = max(t.newestLogs, input.Pointer.Arrival)
	for position := range input.logs {
		record := &input.logs[position]
		s := t.spanOfLogs(record.SpanID)
		if s.logs == nil {
			s.logs = new(spanlogs.Set)
		} else {
			t.bytes -= s.logs.Size()
		}
		if err := s.logs.Add(input.Pointer, position, record); err != nil {
			refusal = err
		}
		t.bytes += s.logs.Size()
		t.dirty[s.id] = s
	}
	return refusal
}

func (s *span) hasNewLogs() bool { return s.logs != nil && s.logs.Pending() }

// usesLogs reports whether the span's next draft works with its log records.
func (s *span) usesLogs() bool { return s.hasNewLogs() || (s.logs != nil && s.fresh != nil) }

// draftWithLogs is draft for a span that uses its log records. They are stored in the same write as the row that they
// fill.
func (t *otlpTrace) draftWithLogs(s *span, found *spanRow, stored *Stored) (draft Draft, changed bool) {
	if t.withLogs == nil {
		t.withLogs = map[string]*span{}
	}
	t.withLogs[s.id] = s
	t.bytes -= s.logs.Size()
	changedBy := t.key.mergeLogs(s.id, s.logs, stored)
	t.bytes += s.logs.Size()

	rowTime := s.StartTime
	if t.awaited[s.id] != nil {
		rowTime = s.logs.Date()
	} else {
		draft, changed = t.draft(s, found, logsToFillIn(s, found, changedBy != nil))
	}
	summaries := t.key.logSummaries(s.id, s.logs, rowTime)
	draft.Table = row.EventsFull
	draft.Sources = append(draft.Sources, changedBy...)
	draft.write.Summaries = append(draft.write.Summaries, summaries...)
	return draft, changed || summaries != nil
}

// logsToFillIn returns what the span's next row takes from its log records, or nil if the row needs nothing of them.
func logsToFillIn(s *span, found *spanRow, logsChanged bool) *spanmap.LogContent {
	if found != nil {
		s.Gaps = s.Gaps.OrThoseOf(found.decoded)
	}
	if !s.Gaps.Open() || (!logsChanged && s.fresh == nil) {
		return nil
	}
	s.lacksLogs = logsChanged
	return new(s.logs.Content())
}

// fillFromLogs has the content put in a span's next row, and notes what that adds to the span.
func (t *otlpTrace) fillFromLogs(s *span, next *spanDraft, content *spanmap.LogContent) {
	if next.isNew {
		event := next.base.decoded
		content.Fill(event, s.Gaps)
		event.EventBytes = uint64(textBytes(event))
	} else {
		next.logs = content
		next.gaps = s.Gaps
	}
	lastRecord := s.logs.Newest.Floor(row.Millisecond)
	next.updated = max(next.updated, lastRecord)
	s.Version = max(s.Version, lastRecord)

	// The row's new size is known only once the draft is priced, so it is estimated from the records.
	t.resize(s, max(s.Size, s.logs.Bytes))
	growth := max(rowOverhead+s.Size-next.base.size, 0)
	next.base.size += growth
	t.heldBytes += growth

	if s.Call == nil {
		return
	}
	call := *s.Call
	if s.Countable && content.HasText() {
		call.Evidence = modelcall.Text
	}
	if s.Gaps.TakeToolCalls() {
		call.HasToolCalls = content.HasToolCalls()
	}
	if call != *s.Call {
		t.setCall(s, &call)
	}
}

// releaseLogs lets go of the log records, and reports whether it has kept any. The records of a span that has not
// come are kept while they are few, because the span usually comes within seconds.
func (t *otlpTrace) releaseLogs() (kept bool) {
	room := maxHeldBytes
	for id, s := range t.withLogs {
		if size := s.logs.LoadedSize(); t.awaited[id] != nil && size <= room {
			room -= size
			continue
		}
		t.bytes -= s.logs.Size()
		s.logs.Release()
		t.bytes += s.logs.Size()
		delete(t.withLogs, id)
	}
	return len(t.withLogs) > 0
}

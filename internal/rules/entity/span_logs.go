package entity

import (
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/modelcall"
	"github.com/tracefold/tracefold/internal/rules/spanlogs"
	"github.com/tracefold/tracefold/internal/rules/spanmap"
)

// spanOfLogs returns the span that log records name. If it has not come, a state without a copy waits for it.
func (t *spans) spanOfLogs(id string) *span {
	if s := t.byID[id]; s != nil {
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

func (t *spans) restoreLogs(summary row.Summary) (err error) {
	s := t.spanOfLogs(summary.SubKey)
	if s.logs, err = restoreLogs(summary); err != nil {
		return err
	}
	t.bytes += s.logs.Size()
	t.newestLogs = max(t.newestLogs, s.logs.Newest)
	return nil
}

// applyLogs adds each record to its span's set. A span that is full keeps no other from its records.
func (t *spans) applyLogs(in Input) (refusal error) {
	t.newestLogs = max(t.newestLogs, in.Pointer.Arrival)
	for position := range in.logs {
		record := &in.logs[position]
		s := t.spanOfLogs(record.SpanID)
		if s.logs == nil {
			s.logs = new(spanlogs.Set)
		} else {
			t.bytes -= s.logs.Size()
		}
		if err := s.logs.Add(in.Pointer, position, record); err != nil {
			refusal = err
		}
		t.bytes += s.logs.Size()
		t.touched[s.id] = s
	}
	return refusal
}

func (s *span) hasNewLogs() bool { return s.logs != nil && s.logs.Pending() }

// usesLogs reports whether the span's next output works with its log records.
func (s *span) usesLogs() bool { return s.hasNewLogs() || (s.logs != nil && s.fresh != nil) }

// mergeLogs brings the span's set up to date, and returns the pointers that have changed it.
func (t *spans) mergeLogs(s *span, stored StoredLogs) sources {
	if t.withRecords == nil {
		t.withRecords = map[string]*span{}
	}
	t.withRecords[s.id] = s
	t.bytes -= s.logs.Size()
	changedBy := t.key.mergeLogs(s.id, s.logs, stored)
	t.bytes += s.logs.Size()
	return changedBy
}

// outputWithLogs is output for a span whose logs count. They are stored in the same write as the row that they fill.
func (t *spans) outputWithLogs(s *span, found *spanRow, stored StoredLogs) []Output {
	changedBy := t.mergeLogs(s, stored)
	if t.awaited[s.id] != nil {
		return logsAlone(changedBy, t.key.logSummaries(s.id, s.logs, s.logs.Date()))
	}
	if found != nil {
		s.Gaps = s.Gaps.OrThoseOf(found.decoded)
	}
	var content *spanmap.LogContent
	if s.Gaps.Open() && (changedBy != nil || s.fresh != nil) {
		content = new(s.logs.Content())
		s.unfilled = changedBy != nil
	}
	out := t.output(s, found, content)
	summaries := t.key.logSummaries(s.id, s.logs, s.StartTime)
	if out == nil {
		return logsAlone(changedBy, summaries)
	}
	out.sources = append(out.sources, changedBy...)
	out.write.Summaries = append(out.write.Summaries, summaries...)
	return []Output{out}
}

// fill has the logs' content put in the row of an output, and notes what that adds to the span.
func (t *spans) fill(s *span, out *spanOutput, content *spanmap.LogContent) {
	if out.first {
		e := out.base.decoded
		content.Fill(e, s.Gaps)
		e.EventBytes = uint64(textBytes(e))
	} else {
		out.logs, out.gaps = content, s.Gaps
	}
	out.updated = max(out.updated, s.logs.Newest.Floor(row.Millisecond))
	s.Version = max(s.Version, s.logs.Newest.Floor(row.Millisecond))
	s.Size = max(s.Size, s.logs.Bytes)
	// The row has grown by an amount that is known only once it is finished.
	t.heldBytes += max(rowOverhead+s.Size-out.base.size, 0)
	out.base.size = max(rowOverhead+s.Size, out.base.size)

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

// releaseLogs lets go of the log records, and reports whether it has kept any. Those of a span that has not come are
// kept while they are few, because it mostly comes within seconds.
func (t *spans) releaseLogs() (kept bool) {
	room := maxHeldBytes
	for id, s := range t.withRecords {
		if size := s.logs.LoadedSize(); t.awaited[id] != nil && size <= room {
			room -= size
			continue
		}
		t.bytes -= s.logs.Size()
		s.logs.Release()
		t.bytes += s.logs.Size()
		delete(t.withRecords, id)
	}
	return len(t.withRecords) > 0
}

package entity

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/spanmap"
)

// spanSummaryBytes is enough for most encoded summaries.
const spanSummaryBytes = 160

func (t *otlpTrace) Fold(stored *Stored) ([]Draft, *Needs) {
	if t.large != nil {
		return t.foldLarge(stored)
	}
	drafts := t.draftDirty(stored)
	if len(t.deferred) > 0 || !t.calls.Settled() {
		return drafts, t.planFold()
	}
	return t.endBatch(drafts), nil
}

// endBatch returns the drafts of a batch's last Fold.
func (t *otlpTrace) endBatch(drafts []Draft) []Draft {
	t.lastPointer = nil
	t.deferred = nil
	return append(drafts, t.draftRunItems()...)
}

// draftDirty returns the writes of the spans that planFold has chosen.
func (t *otlpTrace) draftDirty(stored *Stored) []Draft {
	// A span whose model call changes in this Fold becomes dirty again, for the next one.
	dirty := t.dirty
	t.dirty = map[string]*span{}

	found := make(map[string]*spanRow, len(stored.spans[t.key]))
	for _, event := range stored.spans[t.key] {
		found[event.SpanID] = newSpanRow(event)
		t.recountUsage(dirty[event.SpanID], event)
		t.noteStoredPublic(event)
	}
	drafts := make([]Draft, 0, len(dirty))
	for _, id := range slices.Sorted(maps.Keys(dirty)) {
		var draft Draft
		var changed bool
		if s := dirty[id]; s.usesLogs() {
			draft, changed = t.draftWithLogs(s, found[id], stored)
		} else {
			draft, changed = t.draft(s, found[id], nil)
		}
		if changed {
			drafts = append(drafts, draft)
		}
	}
	t.inFlight = t.inFlight || len(drafts) > 0
	return drafts
}

// draft returns the span's write, unless nothing has changed. found is the span's row in ClickHouse, if that has been
// read and exists. logs is nil unless log records must be put in the row.
func (t *otlpTrace) draft(s *span, found *spanRow, logs *spanmap.LogContent) (draft Draft, changed bool) {
	defer func() { s.spanChanges = spanChanges{} }()
	if t.hasGone(s, found) {
		s.fresh = nil
		t.goneRows++
	}
	unchanged := t.isUnchanged(s)
	lastVersion := s.Version
	versionToBeat := max(lastVersion, t.restoredAt)
	repeats := t.repeatsOf(s)
	next := &spanDraft{
		fields:           t.fieldSources.fill(s.Own),
		updated:          t.newest.Floor(row.Millisecond),
		unpriced:         s.Unpriced || repeats.Usage,
		repeatsToolCalls: repeats.ToolCalls,
	}
	if t.editable {
		next.flags = t.flagsOf(s, found)
	}

	switch rowIsMissing := found == nil && !t.inFlight; {
	case s.fresh != nil && (!unchanged || rowIsMissing):
		// The row is made of the copy that has come.
		t.hold(s, newSpanRow(&s.fresh.Row))
		next.base = s.held
		next.isNew = true
		next.created = s.Arrival.Floor(row.Millisecond)
		s.Version = nextVersion(versionToBeat, s.Arrival)
	case !unchanged && (s.held != nil || found != nil):
		// The row is made of the last one. If only its trace fields change it need not be held, because the stored row
		// is as good a base for the next change.
		next.base = cmp.Or(s.held, found)
		next.reprice = s.forced || repeats != s.Repeats || logs != nil
		// Log records have the row measured again, and its size includes the tool calls that it leaves out.
		next.regainsToolCalls = s.Repeats.ToolCalls && (!repeats.ToolCalls || logs != nil)
		s.Version = nextRevision(versionToBeat)
		if next.reprice {
			t.hold(s, next.base)
			s.Version = nextVersion(versionToBeat, t.newest)
		}
	case unchanged && !s.outranked:
		return Draft{}, false
	default:
		// Only the summary changes: the copy is a later one with the same content, or the row has gone.
	}

	draft = Draft{Table: row.EventsFull, Sources: t.sourcesOf(s)}
	if next.base != nil {
		if logs != nil {
			t.fillFromLogs(s, next, logs)
		}
		next.version = s.Version
		draft.span = next
		t.supersede(s, lastVersion, &draft.write)
	}
	s.InheritedHash = t.inheritedHash(s, next.fields)
	s.Repeats = repeats
	draft.write.Summaries = []row.Summary{t.nextSummary(s)}
	return draft, true
}

func (t *otlpTrace) sourcesOf(s *span) []*avro.Pointer {
	switch {
	case s.fresh != nil:
		return []*avro.Pointer{s.fresh.from}
	case t.lastPointer != nil:
		return []*avro.Pointer{t.lastPointer}
	default:
		return nil
	}
}

// supersede adds what removes the span's earlier rows: a notice for its sort key, and a tombstone and a notice for each
// sort key that it has left.
func (t *otlpTrace) supersede(s *span, lastVersion row.Time, write *avro.Write) {
	// A forced span may have a row although it has no summary.
	if lastVersion == 0 && !s.forced {
		return
	}
	write.Notices = append(write.Notices, avro.SpanNotice(avro.ActionPrune, t.key.SpanKey(s.id, s.StartTime)))
	if lastVersion != 0 {
		s.FormerStarts = formerKeys(s.FormerStarts, s.draftedStart, s.StartTime)
	}
	for _, start := range s.FormerStarts {
		former := t.key.SpanKey(s.id, start)
		notice := avro.SpanNotice(avro.ActionRetire, former)
		notice.Version = s.Version
		write.Notices = append(write.Notices, notice)
		write.Tombstones = append(write.Tombstones, avro.Events.Append(nil, Tombstone(former, s.Version)))
	}
}

func (t *otlpTrace) nextSummary(s *span) row.Summary {
	s.draftedDigest = s.Digest
	s.draftedStart = s.StartTime
	s.sequence++
	return t.summaryOf(s)
}

func (t *otlpTrace) summaryOf(s *span) row.Summary {
	data := SpanSummaries.Append(make([]byte, 0, spanSummaryBytes), &s.SpanSummary)
	return t.key.summary(s.id, s.sequence, s.StartTime, data)
}

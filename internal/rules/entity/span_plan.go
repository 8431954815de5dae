package entity

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tracefold/tracefold/internal/base/row"
)

// planFold decides which spans the next Fold looks at, and returns what must be read back for them.
//
// A row is read to write it again with other trace fields, and to tell whether a span that was sent again still has
// its row. Spans that must wait for a read are deferred, and are let into a Fold only up to the read limit.
func (t *otlpTrace) planFold() *Needs {
	t.markAffectedSpans()
	needs := new(Needs)
	mayRepeatPublic := false
	deferredBefore := len(t.deferred)
	for _, s := range t.dirty {
		mayRepeatPublic = mayRepeatPublic || t.mayRepeatPublic(s)
		if t.lacksRow(s) || (s.usesLogs() && !s.logs.Loaded()) {
			delete(t.dirty, s.id)
			t.deferred = append(t.deferred, s)
		} else {
			t.addNeeds(needs, s)
		}
	}
	slices.SortFunc(t.deferred[deferredBefore:], func(a, b *span) int { return cmp.Compare(a.id, b.id) })
	if mayRepeatPublic && t.firstPublic.Version != 0 {
		t.needRow(needs, t.firstPublic)
	}
	for len(t.deferred) > 0 && needs.Bytes <= t.readLimit {
		s := t.deferred[0]
		t.deferred = t.deferred[1:]
		t.dirty[s.id] = s
		t.addNeeds(needs, s)
	}
	return needs
}

// markAffectedSpans marks as dirty the spans whose rows depend on another span that has changed.
func (t *otlpTrace) markAffectedSpans() {
	if fieldsChanged := t.fieldSources.update(t.spans); fieldsChanged {
		maps.Copy(t.dirty, t.spans)
	}
	for _, id := range t.calls.Settle() {
		t.dirty[id] = t.spans[id]
	}
	if !t.fieldSourceForced {
		return
	}
	t.fieldSourceForced = false
	for _, s := range t.spans {
		t.forceInherited(s)
	}
}

// forceInherited has a span's row written again if it has taken anything from its trace.
func (t *otlpTrace) forceInherited(s *span) {
	if inherits := s.InheritedHash != t.inheritedHash(s, s.Own.columns()); inherits {
		s.InheritedHash = 0
		t.dirty[s.id] = s
	}
}

func (t *otlpTrace) addNeeds(needs *Needs, s *span) {
	// A repeat is written again if its row has gone. That cannot be told while rows are in flight.
	checksRepeat := s.fresh != nil && !t.inFlight && t.isUnchanged(s)
	if checksRepeat || t.lacksRow(s) || t.replacesStoredRow(s) {
		t.needRow(needs, s)
	}
	if s.usesLogs() {
		t.key.needLogs(needs, s.id, s.logs)
	}
}

func (t *otlpTrace) needRow(needs *Needs, s *span) {
	needs.Spans = append(needs.Spans, t.key.SpanKey(s.id, s.draftedStart))
	needs.Bytes += rowOverhead + s.Size + fieldBytes(t.fieldSources.fields.columns())
}

// lacksRow reports whether the span's row must be written again, and is not in memory.
func (t *otlpTrace) lacksRow(s *span) bool {
	if s.fresh != nil || s.held != nil || t.awaited[s.id] != nil {
		return false
	}
	return !t.isUnchanged(s) || (s.hasNewLogs() && s.Gaps.Open())
}

// isUnchanged reports whether the span's row would be the one that was drafted last.
func (t *otlpTrace) isUnchanged(s *span) bool {
	sameCopy := s.Digest == s.draftedDigest && s.StartTime == s.draftedStart
	if !sameCopy || s.forced || s.lacksLogs {
		return false
	}
	sameFields := s.InheritedHash == t.inheritedHash(s, t.fieldSources.fill(s.Own))
	return sameFields && s.Repeats == t.repeatsOf(s)
}

// inheritedHash returns the InheritedHash of a row that has the given fields. Only a root takes a bookmark.
func (t *otlpTrace) inheritedHash(s *span, fields row.TraceFields) uint64 {
	flags := t.flags
	if s.Depth != depthRoot {
		flags.Bookmarked = FlagEdit{}
	}
	return fieldsHash(fields) ^ flags.hash()
}

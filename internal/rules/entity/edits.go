package entity

import (
	"encoding/binary"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/entity/merge"
)

// FlagEdit is the value that a person last gave a flag of a trace, and when. It is zero if nobody has.
type FlagEdit struct {
	Value bool
	At    row.Time
}

// FlagEdits is what people have done to the flags of a trace. Langfuse changes these in the events tables without a
// new version, so a row does not tell when that was.
type FlagEdits struct {
	Public, Bookmarked FlagEdit
}

// hash is 0 without edits. It is stored, so its definition must not change.
func (f FlagEdits) hash() uint64 {
	if f == (FlagEdits{}) {
		return 0
	}
	times := binary.LittleEndian.AppendUint64(make([]byte, 0, 16), uint64(f.Public.At))
	return xxhash.Sum64(binary.LittleEndian.AppendUint64(times, uint64(f.Bookmarked.At)))
}

// Shared is an entity whose rows people can edit and delete in Langfuse.
type Shared interface {
	// Share is called before each batch, with the edits of the trace that has the entity's id. From then on the
	// entity reads a row back before it replaces it, and writes none again that has gone, unless a pointer says
	// Rebuild.
	Share(FlagEdits)
	// Gone returns how many rows the batch has not written for that reason.
	Gone() int
}

// RecheckPointers returns the pointers that have a trace's rows brought up to its FlagEdits.
func RecheckPointers(projectID, traceID string, now row.Time) []avro.Pointer {
	return []avro.Pointer{
		{ProjectID: projectID, Kind: avro.KindTrace, EntityID: traceID, Arrival: now},
		{ProjectID: projectID, Kind: avro.KindSpans, EntityID: traceID, Arrival: now},
	}
}

// IsRecheck reports whether p is one of RecheckPointers. Its arrival is not that of an event.
func IsRecheck(p *avro.Pointer) bool {
	// A repricing has no events either, and nor has the replay of a refused copy, which asks for staging.
	asksNothingElse := p.Object == "" && len(p.Reprice) == 0 && !p.Staged
	return asksNothingElse && (p.Kind == avro.KindTrace || p.Kind == avro.KindSpans)
}

// ownRow is a version of a merged row that we have put out.
type ownRow struct {
	version row.Time
	digests merge.Digests
}

func (m *merged[R]) Share(flags FlagEdits) {
	m.shared, m.skipped = true, 0
	if m.key.Kind == avro.KindTrace {
		m.flags = flags
	}
}

func (m *merged[R]) Gone() int { return m.skipped }

// loadShared is load for a row that others may have edited. An entity that we have never written is only adopted.
func (m *merged[R]) loadShared(base *R) {
	stamps := m.stamps(base)
	if !m.started || m.state.Restore(m.Fold, base) != nil {
		m.adopt(base)
		m.own = []ownRow{{stamps.EventTS, m.state.Digests(base)}}
		if m.adopted != nil {
			m.adopted(m, base)
		}
		return
	}
	m.own = []ownRow{{m.Version, m.Digests}}
	if stamps.EventTS < m.Version {
		// The row that the summary describes was refused, or the table has been restored.
		m.edit(base, 0)
	}
}

// compare takes in a stored row that is not one of ours. It runs for every batch, also while our last rows are on
// their way to ClickHouse.
func (m *merged[R]) compare(stored *R) {
	version := m.stamps(stored).EventTS
	at := slices.IndexFunc(m.own, func(own ownRow) bool { return own.version == version })
	if at < 0 {
		// The row may be ours after all, if a crash came before its summary. Its events then come again, and the
		// columns that they account for keep their places in the order.
		for _, in := range m.pending {
			if in.Pointer.Arrival <= version {
				m.foldEvents(in)
			}
		}
		m.edit(stored, version)
		return
	}
	// An edit can no longer be made on top of an earlier one.
	m.own = m.own[at:]
}

// edit takes the columns in which a row differs from ours, as of the given time.
func (m *merged[R]) edit(stored *R, at row.Time) {
	var ours merge.Digests
	for _, own := range m.own {
		ours = append(ours, own.digests...)
	}
	m.state.Edit(stored, ours, at)
	version := m.stamps(stored).EventTS
	m.own = slices.DeleteFunc(m.own, func(own ownRow) bool { return own.version < version })
	m.own = slices.Insert(m.own, 0, ownRow{version, m.state.Digests(stored)})
	m.Version, m.Hash = max(m.Version, version), 0
}

// takes reports whether the events of a pointer count. Beside Langfuse, a row that has gone has been deleted along
// with all events that it had.
func (m *merged[R]) takes(p *avro.Pointer) bool {
	return !m.shared || p.Rebuild || p.Arrival > m.goneThrough
}

func editTraceFlags(m *merged[row.Trace]) {
	trace := m.state.(*merge.Trace)
	if edit := m.flags.Public; edit.At != 0 {
		trace.Publish(edit.Value, edit.At)
	}
	if edit := m.flags.Bookmarked; edit.At != 0 {
		trace.Bookmark(edit.Value)
	}
}

// adoptedTrace lets a row that Langfuse wrote after an edit say what has become of the flag since.
func adoptedTrace(m *merged[row.Trace], r *row.Trace) {
	if edited := m.flags.Public.At; edited != 0 && r.EventTS > edited {
		m.state.(*merge.Trace).Publish(r.Public, edited)
	}
}

// adoptedScore takes a score that has an author as that person's edit.
func adoptedScore(m *merged[row.Score], r *row.Score) {
	if r.AuthorUserID != nil {
		m.state.Edit(r, nil, r.EventTS)
	}
}

// HadRowBy reports whether the summary of a trace or a span vouches for a row whose first event arrived by a time.
func HadRowBy(summary *row.Summary, at row.Time) bool {
	if summary.Kind == avro.KindSpans {
		var span SpanSummary
		return SpanSummaries.Decode(summary.Data, &span) == nil && span.Version != 0 && span.Arrival <= at
	}
	var merged MergedSummary
	return MergedSummaries.Decode(summary.Data, &merged) == nil && merged.Live && merged.Created <= at
}

package entity

import (
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
)

const (
	// The sort keys hold the day in ClickHouse's time zone, which may be any. Every zone's days begin at a full quarter
	// of an hour, so two times in the same quarter are on the same day.
	quarterHour = 15 * 60 * 1000 * row.Millisecond
	// smallRecordBytes is enough for a notice, for a summary beside its merge, and for a row beside its text.
	smallRecordBytes = 256
)

// draft returns the write that brings the stored row and summary up to the state, unless they are up to it already.
func (m *merged[R]) draft(sources []*avro.Pointer) (draft Draft, changed bool) {
	if m.rowDeleted || (!m.started && m.Newest == 0) {
		return Draft{}, false
	}
	draft = Draft{Table: m.key.Table(), Sources: sources}
	if m.started {
		next := m.merge.Row(m.key.ProjectID, m.key.ID)
		m.MergeSummary = m.merge.Summary(next)
		if m.isSampledOut() {
			m.removeRow(&draft.write)
		} else {
			changed = m.draftRow(&draft, next)
		}
	}
	summary := MergedSummaries.Append(make([]byte, 0, len(m.MergeSummary)+smallRecordBytes), &m.MergedSummary)
	m.MergeSummary = nil
	summaryHash := xxhash.Sum64(summary)
	if !changed && summaryHash == m.summaryHash {
		return Draft{}, false
	}
	m.summaryHash = summaryHash
	m.sequence++
	draft.write.Summaries = append(draft.write.Summaries, m.key.summary("", m.sequence, m.rowTime(), summary))
	return draft, true
}

// isSampledOut is for an observation whose updates name no trace. They follow the events that do name one, so that a
// trace is dropped whole.
func (m *merged[R]) isSampledOut() bool {
	observation, isObservation := m.merge.(interface{ HasTraceID() bool })
	return m.SampledOut && isObservation && !observation.HasTraceID()
}

// rowTime is the time by which the entity expires. Without a row, that is its last arrival.
func (m *merged[R]) rowTime() row.Time {
	if m.Live {
		return m.Time
	}
	return m.Newest
}

// draftRow makes next the live row, unless the live row is just like it.
func (m *merged[R]) draftRow(draft *Draft, next *R) (changed bool) {
	if score, isScore := m.merge.(interface{ Protected() bool }); isScore {
		m.Protected = score.Protected()
	}
	hash, length := m.kind.codec.Digest(next)
	hash ^= m.flags.hash()
	sender := m.merge.Attribution()
	if m.Staged {
		hash ^= attributionHash(sender)
	}
	if m.Live && hash == m.Hash {
		return false
	}
	m.Hash = hash
	m.Bytes = length
	m.raiseVersion()
	if m.editable {
		m.Digests = m.merge.Digests(next)
		m.ownRows = append(m.ownRows, ownRow{m.Version, m.Digests})
	}

	// The position's text is cloned, so that the summary does not keep a request alive.
	at := m.kind.position(next)
	m.moveTo(&draft.write, Position{at.Time, strings.Clone(at.TypeOrName), strings.Clone(at.TraceID)})
	m.Live = true

	stamps := m.kind.stamps(next)
	stamps.UpdatedAt = m.Newest.Floor(row.Millisecond)
	stamps.EventTS = m.Version
	m.Created = stamps.CreatedAt
	draft.mergedBytes = m.Bytes
	m.kind.putRow(draft, next)

	if m.isPropagated() {
		draft.write.Staged = &sender
		notice := m.spanNotice(avro.ActionCopy, m.Position)
		notice.Bytes = m.Bytes
		notice.Attribution = sender
		m.notify(&draft.write, notice)
	}
	if trace, isTrace := any(next).(*row.Trace); isTrace {
		m.refreshObservations(&draft.write, trace)
	}
	return true
}

func (m *merged[R]) raiseVersion() {
	m.Version = nextVersion(max(m.Version, m.versionFloor), m.Newest)
}

// refreshObservations has the observations of a trace copied again, if the fields that they inherit have changed.
func (m *merged[R]) refreshObservations(write *avro.Write, trace *row.Trace) {
	inherited := *trace
	// The day, in any time zone, counts because propagation finds the trace by it.
	inherited.Timestamp = trace.Timestamp.Floor(quarterHour)
	inherited.Environment = ""
	inherited.Input, inherited.Output = nil, nil
	inherited.Stamps = row.Stamps{}
	hash, _ := avro.Traces.Digest(&inherited)
	hash ^= m.flags.hash()
	if hash == m.InheritedHash {
		return
	}
	m.InheritedHash = hash
	m.Revision++
	refresh := avro.Notice{Action: avro.ActionRefresh, ProjectID: m.key.ProjectID, TraceID: m.key.ID}
	write.Notices = append(write.Notices, refresh)
}

// removeRow removes the live row, if there is one.
func (m *merged[R]) removeRow(write *avro.Write) {
	if m.Live {
		m.raiseVersion()
		m.moveTo(write, Position{Time: -1})
		m.Live = false
	}
}

// moveTo puts a tombstone, below the current version, at each sort key that the entity has had and may not have at
// next. If two keys turn out to be the same in ClickHouse's time zone, the live row outranks the tombstone.
func (m *merged[R]) moveTo(write *avro.Write, next Position) {
	if !m.Live {
		m.Position = next
	}
	m.FormerPositions = formerKeys(m.FormerPositions, m.Position, next)
	m.Position = next

	sortKey := func(at Position) Position {
		return Position{Time: at.Time.Floor(quarterHour), TypeOrName: at.TypeOrName}
	}
	done := []Position{sortKey(next)}
	for _, former := range m.FormerPositions {
		if !slices.Contains(done, sortKey(former)) {
			done = append(done, sortKey(former))
			tombstone := m.kind.emptyRow(m.key, former)
			*m.kind.stamps(tombstone) = tombstoneStamps(m.Version)
			write.Tombstones = append(write.Tombstones, m.kind.codec.Append(nil, tombstone))
		}
		// The sort key of events_full has the exact start, and the trace.
		if m.isPropagated() && (former.Time != next.Time || former.TraceID != next.TraceID) {
			m.notify(write, m.spanNotice(avro.ActionRetire, former))
		}
		// A score's key in the feed has the trace too.
		if m.key.Kind == avro.KindScore && former.TraceID != next.TraceID {
			m.notify(write, m.spanNotice(avro.ActionRetire, former))
		}
	}
}

// isPropagated reports whether the entity has a span in events_full.
func (m *merged[R]) isPropagated() bool { return m.Staged && m.key.Kind != avro.KindScore }

// spanNotice returns a notice about the span that the entity has in events_full while its row is at a position.
func (m *merged[R]) spanNotice(action string, at Position) avro.Notice {
	key := row.SpanKey{ProjectID: m.key.ProjectID, TraceID: at.TraceID, SpanID: m.key.ID, StartTime: at.Time}
	if m.key.Kind == avro.KindTrace {
		key.SpanID = RootPrefix + m.key.ID
	}
	notice := avro.SpanNotice(action, key)
	notice.Type = at.TypeOrName
	notice.Version = m.Version
	return notice
}

// notify adds a notice to the write. An observation's notice is also filed among the members of the notice's trace,
// where propagation finds it when that trace changes.
func (m *merged[R]) notify(write *avro.Write, notice avro.Notice) {
	write.Notices = append(write.Notices, notice)
	if m.key.Kind != avro.KindObservation {
		return
	}
	// If one write both retires and copies the observation within a trace, the copy must be the live member.
	sequence := uint64(notice.Version)
	if notice.Action == avro.ActionRetire {
		sequence--
	}
	members := Key{notice.ProjectID, KindMembers, notice.TraceID}
	data := avro.Notices.Append(make([]byte, 0, smallRecordBytes), &notice)
	write.Summaries = append(write.Summaries, members.summary(notice.SpanID, sequence, notice.StartTime, data))
}

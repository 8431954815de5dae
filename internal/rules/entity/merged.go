package entity

import (
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/batch"
	"github.com/tracefold/tracefold/internal/rules/entity/merge"
)

const (
	mergedOverhead = 400
	maxMergedBytes = 192 << 20
	// The sort keys hold the day in ClickHouse's time zone, which may be any. Every zone's days begin at a full
	// quarter of an hour, so two times in the same quarter are on the same day.
	quarterHour = 15 * 60 * 1000 * row.Millisecond
)

// MergedSummary is what must be remembered of a trace, observation or score of the batch API.
type MergedSummary struct {
	// Fold is the merge's own summary. It is empty until an event has been kept.
	Fold []byte `col:"fold"`
	// Live says that the entity has a row at Position. Left are positions that it had before.
	Live bool `col:"live"`
	Position
	Left []Position `col:"left"`
	// Version is the last event_ts, and Hash that of the row before pricing.
	Version row.Time `col:"version"`
	Hash    uint64   `col:"hash"`
	// Bytes is the size of the row before any field overflowed.
	Bytes  int      `col:"bytes"`
	Newest row.Time `col:"newest"`
	// Created is the row's created_at.
	Created row.Time `col:"created"`
	Staged  bool     `col:"staged"`
	// SampledOut says that an event of the observation named a trace that was sampled out.
	SampledOut bool `col:"sampled_out"`
	// Protected says that a secret key wrote the score.
	Protected bool `col:"protected"`
	// Revision counts the changes to the fields that a trace gives its observations, whose hash is Given.
	Revision int    `col:"revision"`
	Given    uint64 `col:"given"`
	// Digests are those of the row before pricing. They are kept only beside Langfuse, to tell what an edit changes.
	Digests merge.Digests `col:"digests"`
}

var (
	//go:embed merged_summary.avsc
	mergedSummarySchema string
	//go:embed merged_summary_v1.avsc
	mergedSummarySchemaV1 string
)

// MergedSummaries is the codec of the summaries of traces, observations and scores.
var MergedSummaries = avro.MustCodec[MergedSummary](mergedSummarySchema, mergedSummarySchemaV1)

// fold is the state of a merge. See package merge.
type fold[R any] interface {
	Apply([]batch.Event, merge.Origin)
	Row(projectID, id string) *R
	Attribution() row.Attribution
	Summary(*R) []byte
	Restore([]byte, *R) error
	Adopt(*R)
	Digests(*R) merge.Digests
	Edit(*R, merge.Digests, row.Time)
	Size() int
}

// merged is an entity whose row is the merge of its events.
type merged[R any] struct {
	*kind[R]
	key Key
	MergedSummary
	sequence uint64
	// saved is a hash of the summary as it was last put out.
	saved uint64
	// state is nil until the row has been read back. Inputs wait in pending.
	state   fold[R]
	pending []Input
	// started says that the merge is not empty, and gone that its row was deleted and no event has come since.
	started, gone bool
	// forgotten is the moment through which the entity was deleted. A row from before is no base.
	forgotten row.Time

	// shared, flags and skipped are for Shared.
	shared  bool
	flags   FlagEdits
	skipped int
	// goneThrough is the last arrival of the events that were in a row which has gone, or 0.
	goneThrough row.Time
	// own are the stored row and those that are on their way, oldest first. It is kept only if shared.
	own []ownRow
}

func restoreMerged[R any](k *kind[R], key Key, summaries []row.Summary) (*merged[R], error) {
	m := &merged[R]{kind: k, key: key}
	for _, summary := range summaries {
		m.sequence, m.saved = summary.Sequence, xxhash.Sum64(summary.Data)
		if err := decodeSummary(MergedSummaries, summary, &m.MergedSummary); err != nil {
			return nil, err
		}
	}
	if m.started = len(m.Fold) > 0; m.started {
		if err := k.newFold().Restore(m.Fold, nil); errors.Is(err, avro.ErrUnknownSchema) {
			return nil, err
		}
	}
	return m, nil
}

// ErrTooLarge refuses the events of an entity that merging has grown past all use, which nothing else bounds.
var ErrTooLarge = fmt.Errorf("the entity's row is already larger than the limit of %d bytes", maxMergedBytes)

func (m *merged[R]) Apply(in Input) error {
	if m.Bytes > maxMergedBytes && len(in.events) > 0 {
		return ErrTooLarge
	}
	m.pending = append(m.pending, in)
	return nil
}

func (m *merged[R]) HasSeen(arrival row.Time) bool { return arrival <= m.Newest }

func (m *merged[R]) Wanted(int) Wants {
	if (m.state != nil && !m.shared) || !m.Live {
		return Wants{}
	}
	wants := Wants{Bytes: m.Bytes}
	// If the write that moved the row was refused, the row is still where it was.
	for _, p := range append(slices.Clone(m.Left), m.Position) {
		wants.Rows = append(wants.Rows, Place{m.key.ProjectID, m.key.ID, p.Label, p.Time})
	}
	return wants
}

func (m *merged[R]) Done() bool { return true }

// base returns the stored row, or nil if there is none or it is from before a deletion.
func (m *merged[R]) base(stored []any) *R {
	if len(stored) == 0 || (m.forgotten != 0 && m.stamps(stored[0].(*R)).CreatedAt <= m.forgotten) {
		return nil
	}
	return stored[0].(*R)
}

// load rebuilds the merge from the summary and the row, which others may have edited or deleted.
func (m *merged[R]) load(base *R) {
	m.state = m.newFold()
	switch {
	case base == nil:
		m.Hash, m.gone = 0, m.Live
		if m.gone {
			m.goneThrough = m.Newest
		}
		if m.started && m.state.Restore(m.Fold, nil) != nil {
			m.state, m.started = m.newFold(), false
		}
	case m.shared:
		m.loadShared(base)
	case m.stamps(base).EventTS != m.Version || m.state.Restore(m.Fold, base) != nil:
		m.adopt(base)
	}
}

// adopt takes a row as it stands, as the base below all events.
func (m *merged[R]) adopt(base *R) {
	m.state.Adopt(base)
	m.Version, m.Hash, m.started = max(m.Version, m.stamps(base).EventTS), 0, true
}

func (m *merged[R]) Outputs(rows []any, _ StoredLogs) []Output {
	if out := m.output(m.foldPending(rows)); out != nil {
		return []Output{out}
	}
	return nil
}

// foldPending merges the inputs that wait, and returns their pointers.
func (m *merged[R]) foldPending(stored []any) (from sources) {
	base := m.base(stored)
	if m.state == nil {
		m.load(base)
	}
	if m.shared && base != nil {
		m.compare(base)
	}
	if m.shared && m.editFlags != nil {
		m.editFlags(m)
	}
	for _, in := range m.pending {
		p := in.Pointer
		from = append(from, p)
		if !m.takes(p) {
			m.skipped = 1
			continue
		}
		if IsRecheck(p) {
			continue
		}
		m.Newest, m.Staged, m.SampledOut = max(m.Newest, p.Arrival), m.Staged || p.Staged, m.SampledOut || p.SampledOut
		m.foldEvents(in)
		if p.Force {
			m.Hash, m.Given = 0, 0
		}
	}
	m.pending = nil
	return from
}

func (m *merged[R]) foldEvents(in Input) {
	if p := in.Pointer; len(in.events) > 0 {
		m.state.Apply(in.events, merge.Origin{Arrival: p.Arrival, Attribution: p.Attribution, PublicOnly: p.PublicOnly})
		m.started, m.gone = true, false
	}
}

// output returns the write that brings the stored row and summary up to the state, or nil if they are.
func (m *merged[R]) output(from sources) *mergedOutput[R] {
	if m.gone || (!m.started && m.Newest == 0) {
		return nil
	}
	out := &mergedOutput[R]{kind: m.kind, sources: from}
	if m.started {
		r := m.state.Row(m.key.ProjectID, m.key.ID)
		m.Fold = m.state.Summary(r)
		if m.hidden != nil && m.hidden(m) {
			m.hide(out)
		} else {
			m.put(out, r)
		}
	}
	data := MergedSummaries.Append(make([]byte, 0, len(m.Fold)+128), &m.MergedSummary)
	m.Fold = nil
	if saved := xxhash.Sum64(data); saved != m.saved || out.row != nil {
		m.saved = saved
		m.sequence++
		out.write.Summaries = append(out.write.Summaries, m.key.summary("", m.sequence, m.rowTime(), data))
		return out
	}
	return nil
}

// rowTime is the time by which the entity expires. Without a row that is its last arrival.
func (m *merged[R]) rowTime() row.Time {
	if m.Live {
		return m.Time
	}
	return m.Newest
}

// put makes r the live row, unless it is that already.
func (m *merged[R]) put(out *mergedOutput[R], r *R) {
	if m.noteState != nil {
		m.noteState(m)
	}
	encoded := m.codec.Append(make([]byte, 0, m.state.Size()+256), r)
	hash := xxhash.Sum64(encoded) ^ m.flags.hash()
	sender := m.state.Attribution()
	if m.Staged {
		hash ^= attributionHash(sender)
	}
	if m.Live && hash == m.Hash {
		return
	}
	at := m.place(r)
	m.Version, m.Hash, m.Bytes = nextVersion(m.Version, m.Newest), hash, len(encoded)
	if m.shared {
		m.Digests = m.state.Digests(r)
		m.own = append(m.own, ownRow{m.Version, m.Digests})
	}
	m.moveTo(out, Position{at.Time, strings.Clone(at.Label), strings.Clone(at.TraceID)}, true)
	m.stamps(r).UpdatedAt, m.stamps(r).EventTS = m.Newest.Floor(row.Millisecond), m.Version
	m.Created, out.row, out.size = m.stamps(r).CreatedAt, r, len(encoded)
	if m.Staged && m.spanID != nil {
		out.write.Staged = &sender
		m.notify(out, m.Position, avro.Notice{Action: avro.ActionCopy, Version: m.Version, Bytes: m.Bytes, Attribution: sender})
	}
	if m.given == nil {
		return
	}
	if given := m.given(r) ^ m.flags.hash(); given != m.Given {
		m.Given, m.Revision = given, m.Revision+1
		out.write.Notices = append(out.write.Notices, avro.Notice{Action: avro.ActionRefresh, ProjectID: m.key.ProjectID, TraceID: m.key.ID})
	}
}

// hide removes the live row, if there is one.
func (m *merged[R]) hide(out *mergedOutput[R]) {
	if m.Live {
		m.Version = nextVersion(m.Version, m.Newest)
		m.moveTo(out, Position{Time: -1}, false)
	}
}

// moveTo clears, below the current version, each sort key that the entity has had and may not have at next.
// Where the key turns out to be the same, the live row outranks the tombstone.
func (m *merged[R]) moveTo(out *mergedOutput[R], next Position, live bool) {
	if !m.Live {
		m.Position = next
	}
	m.Left, m.Position, m.Live = move(m.Left, m.Position, next), next, live
	sortKey := func(p Position) Position { return Position{Time: p.Time.Floor(quarterHour), Label: p.Label} }
	cleared := []Position{sortKey(next)}
	for _, left := range m.Left {
		if !slices.Contains(cleared, sortKey(left)) {
			cleared = append(cleared, sortKey(left))
			tombstone := m.at(m.key, left)
			*m.stamps(tombstone) = tombstoneStamps(m.Version)
			out.write.Tombstones = append(out.write.Tombstones, m.codec.Append(nil, tombstone))
		}
		if m.Staged && m.spanID != nil && (left.Time != next.Time || left.TraceID != next.TraceID) {
			m.notify(out, left, avro.Notice{Action: avro.ActionRetire, Version: m.Version})
		}
	}
}

// notify adds a notice about the entity's span at a position. An observation's is also filed under that trace.
func (m *merged[R]) notify(out *mergedOutput[R], at Position, n avro.Notice) {
	n.ProjectID, n.TraceID, n.SpanID, n.StartTime, n.Type = m.key.ProjectID, at.TraceID, m.spanID(m.key.ID), at.Time, at.Label
	out.write.Notices = append(out.write.Notices, n)
	if m.key.Kind != avro.KindObservation {
		return
	}
	sequence := uint64(n.Version)
	if n.Action == avro.ActionRetire {
		sequence--
	}
	members := Key{n.ProjectID, KindMembers, n.TraceID}
	out.write.Summaries = append(out.write.Summaries, members.summary(n.SpanID, sequence, n.StartTime, avro.Notices.Append(make([]byte, 0, 256), &n)))
}

// Settle lets go of an entity that people can edit. Its next batch finds out whether the row has gone.
func (m *merged[R]) Settle() bool { return !m.shared }

func (m *merged[R]) Size() int {
	if m.state == nil {
		return mergedOverhead + len(m.Fold)
	}
	return mergedOverhead + m.state.Size()
}

type mergedOutput[R any] struct {
	*kind[R]
	sources
	// row is nil when the row stays as it is.
	row   *R
	size  int
	write avro.Write
}

func (o *mergedOutput[R]) Sent([]byte) {}

func (o *mergedOutput[R]) Slow(f *Finisher) bool {
	return o.row != nil && (o.size > f.FieldLimit || (o.counts != nil && o.counts(f.Prices, o.row)))
}

func (o *mergedOutput[R]) Finish(f *Finisher) (avro.Write, row.Adjustments) {
	var adjusted row.Adjustments
	if o.row == nil {
		return o.write, adjusted
	}
	if o.price != nil {
		adjusted = o.price(f.Prices, o.row)
	}
	if prompt, _ := o.Names(); f.PromptIDs != nil && prompt.Name != "" {
		observation := any(o.row).(*row.Observation)
		if observation.PromptID = nil; f.PromptIDs[prompt] != "" {
			observation.PromptID = new(f.PromptIDs[prompt])
		}
	}
	if o.size > f.FieldLimit {
		switch r := any(o.row).(type) {
		case *row.Trace:
			f.overflow(r, r.ID, "")
		case *row.Observation:
			f.overflow(r, r.TraceID, r.ID)
		}
	}
	o.write.Row = encodeRow(f, o.codec, o.row, o.size+256)
	return o.write, adjusted
}

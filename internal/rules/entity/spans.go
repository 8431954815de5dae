package entity

import (
	"cmp"
	_ "embed"
	"maps"
	"slices"
	"strings"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/modelcall"
	"github.com/tracefold/tracefold/internal/rules/spanlogs"
	"github.com/tracefold/tracefold/internal/rules/spanmap"
)

const (
	// spanOverhead and rowOverhead are roughly the memory of a span's state and of a row, without their text.
	spanOverhead = 400
	rowOverhead  = 1500
	// maxHeldBytes is how much of its rows a trace keeps while it waits for its root.
	maxHeldBytes = 4 << 20
	fewSpans     = 32
)

// SpanSummary is what must be remembered of a span.
type SpanSummary struct {
	// Arrival, Position and Digest rank the copy that stands: the latest one wins.
	Arrival  row.Time `col:"arrival"`
	Position int      `col:"position"`
	Digest   uint64   `col:"digest"`
	// Depth is 0 for a span without a parent, 1 for the root of an application, and 2 for any other.
	Depth     uint8      `col:"depth"`
	StartTime row.Time   `col:"start_time"`
	Own       SpanFields `col:"own"`
	// Left are start times that the span had before.
	Left []row.Time `col:"left"`
	// Size is the text in the row.
	Size int `col:"size"`
	// Unpriced marks a span that only wraps a model call.
	Unpriced bool `col:"unpriced"`
	// Call is the model call that the span reports, if any.
	Call *modelcall.Call `col:"call"`
	// Repeats is what the row leaves out because another span is counted for it. Where that no longer holds, the
	// row is written again.
	Repeats modelcall.Repeats `col:"repeats"`
	// Gaps are what the span leaves for its log events.
	// Countable says that their text would have its tokens counted.
	Gaps      spanmap.Gaps `col:"gaps"`
	Countable bool         `col:"countable"`
	// Public is what the copy says of its trace. PublicSince is the arrival of the first copy that said "public",
	// neverPublic if none has, and 0 in a summary of a release that did not note it.
	Public      bool     `col:"public"`
	PublicSince row.Time `col:"public_since"`
	// Written is a hash of the trace fields and the flag edits in the row. Where it no longer fits, the row is
	// written again.
	Written uint64 `col:"written"`
	// Version is the row's event_ts.
	Version row.Time `col:"version"`
}

var (
	//go:embed span_summary.avsc
	spanSummarySchema string
	//go:embed span_summary_v1.avsc
	spanSummarySchemaV1 string
)

// SpanSummaries is the codec of the summaries of kind "spans".
var SpanSummaries = avro.MustCodec[SpanSummary](spanSummarySchema, spanSummarySchemaV1)

type span struct {
	id string
	SpanSummary
	sequence uint64
	// stored is the summary as of the last output.
	stored struct {
		digest    uint64
		startTime row.Time
	}
	// held is the row, while it is on its way to ClickHouse or likely to be needed. Outputs own its content.
	held *spanRow
	// fresh is a copy that has not been put out yet. It may be just like the stored one.
	fresh *spanCopy
	// moved says that the summary has changed.
	moved bool
	// forced asks for the row to be priced and written even if nothing has changed.
	forced bool
	// rebuilds asks for it even if it has gone, and setsPublic says that the fresh copy changes that flag.
	rebuilds, setsPublic bool
	// logs is nil unless log records have named the span. unfilled says that the row lacks some of them.
	logs     *spanlogs.Set
	unfilled bool
}

// spans is the OTLP spans of one trace. A span that is sent again replaces the earlier copy whole,
// and takes the trace fields that it lacks from the others.
type spans struct {
	key  Key
	byID map[string]*span
	// awaited are the spans that only log records have named, and withRecords all whose records are in memory.
	awaited, withRecords map[string]*span
	// touched are the spans that may need an output, and holding those with a row.
	touched, holding map[string]*span
	// deferred need something read back for their output, and wait for a call of Wanted that has room for it.
	deferred []*span
	givers   givers
	calls    modelcall.Trace
	// newest is the last arrival of spans, and newestLogs that of log records.
	newest, newestLogs row.Time
	// last is the latest pointer of this batch, which stands for the cause of any change of trace fields.
	last    *avro.Pointer
	hasRoot bool
	// giverForced says that the rows which took fields from a forced span may have been refused along with it.
	giverForced bool
	// unsettled says that rows are on their way to ClickHouse, where they cannot be looked for yet.
	unsettled        bool
	bytes, heldBytes int
	// firstPublic is the span that first said that the trace is public, if any has or may have.
	firstPublic *span

	// shared, flags and skipped are for Shared. madePrivate says that firstPublic's row has been found private.
	shared, madePrivate bool
	flags               FlagEdits
	skipped             int
}

func restoreSpans(key Key, summaries, logIndexes []row.Summary) (Entity, error) {
	t := &spans{key: key, byID: map[string]*span{}, touched: map[string]*span{}, holding: map[string]*span{}}
	for _, summary := range summaries {
		s := t.span(summary.SubKey)
		if err := decodeSummary(SpanSummaries, summary, &s.SpanSummary); err != nil {
			return nil, err
		}
		s.sequence, s.stored.digest, s.stored.startTime = summary.Sequence, s.Digest, s.StartTime
		t.bytes += len(summary.Data)
		if call := s.Call; call != nil {
			s.Call = nil
			t.setCall(s, call)
		}
		t.newest, t.hasRoot = max(t.newest, s.Arrival), t.hasRoot || s.Depth == 0
		t.considerPublic(s)
		// Every span is checked, because a crash may have come between a root's write and its children's.
		t.touched[s.id] = s
	}
	for _, index := range logIndexes {
		if err := t.restoreLogs(index); err != nil {
			return nil, err
		}
	}
	t.givers = findGivers(t.byID)
	return t, nil
}

func (t *spans) span(id string) *span {
	s := t.byID[id]
	if s == nil {
		if s = t.awaited[id]; s == nil {
			s = t.newSpan(id)
		}
		t.byID[s.id] = s
		delete(t.awaited, id)
	}
	return s
}

func (t *spans) newSpan(id string) *span {
	t.bytes += spanOverhead + len(id)
	return &span{id: strings.Clone(id)}
}

func (t *spans) HasSeen(arrival row.Time) bool { return arrival <= max(t.newest, t.newestLogs) }

func (t *spans) Apply(in Input) error {
	t.last = in.Pointer
	if in.Pointer.HasLogs() {
		return t.applyLogs(in)
	}
	if IsRecheck(in.Pointer) {
		return nil
	}
	arrival := in.Pointer.Arrival
	t.newest = max(t.newest, arrival)
	for _, id := range in.Pointer.Reprice {
		if s := t.byID[id]; s != nil {
			s.forced, t.touched[s.id] = true, s
		}
	}
	for position := range in.spans {
		sent := &in.spans[position]
		s := t.span(sent.Row.SpanID)
		rank := cmp.Or(cmp.Compare(arrival, s.Arrival), cmp.Compare(position, s.Position), cmp.Compare(sent.digest, s.Digest))
		if rank < 0 {
			continue
		}
		// A span without times starts when it arrives, so an identical copy may still move it.
		// A replay may find other rules than the first copy did.
		changed := sent.digest != s.Digest || sent.Row.StartTime != s.StartTime || in.Pointer.Force
		t.notePublic(s, sent.Row.Public, arrival)
		s.rebuilds = s.rebuilds || in.Pointer.Rebuild
		s.Arrival, s.Position, s.Digest, s.fresh, s.moved = arrival, position, sent.digest, sent, s.moved || rank > 0
		s.forced, t.touched[s.id] = s.forced || in.Pointer.Force, s
		t.giverForced = t.giverForced || (in.Pointer.Force && slices.Contains(t.givers.spans[:], s))
		s.Gaps, s.Countable = sent.Gaps, !sent.Unpriced && modelcall.Countable(&sent.Row.Usage, sent.Row.Level)
		if !changed {
			continue
		}
		t.bytes += fieldBytes(sent.Row.TraceFields) - fieldBytes(s.Own.columns())
		s.Depth, s.StartTime, s.Unpriced, s.Own = depth(&sent.Row), sent.Row.StartTime, sent.Unpriced, fieldsOf(&sent.Mapped)
		t.setCall(s, modelcall.Of(&sent.Row, s.Unpriced))
		s.Size, t.hasRoot = int(sent.Row.EventBytes), t.hasRoot || s.Depth == 0
		t.givers.consider(s)
	}
	return nil
}

func depth(e *row.Event) uint8 {
	switch {
	case e.ParentSpanID == "":
		return 0
	case e.IsAppRoot:
		return 1
	default:
		return 2
	}
}

// writtenHash is the Written of a span that has the given fields. Only a root takes a bookmark.
func (t *spans) writtenHash(s *span, fields row.TraceFields) uint64 {
	flags := t.flags
	if s.Depth != 0 {
		flags.Bookmarked = FlagEdit{}
	}
	return fieldsHash(fields) ^ flags.hash()
}

// isRepeat reports whether the span's row would be the one that was written last.
func (t *spans) isRepeat(s *span) bool {
	sameCopy := s.Digest == s.stored.digest && s.StartTime == s.stored.startTime
	sameTrace := s.Written == t.writtenHash(s, t.givers.fill(s.Own)) && s.Repeats == t.calls.Repeats(s.id)
	return !s.forced && !s.unfilled && sameCopy && sameTrace
}

// Wanted asks for the rows that need other trace fields, and for those sent again, which may have been deleted.
// For a span with logs it asks for what is needed to fill it.
func (t *spans) Wanted(budget int) (wants Wants) {
	if t.givers.settle(t.byID) {
		maps.Copy(t.touched, t.byID)
	}
	for _, id := range t.calls.Settle() {
		t.touched[id] = t.byID[id]
	}
	if t.giverForced {
		for _, s := range t.byID {
			if own := t.writtenHash(s, s.Own.columns()); s.Written != own {
				s.Written, t.touched[s.id] = 0, s
			}
		}
		t.giverForced = false
	}
	repeatsPublic := false
	for _, s := range t.touched {
		repeatsPublic = repeatsPublic || t.mayRepeatPublic(s)
		if t.lacksRow(s) || (s.usesLogs() && !s.logs.Loaded()) {
			delete(t.touched, s.id)
			t.deferred = append(t.deferred, s)
		} else {
			t.want(&wants, s)
		}
	}
	if repeatsPublic && t.firstPublic.Version != 0 {
		t.wantRow(&wants, t.firstPublic)
	}
	for ; len(t.deferred) > 0 && wants.Bytes < budget; t.deferred = t.deferred[1:] {
		t.want(&wants, t.deferred[0])
		t.touched[t.deferred[0].id] = t.deferred[0]
	}
	return wants
}

// lacksRow reports whether the span's row must be written again, and is not at hand.
func (t *spans) lacksRow(s *span) bool {
	if s.fresh != nil || s.held != nil || t.awaited[s.id] != nil {
		return false
	}
	return !t.isRepeat(s) || (s.hasNewLogs() && s.Gaps.Open())
}

func (t *spans) want(wants *Wants, s *span) {
	if t.lacksRow(s) || t.replacesStoredRow(s) || (s.fresh != nil && !t.unsettled && t.isRepeat(s)) {
		t.wantRow(wants, s)
	}
	if s.usesLogs() {
		wants.wantLogs(t.key.logPlace(s.id, s.logs), s.logs)
	}
}

func (t *spans) wantRow(wants *Wants, s *span) {
	wants.Rows = append(wants.Rows, Place{t.key.ProjectID, t.key.ID, s.id, s.stored.startTime})
	wants.Bytes += rowOverhead + s.Size + fieldBytes(t.givers.fields.columns())
}

func (t *spans) Done() bool { return len(t.deferred) == 0 && t.calls.Settled() }

func (t *spans) Outputs(rows []any, logs StoredLogs) []Output {
	// A span whose call changes in this wave is touched again for the next.
	touched := t.touched
	t.touched = map[string]*span{}
	found := make(map[string]*spanRow, len(rows))
	for _, stored := range rows {
		e := stored.(*row.Event)
		found[e.SpanID] = newSpanRow(e)
		t.reread(touched[e.SpanID], e)
		t.noteStoredPublic(e)
	}
	outputs := make([]Output, 0, len(touched))
	for _, id := range slices.Sorted(maps.Keys(touched)) {
		if s := touched[id]; s.usesLogs() {
			outputs = append(outputs, t.outputWithLogs(s, found[id], logs)...)
		} else if out := t.output(s, found[id], nil); out != nil {
			outputs = append(outputs, out)
		}
	}
	t.unsettled = t.unsettled || len(outputs) > 0
	if t.Done() {
		t.last, t.deferred = nil, nil
	}
	return outputs
}

func (t *spans) hold(s *span, r *spanRow) {
	if s.held != nil {
		t.heldBytes -= s.held.size
	}
	s.held, t.holding[s.id], t.heldBytes = r, s, t.heldBytes+r.size
}

// output returns the span's write, or nil if nothing has changed. content is nil unless logs must be put in its row.
func (t *spans) output(s *span, found *spanRow, content *spanmap.LogContent) *spanOutput {
	repeats := t.calls.Repeats(s.id)
	out := &spanOutput{fields: t.givers.fill(s.Own), updated: t.newest.Floor(row.Millisecond)}
	out.unpriced, out.repeatsToolCalls = s.Unpriced || repeats.Usage, repeats.ToolCalls
	if t.hasGone(s, found) {
		s.fresh = nil
		t.skipped++
	}
	if t.shared {
		out.flags = t.flagsOf(s, found)
	}
	last, fresh, forced, repeat := s.Version, s.fresh, s.forced, t.isRepeat(s)
	s.fresh, s.forced, s.unfilled = nil, false, false
	s.rebuilds, s.setsPublic = false, false
	if fresh != nil {
		out.sources = sources{fresh.from}
	} else if t.last != nil {
		out.sources = sources{t.last}
	}
	switch {
	case fresh != nil && (!repeat || (found == nil && !t.unsettled)):
		t.hold(s, newSpanRow(&fresh.Row))
		out.base, out.first, out.created = s.held, true, s.Arrival.Floor(row.Millisecond)
		s.Version = nextVersion(last, s.Arrival)
	case !repeat && (s.held != nil || found != nil):
		// A row that only gets other trace fields need not be held: the stored one is as good a base for the next change.
		out.base, s.Version = cmp.Or(s.held, found), min(last+1, last.Floor(row.Millisecond)+MaxRevision)
		out.reprice = forced || repeats != s.Repeats || content != nil
		out.regainsToolCalls = s.Repeats.ToolCalls && !repeats.ToolCalls
		if out.reprice {
			t.hold(s, out.base)
			s.Version = nextVersion(last, t.newest)
		}
	case repeat && !s.moved:
		return nil
	}
	if content != nil && out.base != nil {
		t.fill(s, out, content)
	}
	// A forced span may have a row and no summary.
	if out.base != nil && (last != 0 || forced) {
		notice := avro.Notice{Action: avro.ActionPrune, ProjectID: t.key.ProjectID, TraceID: t.key.ID, SpanID: s.id, StartTime: s.StartTime}
		out.write.Notices = append(out.write.Notices, notice)
		if last != 0 {
			s.Left = move(s.Left, s.stored.startTime, s.StartTime)
		}
		for _, start := range s.Left {
			notice.Action, notice.StartTime, notice.Version = avro.ActionRetire, start, s.Version
			out.write.Notices = append(out.write.Notices, notice)
			out.write.Tombstones = append(out.write.Tombstones, avro.Events.Append(nil, Tombstone(&notice)))
		}
	}
	s.Written, s.stored.digest, s.stored.startTime, s.moved = t.writtenHash(s, out.fields), s.Digest, s.StartTime, false
	s.Repeats = repeats
	s.sequence++
	out.version = s.Version
	out.write.Summaries = []row.Summary{t.key.summary(s.id, s.sequence, s.StartTime, SpanSummaries.Append(make([]byte, 0, 160), &s.SpanSummary))}
	return out
}

// Tombstone returns the row that clears the sort key that a retire notice names.
func Tombstone(n *avro.Notice) *row.Event {
	return &row.Event{ProjectID: n.ProjectID, TraceID: n.TraceID, SpanID: n.SpanID, StartTime: n.StartTime, Stamps: tombstoneStamps(n.Version)}
}

// Settle keeps the rows of a trace without a root: the root usually comes last, and brings fields for them all.
// So a trace that has its root is mostly complete, and worth keeping only if it would be slow to look up.
func (t *spans) Settle() (keep bool) {
	t.unsettled = false
	awaitsSpans := t.releaseLogs()
	// People may edit or delete a stored row, so beside Langfuse none is kept.
	if !t.hasRoot && t.heldBytes <= maxHeldBytes && !t.shared {
		return true
	}
	for _, s := range t.holding {
		s.held = nil
	}
	t.holding, t.heldBytes = map[string]*span{}, 0
	return !t.hasRoot || awaitsSpans || len(t.byID) > fewSpans
}

func (t *spans) Size() int { return spanOverhead + t.bytes + t.heldBytes }

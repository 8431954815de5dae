package entity

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/modelcall"
)

// MaxSmallTraceSpans is the most spans that a trace keeps in memory. Past it, the trace is large for ever.
const MaxSmallTraceSpans = 1000

// largeTrace is what an otlpTrace needs beyond a small one, so that its memory and the cost of one more span do not
// grow with its spans. The rows are those that a small trace would get.
//
//   - One summary, the head, has what all spans share. Restore reads nothing else.
//   - Each other summary has a hash of its own, so a batch looks up only the spans that it names.
//   - A modelcall.Index finds the calls that a span is compared with.
//   - What concerns all spans is done in a pass, a page at a time.
//
// A crash keeps some first part of the drafts, and the batch then comes again. So each Fold writes the head first, with
// the work that the batch would not bring again, and clears that work only after its rows.
type largeTrace struct {
	calls *modelcall.Index
	// verdicts has, by span id, the Repeats that the spans' rows do not have yet.
	verdicts map[string]modelcall.Repeats
	// isWhole says that the trace has just become large, and still has all its spans in memory.
	isWhole bool
	// converting says that the summaries are still filed as those of a small trace, and that no row may be drafted.
	converting bool
	// copies are the summaries of a small trace that the next write of the head files again.
	copies []row.Summary
	// checked is the sharedHash that all rows have, or 0 if some may lack it.
	checked uint64
	// mustForce asks the next rewrite to force the rows that inherit anything. See otlpTrace.fieldSourceForced.
	mustForce bool

	// survey and rewrite are nil unless such a pass is under way.
	survey  *survey
	rewrite *pass
	// asked is what the next Fold gets.
	asked question

	// sequence, time and written are those of the last head. The entries of the index take its sequence too.
	sequence uint64
	time     row.Time
	written  []byte
}

// namedSpans calls visit with the id of each span that the inputs name.
func namedSpans(inputs []Input, visit func(id string)) {
	for _, input := range inputs {
		for i := range input.spans {
			visit(input.spans[i].Row.SpanID)
		}
		for i := range input.logs {
			visit(input.logs[i].SpanID)
		}
		for _, id := range input.Pointer.Reprice {
			visit(id)
		}
	}
}

// isInMemory reports whether a lookup would tell nothing new of a span.
func (t *otlpTrace) isInMemory(id string) bool {
	s := cmp.Or(t.spans[id], t.awaited[id])
	return s != nil && !s.isFromPage
}

// wouldOutgrow reports whether the batch may take a small trace past its limit.
func (t *otlpTrace) wouldOutgrow(batch Batch) bool {
	if len(batch.Inputs) == 0 {
		// No Fold would write the head.
		return false
	}
	room := cmp.Or(batch.SmallTraceSpans, MaxSmallTraceSpans) - len(t.spans) - len(t.awaited)
	// Counting the names is enough for nearly all traces, and takes no memory.
	names := 0
	namedSpans(batch.Inputs, func(string) { names++ })
	return names > room && len(t.spansToLookUp(batch.Inputs)) > room
}

// spansToLookUp returns the ids of the spans that the inputs name, and that are not in memory.
func (t *otlpTrace) spansToLookUp(inputs []Input) map[string]bool {
	ids := map[string]bool{}
	namedSpans(inputs, func(id string) {
		if !t.isInMemory(id) {
			ids[id] = true
		}
	})
	return ids
}

// becomeLarge comes before a batch is applied, while each span is just as its last summary says.
func (t *otlpTrace) becomeLarge() {
	t.large = &largeTrace{calls: modelcall.NewIndex(), verdicts: map[string]modelcall.Repeats{}, isWhole: true}
	t.calls = modelcall.Trace{}
	for _, id := range slices.Sorted(maps.Keys(t.spans)) {
		s := t.spans[id]
		t.compareCall(s)
		t.large.copies = append(t.large.copies, t.summaryOf(s))
		t.copyLogIndex(s)
	}
	for _, id := range slices.Sorted(maps.Keys(t.awaited)) {
		t.copyLogIndex(t.awaited[id])
	}
}

func (t *otlpTrace) copyLogIndex(s *span) {
	if s.logs != nil {
		t.large.copies = append(t.large.copies, t.key.logIndexSummary(s.id, s.logs))
	}
}

// Prepare asks for the spans of a large trace that the inputs name, and for the span that decides whether it is public.
func (t *otlpTrace) Prepare(inputs []Input) *Needs {
	if t.large == nil {
		return nil
	}
	ids := t.spansToLookUp(inputs)
	if first := t.firstPublic; first != nil && !t.isInMemory(first.id) {
		ids[first.id] = true
	}
	return t.needSpans(slices.Sorted(maps.Keys(ids)))
}

// needSpans asks for the summaries of spans. The lookup also finds the indexes of their logs.
func (t *otlpTrace) needSpans(ids []string) *Needs {
	needs := &Needs{Bytes: spanOverhead * len(ids)}
	for _, id := range ids {
		needs.Summaries = append(needs.Summaries, SummaryKey{Key: t.key, SubKey: id, Spread: !t.large.converting})
	}
	return needs
}

// takeNamedSpans takes the spans that Prepare has asked for. After a crash, the head and the index may be ahead of
// these spans or behind them, so both are told of the spans again.
func (t *otlpTrace) takeNamedSpans(prepared *Stored) {
	if prepared != nil {
		t.takeSpans(prepared.lookedUp[t.key], t.restoreSpan)
	}
}

// takeSpans gives take each span among the summaries that is not in memory, and then gives the spans their logs.
func (t *otlpTrace) takeSpans(summaries []storedSummary, take func(*span)) {
	for _, summary := range summaries {
		if summary.span == nil {
			continue
		}
		if s := t.spans[summary.SubKey]; s != nil {
			s.isFromPage = false
		} else {
			take(summary.span)
		}
	}
	for _, summary := range summaries {
		if summary.logs != nil {
			t.restoreLogs(summary.SubKey, summary.logs)
		}
	}
}

// forgetSpans leaves only the head in memory. All drafts must be stored before the next lookup.
func (t *otlpTrace) forgetSpans() {
	t.large.calls.Forget()
	t.large.isWhole = false
	t.spans, t.dirty, t.withRow = map[string]*span{}, map[string]*span{}, map[string]*span{}
	t.awaited, t.withLogs, t.deferred = nil, nil, nil
	t.bytes, t.heldBytes = 0, 0
	t.inFlight = false
	if first := t.firstPublic; first != nil {
		t.firstPublic = publicSpan(first.id, first.PublicSince)
	}
}

// publicSpan stands for the span that first said "public" while that span is not in memory.
func publicSpan(id string, since row.Time) *span {
	return &span{id: id, SpanSummary: SpanSummary{PublicSince: since}}
}

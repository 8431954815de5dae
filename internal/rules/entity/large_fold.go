package entity

import (
	"maps"
	"slices"

	"github.com/tracefold/tracefold/internal/rules/modelcall"
)

// lookupBytes is what one looked-up summary counts toward the read limit. It is well above a summary's size, because
// several rounds of lookups may be in memory together.
const lookupBytes = 2 << 10

// question is what a large trace has asked the next Fold to bring. At most one field is set.
type question struct {
	// surveyPage and rewritePage ask for the next page of that pass.
	surveyPage, rewritePage bool
	// entries are the names of entries of the index.
	entries []string
	// judged are the ids of spans that have a verdict.
	judged []string
	// rows says that planFold has chosen the spans to draft.
	rows bool
}

// foldLarge looks up summaries until it knows what the rows in memory must become, and then drafts them.
func (t *otlpTrace) foldLarge(stored *Stored) ([]Draft, *Needs) {
	l := t.large
	if !l.asked.rows {
		t.takeAnswer(stored)
		if needs := t.planLargeFold(); needs.Bytes > 0 {
			return nil, needs
		}
	}
	l.asked = question{}
	if l.converting {
		return t.draftConversion()
	}
	drafts := t.draftLarge(stored)
	if len(t.dirty) > 0 || len(t.deferred) > 0 {
		return drafts, new(Needs)
	}

	t.endRewrite()
	drafts = append(drafts, t.draftHead()...)
	isDone := l.calls.Settled() && !t.needsRewrite()
	if isDone && t.memory() <= t.readLimit {
		return t.endBatch(drafts), nil
	}
	if t.inFlight && len(drafts) == 0 {
		// Once this draft is stored, so are those of earlier batches.
		l.written = nil
		drafts = t.draftHead()
	}
	t.forgetSpans()
	switch {
	case isDone && len(drafts) == 0:
		return t.endBatch(nil), nil
	case isDone || !l.calls.Settled():
		return drafts, new(Needs)
	default:
		return drafts, t.planRewritePage()
	}
}

// planLargeFold returns what the next step must read. Those needs have no bytes if it can draft at once.
func (t *otlpTrace) planLargeFold() *Needs {
	l := t.large
	l.asked = question{}
	if t.needsSurvey() {
		return t.planSurveyPage()
	}
	// The first page joins the batch's own spans, so a trace that has only one page is done in one write.
	l.mustForce = l.mustForce || t.fieldSourceForced
	if t.needsRewrite() && l.rewrite == nil && !l.isWhole && !l.converting {
		return t.planRewritePage()
	}
	if names := l.calls.Advance(t.readLimit / lookupBytes); len(names) > 0 {
		return t.needEntries(names)
	}
	t.takeVerdicts()
	if l.converting {
		return new(Needs)
	}
	judged := slices.Sorted(maps.Keys(l.verdicts))
	judged = slices.DeleteFunc(judged, func(id string) bool { return t.spans[id] != nil })
	if len(judged) > 0 {
		l.asked.judged = judged
		return t.needSpans(judged)
	}
	l.asked.rows = true
	needs := t.planFold()
	// Log records stay where they were filed while the trace was small, until they are written again.
	for _, key := range needs.Summaries {
		key.Spread = true
		needs.Summaries = append(needs.Summaries, key)
	}
	return needs
}

func (t *otlpTrace) needEntries(names []string) *Needs {
	t.large.asked.entries = names
	needs := &Needs{Bytes: callOverhead * len(names)}
	for _, name := range names {
		needs.Summaries = append(needs.Summaries, SummaryKey{Key: callsOf(t.key), SubKey: name, Spread: true})
	}
	return needs
}

func (t *otlpTrace) takeAnswer(stored *Stored) {
	l := t.large
	switch asked := l.asked; {
	case asked.surveyPage:
		t.takeSurveyPage(stored.pages[t.key])
	case asked.rewritePage:
		t.takeRewritePage(stored.pages[t.key])
	case asked.entries != nil:
		found := map[string]*modelcall.Entry{}
		for _, summary := range stored.lookedUp[t.key] {
			found[summary.SubKey] = summary.call
		}
		l.calls.Load(asked.entries, found)
	case asked.judged != nil:
		t.takeSpans(stored.lookedUp[t.key], t.admit)
		for _, id := range asked.judged {
			// A span without a summary has expired, or comes again with its batch.
			if t.spans[id] == nil {
				delete(l.verdicts, id)
			}
		}
	}
}

// takeVerdicts keeps the verdicts that may change a row, and marks the spans in memory that have one.
func (t *otlpTrace) takeVerdicts() {
	l := t.large
	for id, repeats := range l.calls.TakeVerdicts() {
		l.verdicts[id] = repeats
		if s := t.spans[id]; s != nil && s.Repeats != repeats {
			t.dirty[id] = s
		}
	}
	t.dropMetVerdicts()
	// The rewrite that follows a conversion asks for every verdict again, and so does a span when it comes.
	maps.DeleteFunc(l.verdicts, func(id string, _ modelcall.Repeats) bool {
		return t.spans[id] == nil && (l.converting || t.awaited[id] != nil)
	})
}

func (t *otlpTrace) dropMetVerdicts() {
	maps.DeleteFunc(t.large.verdicts, func(id string, repeats modelcall.Repeats) bool {
		s := t.spans[id]
		return s != nil && s.Repeats == repeats
	})
}

// draftLarge returns the head, with the work that is under way, and then the writes of the spans.
func (t *otlpTrace) draftLarge(stored *Stored) []Draft {
	if t.needsRewrite() {
		t.large.checked = 0
	}
	// draftDirty must see inFlight as planFold did.
	wasInFlight := t.inFlight
	drafts := t.draftHead()
	t.inFlight = wasInFlight
	ofSpans := t.draftDirty(stored)
	for i := range ofSpans {
		t.spreadOut(ofSpans[i].write.Summaries)
	}
	t.inFlight = t.inFlight || len(drafts) > 0
	t.dropMetVerdicts()
	return append(drafts, ofSpans...)
}

package entity

import (
	"cmp"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
)

// Page names the next of a trace's live summaries, in the order of their hash, kind and sub-key.
type Page struct {
	Trace Key
	// Spread asks for the summaries of a large trace's spans. Otherwise the page has all that is filed under the
	// trace's own hash.
	Spread bool
	// After is where the last page ended. It is zero for the first.
	After PagePlace
	// Limit is the most summaries of the page. A page with fewer is the last.
	Limit int
}

// PagePlace is a place in the order of pages.
type PagePlace struct {
	Hash         uint64
	Kind, SubKey string
}

// PlaceOf returns the place of a summary.
func PlaceOf(summary *row.Summary) PagePlace {
	return PagePlace{summary.Key, summary.Kind, summary.SubKey}
}

// Compare orders places as pages do.
func (p PagePlace) Compare(other PagePlace) int {
	return cmp.Or(cmp.Compare(p.Hash, other.Hash), cmp.Compare(p.Kind, other.Kind), cmp.Compare(p.SubKey, other.SubKey))
}

// Hashes returns the first and the last hash that the page's summaries may be filed under.
func (p Page) Hashes() (first, last uint64) {
	hash := p.Trace.Hash()
	if !p.Spread {
		return hash, hash
	}
	first = firstSpread(hash)
	return max(first, p.After.Hash), first + spreadWidth - 1
}

// pass is a way through all the summaries of a large trace. It is not stored. After a crash it begins again, and finds
// nothing to write for the spans that it had reached.
type pass struct {
	page  Page
	ended bool
}

// ask returns the needs for the next page. A page has as many spans as one Fold can usually write again.
func (p *pass) ask(t *otlpTrace) *Needs {
	meanRow := max(t.extent.RowBytes/max(t.extent.Spans, 1), rowOverhead)
	p.page.Trace = t.key
	p.page.Spread = !t.large.converting
	p.page.Limit = max(t.readLimit/(2*meanRow), 1)
	return &Needs{Pages: []Page{p.page}, Bytes: min(p.page.Limit, t.extent.Spans+1) * spanOverhead}
}

func (p *pass) turn(page []storedSummary) {
	p.ended = len(page) < p.page.Limit
	if len(page) > 0 {
		p.page.After = PlaceOf(&page[len(page)-1].Summary)
	}
}

// survey is the pass that works the head out again, and writes no row. It finds new sources when one has lost its
// field or its rank. It also converts a trace that an earlier release has stored: it then files each summary again,
// and puts each call in the index. The batch's own spans wait in memory until it ends.
type survey struct {
	pass
	extent extent
	// isUnwritten says that a conversion has taken a page, and has not drafted all that follows from it.
	isUnwritten bool
}

// needsSurvey reports whether the next step is a page of a survey.
func (t *otlpTrace) needsSurvey() bool {
	l := t.large
	if l.survey != nil {
		return !l.survey.isUnwritten
	}
	return l.converting || (t.fieldSources.stale && !l.isWhole)
}

func (t *otlpTrace) planSurveyPage() *Needs {
	l := t.large
	if l.survey == nil {
		l.survey = new(survey)
		t.fieldSources.startOver(t.spans)
		for _, s := range t.spans {
			l.survey.extent.add(s)
		}
	}
	l.asked = question{surveyPage: true}
	return l.survey.ask(t)
}

func (t *otlpTrace) takeSurveyPage(page []storedSummary) {
	l := t.large
	for _, summary := range page {
		// A span in memory is newer than its summary.
		if s := summary.span; s != nil && t.spans[s.id] == nil {
			t.note(s)
			l.survey.extent.add(s)
		}
		if l.converting {
			t.convert(summary)
		}
	}
	l.survey.turn(page)
	l.survey.isUnwritten = l.converting
	if l.survey.ended && !l.converting {
		t.endSurvey()
	}
}

func (t *otlpTrace) endSurvey() {
	t.extent = t.large.survey.extent
	t.large.survey = nil
	t.large.converting = false
}

func (t *otlpTrace) convert(summary storedSummary) {
	l := t.large
	switch summary.Kind {
	case avro.KindSpans:
		l.copies = append(l.copies, summary.Summary)
		if s := summary.span; s.Call != nil && t.spans[s.id] == nil {
			t.compareCall(s)
		}
	case avro.KindLogs:
		l.copies = append(l.copies, summary.Summary)
		t.newestLogs = max(t.newestLogs, summary.logs.Newest)
	case avro.KindRunItems:
		t.linked = true
	}
}

// draftConversion writes what follows from a page of a conversion.
func (t *otlpTrace) draftConversion() ([]Draft, *Needs) {
	l := t.large
	if l.calls.Settled() {
		l.survey.isUnwritten = false
		if l.survey.ended {
			t.endSurvey()
		}
	}
	drafts := t.draftHead()
	l.calls.Forget()
	// No row has been drafted yet, and this write is stored before the next Fold.
	t.inFlight = false
	return drafts, new(Needs)
}

// sharedHash is a hash of what every row may take from its trace. It is stored, and is never 0.
func (t *otlpTrace) sharedHash() uint64 { return (t.fieldSources.hash() ^ t.flags.hash()) | 1 }

// needsRewrite reports whether rows may lack the trace's fields or flags, as they do after a late root or an edit.
// The rewrite is the pass that mends them.
func (t *otlpTrace) needsRewrite() bool {
	return t.large.checked != t.sharedHash() || t.large.mustForce
}

func (t *otlpTrace) planRewritePage() *Needs {
	l := t.large
	if l.rewrite == nil {
		l.rewrite = new(pass)
	}
	l.asked = question{rewritePage: true}
	return l.rewrite.ask(t)
}

func (t *otlpTrace) takeRewritePage(page []storedSummary) {
	for _, summary := range page {
		s := summary.span
		// A span in memory is newer than its summary, and planFold looks at it anyway.
		if t.spans[s.id] != nil {
			continue
		}
		s.isFromPage = true
		t.admit(s)
		if s.Call != nil {
			t.compareCall(s)
		}
		if t.large.mustForce {
			t.forceInherited(s)
		}
	}
	t.large.rewrite.turn(page)
}

// endRewrite is called when all the spans in memory have been drafted. It notes whether that leaves no row behind.
func (t *otlpTrace) endRewrite() {
	l := t.large
	hasSeenAll := l.isWhole || (l.rewrite != nil && l.rewrite.ended)
	if hasSeenAll && l.calls.Settled() {
		l.checked = t.sharedHash()
		l.rewrite = nil
		l.mustForce = false
	}
}

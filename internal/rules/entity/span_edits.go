package entity

import (
	"cmp"
	"maps"

	"github.com/tracefold/tracefold/internal/base/row"
)

// neverPublic is the PublicSince of a span of which no copy has said that its trace is public.
const neverPublic row.Time = -1

// traceEdits is what an otlpTrace knows of what people do to it in Langfuse.
type traceEdits struct {
	// editable says that people can edit and delete the rows.
	editable bool
	flags    FlagEdits
	// firstPublic is the span that first said that the trace is public, if any has or may have.
	firstPublic *span
	// madePrivate says that this batch has found the row of firstPublic private.
	madePrivate bool
	goneRows    int
}

// spanFlags says what the flags of a span's next row are, where they are not those of its base.
type spanFlags struct {
	// replaced is the row that a new copy replaces. The copy takes its bookmark and, if keepsPublic, its public flag.
	replaced    *spanRow
	keepsPublic bool
	// public and bookmarked are nil unless a person has decided them.
	public, bookmarked *bool
}

func (f *spanFlags) putIn(event *row.Event) {
	if f.replaced != nil {
		replaced := f.replaced.open()
		event.Bookmarked = replaced.Bookmarked
		if f.keepsPublic {
			event.Public = replaced.Public
		}
	}
	if f.public != nil {
		event.Public = *f.public
	}
	if f.bookmarked != nil {
		event.Bookmarked = *f.bookmarked
	}
}

func (t *otlpTrace) takeEdits(flags FlagEdits) {
	if flags != t.flags {
		maps.Copy(t.dirty, t.spans)
	}
	t.traceEdits = traceEdits{editable: true, flags: flags, firstPublic: t.firstPublic}
}

// notePublic takes note of what a span's highest copy says. It is called before the span takes the copy's rank.
func (t *otlpTrace) notePublic(s *span, public bool, arrival row.Time) {
	switch {
	case s.Arrival == 0:
		s.PublicSince = neverPublic
	case arrival > s.Arrival && s.PublicSince != 0 && public != s.Public:
		s.setsPublic = true
	}
	s.Public = public
	if public && s.PublicSince == neverPublic {
		s.PublicSince = arrival
		t.considerPublic(s)
	}
}

// considerPublic keeps track of the span that first said that the trace is public.
func (t *otlpTrace) considerPublic(s *span) {
	first := t.firstPublic
	switch {
	case s.PublicSince == neverPublic:
	case first == nil || s.PublicSince < first.PublicSince:
		t.firstPublic = s
	case s.id == first.id && s.PublicSince == first.PublicSince:
		// A large trace has taken the span into memory again.
		t.firstPublic = s
	}
}

// mayRepeatPublic reports whether a new copy says "public" after another span has. The row of that other span then
// shows whether the trace has been made private since, also where no edit is on record.
func (t *otlpTrace) mayRepeatPublic(s *span) bool {
	first := t.firstPublic
	return t.editable && t.flags.Public.At == 0 && s.fresh != nil && s.Public &&
		first != nil && first != s && first.PublicSince > 0
}

// noteStoredPublic is given each row that has been read back.
func (t *otlpTrace) noteStoredPublic(event *row.Event) {
	if first := t.firstPublic; t.editable && first != nil && first.id == event.SpanID {
		t.madePrivate = first.Public && !first.setsPublic && first.held == nil && !event.Public
	}
}

// replacesStoredRow reports whether a new copy must be compared with the span's row in ClickHouse.
// A span that holds its row has drafted that row so lately that ClickHouse may not have it yet.
func (t *otlpTrace) replacesStoredRow(s *span) bool {
	return t.editable && s.fresh != nil && s.Version != 0 && s.held == nil
}

// hasGone reports whether the copy at hand is one that was stored before, and whose row has gone.
func (t *otlpTrace) hasGone(s *span, found *spanRow) bool {
	return t.replacesStoredRow(s) && found == nil && !s.outranked && !s.rebuilds
}

// flagsOf returns the flags of the span's next row. found is its row in ClickHouse, if that has been read.
//
// An SDK copies "public" onto every span. So a span overrules the person who made its trace private only if no span
// had said so before they did.
func (t *otlpTrace) flagsOf(s *span, found *spanRow) *spanFlags {
	flags := new(spanFlags)
	if s.fresh != nil {
		flags.replaced = cmp.Or(s.held, found)
		flags.keepsPublic = !s.setsPublic
	}
	switch edit := t.flags.Public; {
	case edit.At != 0:
		overrules := s.Public && t.firstPublic != nil && t.firstPublic.PublicSince > edit.At
		flags.public = new(edit.Value || overrules)
	case t.madePrivate:
		flags.public = new(false)
	}
	if edit := t.flags.Bookmarked; edit.At != 0 && s.Depth == depthRoot {
		flags.bookmarked = new(edit.Value)
	}
	return flags
}

package entity

import (
	"maps"

	"github.com/tracefold/tracefold/internal/base/row"
)

// neverPublic is the PublicSince of a span of which no copy has said that its trace is public.
const neverPublic row.Time = -1

// spanFlags says what the flags of a span's next row are, where they are not those of its base.
type spanFlags struct {
	// replaced is the row that a new copy replaces. The copy takes its bookmark and, if keepsPublic, its public flag.
	replaced    *spanRow
	keepsPublic bool
	// public and bookmarked are nil unless a person has decided them.
	public, bookmarked *bool
}

func (f *spanFlags) putIn(e *row.Event) {
	if f.replaced != nil {
		replaced := f.replaced.open()
		e.Bookmarked = replaced.Bookmarked
		if f.keepsPublic {
			e.Public = replaced.Public
		}
	}
	if f.public != nil {
		e.Public = *f.public
	}
	if f.bookmarked != nil {
		e.Bookmarked = *f.bookmarked
	}
}

func (t *spans) Share(flags FlagEdits) {
	if flags != t.flags {
		maps.Copy(t.touched, t.byID)
	}
	t.shared, t.flags = true, flags
	t.skipped, t.madePrivate = 0, false
}

func (t *spans) Gone() int { return t.skipped }

// notePublic takes note of what a span's standing copy says. It is called before the span takes the copy's rank.
func (t *spans) notePublic(s *span, public bool, arrival row.Time) {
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
func (t *spans) considerPublic(s *span) {
	if s.PublicSince == neverPublic || (t.firstPublic != nil && t.firstPublic.PublicSince <= s.PublicSince) {
		return
	}
	t.firstPublic = s
}

// mayRepeatPublic reports whether a new copy says "public" after another span has. The row of that other span then
// shows whether the trace has been made private since, also where no edit is on record.
func (t *spans) mayRepeatPublic(s *span) bool {
	first := t.firstPublic
	return t.shared && t.flags.Public.At == 0 && s.fresh != nil && s.Public &&
		first != nil && first != s && first.PublicSince > 0
}

// noteStoredPublic is given each row that has been read back.
func (t *spans) noteStoredPublic(e *row.Event) {
	if first := t.firstPublic; t.shared && first != nil && first.id == e.SpanID {
		t.madePrivate = first.Public && !first.setsPublic && first.held == nil && !e.Public
	}
}

// replacesStoredRow reports whether a new copy must be compared with the span's row in ClickHouse.
// A span that holds its row has put it out so lately that ClickHouse may not have it yet.
func (t *spans) replacesStoredRow(s *span) bool {
	return t.shared && s.fresh != nil && s.Version != 0 && s.held == nil
}

// hasGone reports whether the copy at hand is one that was stored before, and whose row has gone.
func (t *spans) hasGone(s *span, found *spanRow) bool {
	return t.replacesStoredRow(s) && found == nil && !s.moved && !s.rebuilds
}

// flagsOf returns the flags of the span's next row. found is its row in ClickHouse, if that has been read.
//
// An SDK copies "public" onto every span. So a span overrules the person who made its trace private only if no span
// had said so before they did.
func (t *spans) flagsOf(s *span, found *spanRow) *spanFlags {
	flags := new(spanFlags)
	if s.fresh != nil {
		flags.replaced, flags.keepsPublic = s.held, !s.setsPublic
		if s.held == nil {
			flags.replaced = found
		}
	}
	switch edit := t.flags.Public; {
	case edit.At != 0:
		overrules := s.Public && t.firstPublic != nil && t.firstPublic.PublicSince > edit.At
		flags.public = new(edit.Value || overrules)
	case t.madePrivate:
		flags.public = new(false)
	}
	if edit := t.flags.Bookmarked; edit.At != 0 && s.Depth == 0 {
		flags.bookmarked = new(edit.Value)
	}
	return flags
}

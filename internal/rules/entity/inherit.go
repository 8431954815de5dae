package entity

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/spanmap"
)

// A trace's fields are copied into each of its spans, so a small request could fill any memory with them. One of
// more than MaxInheritedBytes stays on the row that has it, and so does a trace's metadata above its own limit.
const (
	MaxInheritedBytes    = 4 << 10
	MaxInheritedMetadata = 64 << 10
)

// SpanFields are the trace fields that one span was sent with.
type SpanFields struct {
	row.TraceFields
	// ConversationID serves as the session only in a trace that has no session.
	ConversationID string `col:"conversation_id"`
}

func fieldsOf(m *spanmap.Mapped) SpanFields {
	fields := SpanFields{TraceFields: cloneFields(m.Row.TraceFields)}
	if m.Conversation {
		fields.ConversationID, fields.SessionID = fields.SessionID, ""
	}
	return fields
}

// columns returns the fields as a row has them.
func (f SpanFields) columns() row.TraceFields {
	f.SessionID = cmp.Or(f.SessionID, f.ConversationID)
	return f.TraceFields
}

// traceField is one of the fields that a span can take from another.
type traceField struct {
	has  func(*SpanFields) bool
	take func(to, from *SpanFields)
}

func textField(text func(*SpanFields) *string) traceField {
	return traceField{
		has:  func(f *SpanFields) bool { return *text(f) != "" },
		take: func(to, from *SpanFields) { *text(to) = *text(from) },
	}
}

var inheritable = [...]traceField{
	textField(func(f *SpanFields) *string { return &f.TraceName }),
	textField(func(f *SpanFields) *string { return &f.UserID }),
	textField(func(f *SpanFields) *string { return &f.SessionID }),
	textField(func(f *SpanFields) *string { return &f.ConversationID }),
	textField(func(f *SpanFields) *string { return &f.Release }),
	{
		has:  func(f *SpanFields) bool { return len(f.Tags) > 0 },
		take: func(to, from *SpanFields) { to.Tags = from.Tags },
	},
}

// givers tracks which span gives the trace each field: the root if it has the field, else the earliest span that does.
type givers struct {
	spans [len(inheritable)]*span
	// replaced says that a giver was sent again, so that it may have lost its rank or its field.
	replaced bool
	// fields is what the givers gave when they were last settled.
	fields SpanFields
}

func findGivers(all map[string]*span) (g givers) {
	g.replaced = true
	g.settle(all)
	return g
}

// consider takes note of a span that is new or has changed.
func (g *givers) consider(s *span) {
	for i, field := range inheritable {
		switch giver := g.spans[i]; {
		case giver == s:
			g.replaced = true
		case field.has(&s.Own) && (giver == nil || outranks(s, giver)) && gives(i, s):
			g.spans[i] = s
		}
	}
}

// gives reports whether a field of s is small enough to be copied into every other span.
func gives(field int, s *span) bool {
	var alone SpanFields
	inheritable[field].take(&alone, &s.Own)
	return fieldBytes(alone.columns()) <= MaxInheritedBytes
}

func outranks(a, b *span) bool {
	return cmp.Or(cmp.Compare(a.Depth, b.Depth), cmp.Compare(a.StartTime, b.StartTime), cmp.Compare(a.id, b.id)) < 0
}

// settle reports whether the trace's fields have changed. It looks at all spans only if a giver was replaced.
func (g *givers) settle(all map[string]*span) bool {
	if g.replaced {
		g.spans, g.replaced = [len(inheritable)]*span{}, false
		for _, s := range all {
			g.consider(s)
		}
	}
	before := fieldsHash(g.fields.columns())
	g.fields = SpanFields{}
	for i, giver := range g.spans {
		if giver != nil {
			inheritable[i].take(&g.fields, &giver.Own)
		}
	}
	return fieldsHash(g.fields.columns()) != before
}

// fill returns a span's own fields, with the trace's where it has none.
func (g *givers) fill(own SpanFields) row.TraceFields {
	for _, field := range inheritable {
		if !field.has(&own) {
			field.take(&own, &g.fields)
		}
	}
	return own.columns()
}

// fieldsHash is stored, so its definition must not change.
func fieldsHash(f row.TraceFields) uint64 {
	var hash xxhash.Digest
	hash.Reset()
	hashTexts(&hash, f.TraceName, f.UserID, f.SessionID, f.Release)
	hashTexts(&hash, f.Tags...)
	return hash.Sum64()
}

func hashTexts(hash *xxhash.Digest, texts ...string) {
	var length [24]byte
	for _, text := range texts {
		_, _ = hash.Write(append(strconv.AppendInt(length[:0], int64(len(text)), 10), ':'))
		_, _ = hash.WriteString(text)
	}
}

// cloneFields copies the text, so that a cached span does not keep its whole request alive.
func cloneFields(f row.TraceFields) row.TraceFields {
	f.TraceName, f.UserID = strings.Clone(f.TraceName), strings.Clone(f.UserID)
	f.SessionID, f.Release = strings.Clone(f.SessionID), strings.Clone(f.Release)
	f.Tags = slices.Clone(f.Tags)
	for i, tag := range f.Tags {
		f.Tags[i] = strings.Clone(tag)
	}
	return f
}

func fieldBytes(f row.TraceFields) int {
	size := len(f.TraceName) + len(f.UserID) + len(f.SessionID) + len(f.Release)
	for _, tag := range f.Tags {
		size += 16 + len(tag)
	}
	return size
}

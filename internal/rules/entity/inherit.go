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

// A trace's fields are copied into each of its spans, so a small request could fill any memory with them. A field of
// more than MaxInheritedBytes stays on the row that has it, and so does metadata of more than MaxInheritedMetadata.
const (
	MaxInheritedBytes    = 4 << 10
	MaxInheritedMetadata = 64 << 10
	// TagOverhead is what each tag counts beside its text, so that many empty tags are bounded too.
	TagOverhead = 16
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
		fields.ConversationID = fields.SessionID
		fields.SessionID = ""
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

// spanRank is where a span ranks as a source of its trace's fields. The lowest wins.
type spanRank struct {
	Depth     uint8    `col:"depth"`
	StartTime row.Time `col:"start_time"`
	SpanID    string   `col:"span_id"`
}

func (a spanRank) compare(b spanRank) int {
	return cmp.Or(cmp.Compare(a.Depth, b.Depth), cmp.Compare(a.StartTime, b.StartTime), cmp.Compare(a.SpanID, b.SpanID))
}

// fieldSource is the span that gives a trace one field. Its SpanID is empty if no span does.
type fieldSource struct {
	spanRank
	// ChildHas says that a span with a parent has had the field.
	ChildHas bool `col:"child_has"`
}

// fieldSources tracks which span gives the trace each field: the root if it has the field, and otherwise the earliest
// span that has it.
type fieldSources struct {
	// sources has the source of each of the inheritable fields, and fields is what they give.
	sources [len(inheritable)]fieldSource
	fields  SpanFields
	// stale says that a source was sent again and has lost its rank or its field. Only a look at all spans tells which
	// takes its place.
	stale bool
	// updatedHash is the hash of the fields at the last update.
	updatedHash uint64
}

// consider takes note of a span. It may be repeated.
func (f *fieldSources) consider(s *span) {
	rank := spanRank{s.Depth, s.StartTime, s.id}
	for i, field := range inheritable {
		source := &f.sources[i]
		has := field.has(&s.Own)
		source.ChildHas = source.ChildHas || (has && s.Depth != depthRoot)
		switch {
		case has && (source.SpanID == "" || rank.compare(source.spanRank) <= 0) && field.isSmall(&s.Own):
			source.spanRank = rank
			field.take(&f.fields, &s.Own)
		case source.SpanID == s.id:
			f.stale = true
		}
	}
}

// startOver has the sources be the best of the given spans.
func (f *fieldSources) startOver(spans map[string]*span) {
	for i := range f.sources {
		f.sources[i].spanRank = spanRank{}
	}
	f.fields = SpanFields{}
	f.stale = false
	for _, s := range spans {
		f.consider(s)
	}
}

func (f *fieldSources) isSource(s *span) bool {
	return slices.ContainsFunc(f.sources[:], func(source fieldSource) bool { return source.SpanID == s.id })
}

// rootBringsFields reports whether a field has a source although no child has it.
func (f *fieldSources) rootBringsFields() bool {
	return slices.ContainsFunc(f.sources[:], func(source fieldSource) bool {
		return source.SpanID != "" && !source.ChildHas
	})
}

// isSmall reports whether the field is small enough to be copied into every other span.
func (f traceField) isSmall(fields *SpanFields) bool {
	var alone SpanFields
	f.take(&alone, fields)
	return fieldBytes(alone.columns()) <= MaxInheritedBytes
}

// update reports whether the trace's fields have changed since the last update. If a source is stale, it needs all
// the trace's spans.
func (f *fieldSources) update(all map[string]*span) (changed bool) {
	if f.stale {
		f.startOver(all)
	}
	before := f.updatedHash
	f.updatedHash = f.hash()
	return f.updatedHash != before
}

// hash tells a session from a conversation, because only a session overrules a span's own conversation.
func (f *fieldSources) hash() uint64 {
	return fieldsHash(f.fields.TraceFields) ^ xxhash.Sum64String(f.fields.ConversationID)
}

// fill returns a span's own fields, with the trace's fields where the span has none.
func (f *fieldSources) fill(own SpanFields) row.TraceFields {
	for _, field := range inheritable {
		if !field.has(&own) {
			field.take(&own, &f.fields)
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
	f.TraceName = strings.Clone(f.TraceName)
	f.UserID = strings.Clone(f.UserID)
	f.SessionID = strings.Clone(f.SessionID)
	f.Release = strings.Clone(f.Release)
	f.Tags = slices.Clone(f.Tags)
	for i, tag := range f.Tags {
		f.Tags[i] = strings.Clone(tag)
	}
	return f
}

func fieldBytes(f row.TraceFields) int {
	return sumLengths(f.TraceName, f.UserID, f.SessionID, f.Release) + TagBytes(f.Tags)
}

// TagBytes is what a trace's tags count toward MaxInheritedBytes.
func TagBytes(tags []string) int { return sumLengths(tags...) + TagOverhead*len(tags) }

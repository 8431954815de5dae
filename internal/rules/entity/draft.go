package entity

import (
	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/pricing"
)

// encodedOverhead is enough for the columns of most rows beside their text.
const encodedOverhead = 700

// Draft is a write whose row still has to be priced and encoded. That can be slow, so it is kept apart from the Fold,
// and may go on while the entity takes its next batch. The drafts of one entity must take these steps in order, one
// draft after another:
//
//  1. If NeedsWholeText, ReplaceTexts puts back the input and output that have overflowed into media.
//  2. Price.
//  3. If MayOverflow, ReplaceTexts puts the large fields away. Usage and cost have come from the whole text by now.
//  4. Encode.
type Draft struct {
	// Table is the table whose writer takes the write.
	Table string
	// Sources are the pointers that led to the write.
	Sources []*avro.Pointer

	// write is complete if none of trace, observation and span is set. Otherwise it lacks only that row.
	write       avro.Write
	trace       *row.Trace
	observation *row.Observation
	span        *spanDraft
	// mergedBytes is the size of the trace or the observation.
	mergedBytes int
}

// NoticeDraft returns a draft that stores nothing. Its notice is sent once the table's earlier drafts are stored.
func NoticeDraft(table string, notice avro.Notice) Draft {
	return Draft{Table: table, write: avro.Write{Notices: []avro.Notice{notice}}}
}

// Prompt names a version of a project's prompt.
type Prompt struct {
	ProjectID, Name string
	Version         uint16
}

// Session is an entry in Langfuse's list of sessions.
type Session struct{ ProjectID, ID, Environment string }

// Prompt returns the prompt whose id the row should get, or the zero Prompt. It may be called at any time before Price.
func (d *Draft) Prompt() Prompt {
	switch o := d.observation; {
	case o != nil && o.PromptName != nil && o.PromptVersion != nil:
		return Prompt{o.ProjectID, *o.PromptName, *o.PromptVersion}
	case d.span != nil && d.span.isNew && d.span.base.decoded.PromptVersion != nil:
		event := d.span.base.decoded
		return Prompt{event.ProjectID, event.PromptName, *event.PromptVersion}
	default:
		return Prompt{}
	}
}

// Session returns the session that a trace's row names, or the zero Session. It may be called at any time before Price.
func (d *Draft) Session() Session {
	if d.trace == nil || d.trace.SessionID == nil {
		return Session{}
	}
	return Session{d.trace.ProjectID, *d.trace.SessionID, d.trace.Environment}
}

// IsSlow reports whether the steps may count tokens or use the media store. It may be called at any time before Price.
func (d *Draft) IsSlow(prices *pricing.Book, fieldLimit int) bool {
	switch {
	case d.span != nil && !d.span.isNew:
		// An earlier draft may be working on the row, so the row must not be looked at yet.
		return d.span.reprice
	case d.MayOverflow(fieldLimit):
		return true
	case d.span != nil:
		return prices.CountsEvent(d.span.base.decoded, d.span.unpriced)
	default:
		return d.observation != nil && prices.CountsObservation(d.observation)
	}
}

// NeedsWholeText reports whether Price will add log records to a row that has been stored before.
func (d *Draft) NeedsWholeText() bool { return d.span != nil && d.span.logs != nil }

// Price gives the row its usage, its cost and its prompt's id. promptIDs is nil if there is no Postgres to ask.
func (d *Draft) Price(prices *pricing.Book, promptIDs map[Prompt]string) row.Adjustments {
	prompt := d.Prompt()
	switch {
	case d.span != nil:
		return d.span.price(prices, promptIDs[prompt])
	case d.observation == nil:
		return 0
	}
	if promptIDs != nil && prompt.Name != "" {
		d.observation.PromptID = nil
		if id := promptIDs[prompt]; id != "" {
			d.observation.PromptID = &id
		}
	}
	return prices.PriceObservation(d.observation)
}

// MayOverflow reports whether the row has new text that may include a field above the limit.
func (d *Draft) MayOverflow(fieldLimit int) bool {
	if d.span == nil {
		return d.mergedBytes > fieldLimit
	}
	hasNewText := d.span.isNew || d.span.logs != nil
	return hasNewText && int(d.span.base.open().EventBytes) > fieldLimit
}

// IDs returns the trace and the span or observation of a row that MayOverflow. A trace's row has no spanID.
func (d *Draft) IDs() (traceID, spanID string) {
	switch {
	case d.trace != nil:
		return d.trace.ID, ""
	case d.observation != nil:
		return d.observation.TraceID, d.observation.ID
	default:
		event := d.span.base.open()
		return event.TraceID, event.SpanID
	}
}

// ReplaceTexts replaces the row's input, its output and each value of its metadata.
func (d *Draft) ReplaceTexts(replace row.Replace) {
	switch {
	case d.trace != nil:
		d.trace.ReplaceTexts(replace)
	case d.observation != nil:
		d.observation.ReplaceTexts(replace)
	case d.span != nil:
		event := d.span.base.open()
		event.ReplaceTexts(replace)
		event.EventBytes = uint64(textBytes(event))
	}
}

// Encode returns the write. The entity may keep the bytes of its row, so nobody may change them.
func (d *Draft) Encode() avro.Write {
	write := d.write
	switch {
	case d.trace != nil:
		write.Row = avro.Traces.Append(make([]byte, 0, d.mergedBytes+encodedOverhead), d.trace)
	case d.observation != nil:
		write.Row = avro.Observations.Append(make([]byte, 0, d.mergedBytes+encodedOverhead), d.observation)
	case d.span != nil:
		write.Row = d.span.base.encode()
	}
	return write
}

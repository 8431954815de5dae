package entity

import (
	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/spanmap"
	"github.com/tracefold/tracefold/internal/rules/tools"
)

// spanRow is a row that outputs build on. Once it is sent it is kept as the bytes in its record, which take half the
// memory of the request and the row that came of it.
type spanRow struct {
	decoded *row.Event
	encoded []byte
	// size is roughly its memory once it is sent. It alone may be read while an output has the row.
	size int
}

func newSpanRow(e *row.Event) *spanRow {
	return &spanRow{decoded: e, size: rowOverhead + int(e.EventBytes)}
}

func (r *spanRow) open() *row.Event {
	if r.decoded == nil {
		r.decoded = new(row.Event)
		_ = avro.Events.Decode(r.encoded, r.decoded) // These are bytes that we wrote.
	}
	return r.decoded
}

type spanOutput struct {
	sources
	// base is nil when only the summary changes. It is finished in place, for any later output to build on.
	base *spanRow
	// first says that base has not been priced yet, and reprice that it has, and must be again.
	first, reprice, unpriced bool
	// repeatsToolCalls says that another span is counted for the tool calls, and regainsToolCalls that one was.
	repeatsToolCalls, regainsToolCalls bool
	// logs, if set, are to be put in the gaps of a base that has been finished before.
	logs                      *spanmap.LogContent
	gaps                      spanmap.Gaps
	fields                    row.TraceFields
	created, updated, version row.Time
	write                     avro.Write
	// flags is nil unless people can edit the row.
	flags *spanFlags
}

// Slow looks at base only if it is new: an earlier output may be working on any other.
func (o *spanOutput) Slow(f *Finisher) bool {
	return o.reprice || (o.first && (int(o.base.decoded.EventBytes) > f.FieldLimit || f.Prices.CountsEvent(o.base.decoded, o.unpriced)))
}

func (o *spanOutput) Finish(f *Finisher) (avro.Write, row.Adjustments) {
	if o.base == nil {
		return o.write, 0
	}
	e := o.base.open()
	var adjusted row.Adjustments
	switch {
	case o.first:
		e.CreatedAt = o.created
		e.PromptID = f.PromptIDs[promptOf(e.ProjectID, e.PromptName, e.PromptVersion)]
		adjusted = o.priceWhole(f, e)
	case o.logs != nil:
		e.Input, e.Output = f.Inflate(e.Input), f.Inflate(e.Output)
		o.logs.Fill(e, o.gaps)
		e.EventBytes = uint64(textBytes(e))
		adjusted = o.priceWhole(f, e)
	case o.reprice:
		// Tokens that were counted stay as counted: the text may have overflowed since.
		provided := e.ProvidedUsageDetails
		if len(provided) == 0 {
			e.ProvidedUsageDetails = e.UsageDetails
		}
		adjusted = f.Prices.PriceEvent(e, o.unpriced)
		e.ProvidedUsageDetails = provided
	}
	if o.repeatsToolCalls {
		e.ToolCalls, e.ToolCallNames = nil, nil
	} else if o.regainsToolCalls {
		found := tools.Extract("", e.Output)
		e.ToolCalls, e.ToolCallNames = found.ToolCalls, found.ToolCallNames
	}
	if o.flags != nil {
		o.flags.putIn(e)
	}
	e.TraceFields, e.UpdatedAt, e.EventTS = o.fields, max(o.updated, e.UpdatedAt), o.version
	o.write.Row = encodeRow(f, avro.Events, e, int(e.EventBytes)+700)
	return o.write, adjusted
}

// priceWhole prices a row that has its whole text, and then lets the text overflow.
func (o *spanOutput) priceWhole(f *Finisher, e *row.Event) row.Adjustments {
	adjusted := f.Prices.PriceEvent(e, o.unpriced)
	if int(e.EventBytes) > f.FieldLimit {
		f.overflow(e, e.TraceID, e.SpanID)
		e.EventBytes = uint64(textBytes(e))
	}
	return adjusted
}

func (o *spanOutput) Sent(encoded []byte) {
	if o.base != nil {
		o.base.decoded, o.base.encoded = nil, encoded
	}
}

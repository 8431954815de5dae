package entity

import (
	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/pricing"
	"github.com/tracefold/tracefold/internal/rules/spanmap"
	"github.com/tracefold/tracefold/internal/rules/tools"
)

// spanRow is a span's row, which its drafts change in place, one after another. Between drafts it is kept encoded,
// which takes half the memory of the request and the row that came of it.
type spanRow struct {
	// Only the draft whose turn it is may use decoded and encoded.
	decoded *row.Event
	encoded []byte
	// size is roughly the memory of the encoded row. Only the state uses it.
	size int
}

func newSpanRow(event *row.Event) *spanRow {
	return &spanRow{decoded: event, size: rowOverhead + int(event.EventBytes)}
}

func (r *spanRow) open() *row.Event {
	if r.decoded == nil {
		r.decoded = new(row.Event)
		_ = avro.Events.Decode(r.encoded, r.decoded) // The bytes are those that encode wrote.
	}
	return r.decoded
}

func (r *spanRow) encode() []byte {
	event := r.open()
	r.encoded = avro.Events.Append(make([]byte, 0, int(event.EventBytes)+encodedOverhead), event)
	r.decoded = nil
	return r.encoded
}

// spanDraft says how a span's next row differs from its base.
type spanDraft struct {
	base *spanRow
	// isNew says that the base comes straight from a request, so that no earlier draft has it.
	isNew bool
	// reprice says that the base has been priced before, and must be priced again.
	reprice bool
	// unpriced says that another span is charged for the model call, or that there is no call.
	unpriced bool
	// repeatsToolCalls says that another span is counted for the tool calls.
	// regainsToolCalls says that the base lacks them for that reason, and needs them back.
	repeatsToolCalls, regainsToolCalls bool
	// logs, if set, are to fill the gaps of a base that is not new.
	logs *spanmap.LogContent
	gaps spanmap.Gaps
	// flags is nil unless people can edit the row.
	flags *spanFlags

	fields                    row.TraceFields
	created, updated, version row.Time
}

// price makes the base into the next row.
func (d *spanDraft) price(prices *pricing.Book, promptID string) row.Adjustments {
	event := d.base.open()
	if d.regainsToolCalls {
		found := tools.Extract("", event.Output)
		event.ToolCalls, event.ToolCallNames = found.ToolCalls, found.ToolCallNames
	}
	var adjusted row.Adjustments
	switch {
	case d.isNew:
		event.CreatedAt = d.created
		event.PromptID = promptID
		adjusted = prices.PriceEvent(event, d.unpriced)
	case d.logs != nil:
		d.logs.Fill(event, d.gaps)
		event.EventBytes = uint64(textBytes(event))
		adjusted = prices.PriceEvent(event, d.unpriced)
	case d.reprice:
		// Tokens that we counted stay as counted, because the text may have overflowed since.
		provided := event.ProvidedUsageDetails
		if len(provided) == 0 {
			event.ProvidedUsageDetails = event.UsageDetails
		}
		adjusted = prices.PriceEvent(event, d.unpriced)
		event.ProvidedUsageDetails = provided
	}
	if d.repeatsToolCalls {
		event.ToolCalls, event.ToolCallNames = nil, nil
	}
	if d.flags != nil {
		d.flags.putIn(event)
	}
	event.TraceFields = d.fields
	event.UpdatedAt = max(d.updated, event.UpdatedAt)
	event.EventTS = d.version
	return adjusted
}

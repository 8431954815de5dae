package entity

import (
	_ "embed"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/modelcall"
	"github.com/tracefold/tracefold/internal/rules/spanmap"
)

// The depths of a span, by which the spans of a trace rank as sources of its fields.
const (
	depthRoot    = 0
	depthAppRoot = 1
	depthChild   = 2
)

// SpanSummary is what must be remembered of a span beside its row.
type SpanSummary struct {
	// Arrival, Position in the request and Digest rank the copies of a span. They are those of the highest copy.
	Arrival  row.Time `col:"arrival"`
	Position int      `col:"position"`
	Digest   uint64   `col:"digest"`
	// Depth is 0 for a span without a parent, 1 for the root of an application, and 2 for any other.
	Depth     uint8    `col:"depth"`
	StartTime row.Time `col:"start_time"`
	// Own are the trace fields that the span was sent with.
	Own SpanFields `col:"own"`
	// FormerStarts are start times that the span had before.
	FormerStarts []row.Time `col:"left"`
	// Size is the bytes of text in the row.
	Size int `col:"size"`
	// Unpriced marks a span that only wraps a model call.
	Unpriced bool `col:"unpriced"`
	// Call is the model call that the span reports, if any.
	Call *modelcall.Call `col:"call"`
	// Repeats is what the row leaves out because another span is counted for it. When that changes, the row is written
	// again.
	Repeats modelcall.Repeats `col:"repeats"`
	// Gaps are what the span leaves for its log records to fill.
	Gaps spanmap.Gaps `col:"gaps"`
	// Countable says that text from log records would have its tokens counted.
	Countable bool `col:"countable"`
	// Public is what the highest copy says of its trace.
	Public bool `col:"public"`
	// PublicSince is the arrival of the first copy that said "public". It is neverPublic if no copy has said so, and 0
	// in the summary of a release that did not note it.
	PublicSince row.Time `col:"public_since"`
	// InheritedHash is a hash of the trace fields and the flag edits in the row. When they change, the row is written
	// again.
	InheritedHash uint64 `col:"written"`
	// Version is the row's event_ts, or 0 if there has been no row.
	Version row.Time `col:"version"`
}

var (
	//go:embed span_summary.avsc
	spanSummarySchema string
	//go:embed span_summary_v1.avsc
	spanSummarySchemaV1 string
)

// SpanSummaries is the codec of the summaries of the kind "spans".
var SpanSummaries = avro.MustCodec[SpanSummary](spanSummarySchema, spanSummarySchemaV1)

func depthOf(event *row.Event) uint8 {
	switch {
	case event.ParentSpanID == "":
		return depthRoot
	case event.IsAppRoot:
		return depthAppRoot
	default:
		return depthChild
	}
}

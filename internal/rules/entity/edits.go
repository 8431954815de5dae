package entity

import (
	"encoding/binary"

	"github.com/cespare/xxhash/v2"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
)

// FlagEdit is the value that a person last gave a flag of a trace, and when. It is zero if nobody has.
type FlagEdit struct {
	Value bool
	At    row.Time
}

// FlagEdits is what people have done to the flags of a trace. Langfuse changes these in the events tables without a
// new version, so a row does not tell when that was.
type FlagEdits struct {
	Public, Bookmarked FlagEdit
}

// hash is 0 without edits. It is stored, so its definition must not change.
func (f FlagEdits) hash() uint64 {
	if f == (FlagEdits{}) {
		return 0
	}
	times := binary.LittleEndian.AppendUint64(make([]byte, 0, 16), uint64(f.Public.At))
	return xxhash.Sum64(binary.LittleEndian.AppendUint64(times, uint64(f.Bookmarked.At)))
}

// RecheckPointers returns the pointers that have a trace's rows brought up to its FlagEdits.
func RecheckPointers(projectID, traceID string, now row.Time) []avro.Pointer {
	return []avro.Pointer{
		{ProjectID: projectID, Kind: avro.KindTrace, EntityID: traceID, Arrival: now},
		{ProjectID: projectID, Kind: avro.KindSpans, EntityID: traceID, Arrival: now},
	}
}

// IsRecheck reports whether p is one of RecheckPointers. Its arrival is not that of an event.
func IsRecheck(p *avro.Pointer) bool {
	// A repricing has no events either, and nor has the replay of a refused copy, which asks for staging.
	asksNothingElse := p.Object == "" && len(p.Reprice) == 0 && !p.Staged
	return asksNothingElse && (p.Kind == avro.KindTrace || p.Kind == avro.KindSpans)
}

// HadRowBy reports whether the summary of a trace or a span vouches for a row whose first event arrived by a time.
func HadRowBy(summary *row.Summary, at row.Time) bool {
	if summary.Kind == avro.KindSpans {
		var span SpanSummary
		return SpanSummaries.Decode(summary.Data, &span) == nil && span.Version != 0 && span.Arrival <= at
	}
	var merged MergedSummary
	return MergedSummaries.Decode(summary.Data, &merged) == nil && merged.Live && merged.Created <= at
}

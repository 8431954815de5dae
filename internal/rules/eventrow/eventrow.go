// Package eventrow says what an observation becomes in events_full. It is pure.
//
// Propagation and backfill apply the same rule inside ClickHouse, so that payloads need not travel to us and back. A
// test in the package propagation keeps the two forms equal.
package eventrow

import (
	"cmp"
	"slices"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// PropagatedSuffix ends the source of a row that was copied from staging.
const PropagatedSuffix = "dual-write"

// FromStaged returns the span that a staging row becomes. trace is the live row of the span's trace, or nil if there
// is none. The span shares memory with both. Its EventBytes is left 0, since only ClickHouse measures that.
func FromStaged(staged *row.Staged, trace *row.Trace) row.Event {
	inherited := inheritable(trace)
	span := row.Event{
		ProjectID:           staged.ProjectID,
		TraceID:             staged.TraceID,
		SpanID:              staged.ID,
		StartTime:           staged.StartTime,
		EndTime:             staged.EndTime,
		Name:                staged.Name,
		Type:                staged.Type,
		Environment:         staged.Environment,
		Version:             row.Text(cmp.Or(staged.Version, inherited.Version)),
		Level:               staged.Level,
		StatusMessage:       row.Text(staged.StatusMessage),
		CompletionStartTime: staged.CompletionStartTime,
		Bookmarked:          inherited.Bookmarked && row.Text(staged.ParentObservationID) == "",
		Public:              inherited.Public,
		PromptID:            row.Text(staged.PromptID),
		PromptName:          row.Text(staged.PromptName),
		PromptVersion:       staged.PromptVersion,
		ModelID:             row.Text(staged.InternalModelID),
		ProvidedModelName:   row.Text(staged.ProvidedModelName),
		ModelParameters:     *cmp.Or(staged.ModelParameters, new("{}")),
		Input:               row.Text(staged.Input),
		Output:              row.Text(staged.Output),
		Source:              "ingestion-api-" + PropagatedSuffix,
		TraceFields: row.TraceFields{
			TraceName: inherited.Name,
			UserID:    row.Text(inherited.UserID),
			SessionID: row.Text(inherited.SessionID),
			Release:   row.Text(inherited.Release),
			Tags:      inherited.Tags,
		},
		Usage:       staged.Usage,
		Tools:       staged.Tools,
		Attribution: staged.Attribution,
		Stamps: row.Stamps{
			CreatedAt: staged.CreatedAt,
			UpdatedAt: max(staged.UpdatedAt, inherited.UpdatedAt),
			EventTS:   staged.EventTS,
		},
	}
	if _, isOTLP := staged.Metadata.Get("resourceAttributes"); isOTLP {
		span.Source = "otel-" + PropagatedSuffix
	}

	// The root stands for its trace. It has no parent, and it has the trace's metadata already.
	metadata := staged.Metadata
	rootID := entity.RootPrefix + staged.TraceID
	if staged.ID != rootID {
		span.ParentSpanID = *cmp.Or(staged.ParentObservationID, &rootID)
		metadata = slices.Concat(metadata, inherited.Metadata)
	}
	// A name may come twice. Readers take the first, which is the span's own.
	for _, entry := range metadata {
		span.MetadataNames = append(span.MetadataNames, entry.Key)
		span.MetadataValues = append(span.MetadataValues, entry.Value)
	}
	return span
}

// inheritable returns the trace without the fields that are too large to be copied into every span.
func inheritable(trace *row.Trace) row.Trace {
	if trace == nil {
		return row.Trace{}
	}
	small := *trace
	for _, field := range []**string{&small.UserID, &small.SessionID, &small.Release, &small.Version} {
		if len(row.Text(*field)) > entity.MaxInheritedBytes {
			*field = nil
		}
	}
	if entity.TagBytes(small.Tags) > entity.MaxInheritedBytes {
		small.Tags = nil
	}
	if MetadataBytes(small.Metadata) > entity.MaxInheritedMetadata {
		small.Metadata = nil
	}
	return small
}

// MetadataBytes is ClickHouse's byteSize of the map, which counts an offset for the map and for each string.
func MetadataBytes(metadata row.Map[string]) int {
	const offsetBytes = 8
	size := offsetBytes
	for _, entry := range metadata {
		size += 2*offsetBytes + len(entry.Key) + len(entry.Value)
	}
	return size
}

package entity

import (
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/batch"
	"github.com/tracefold/tracefold/internal/rules/otlp"
	"github.com/tracefold/tracefold/internal/rules/spanmap"
)

// Input is the events behind one pointer.
type Input struct {
	Pointer *avro.Pointer
	events  []batch.Event
	spans   []spanCopy
	logs    []otlp.LogRecord
	runItem *row.RunItem
}

// spanCopy is one sending of a span.
type spanCopy struct {
	spanmap.Mapped
	digest uint64
	from   *avro.Pointer
}

// Read decodes the payload that p points to, and reports how each event was adjusted. The input keeps the payload.
func Read(p *avro.Pointer, payload []byte, adjusted func(row.Adjustments)) (Input, error) {
	in := Input{Pointer: p}
	if p.Object == "" {
		return in, nil
	}
	if p.Kind == avro.KindRunItems {
		item, err := decodeRunItem(payload)
		return Input{Pointer: p, runItem: item}, err
	}
	if p.HasLogs() {
		var err error
		if in.logs, err = otlp.DecodeLogs(payload); err != nil {
			return in, fmt.Errorf("decode the log records: %w", err)
		}
		for i := 0; i < len(in.logs) && p.Kind == avro.KindObservationLogs; i++ {
			in.logs[i].TraceID = spanmap.LegacyID(in.logs[i].TraceID)
		}
		return in, nil
	}
	if p.Kind != avro.KindSpans {
		var err error
		if in.events, err = batch.Decode(payload); err != nil {
			return in, fmt.Errorf("decode the events: %w", err)
		}
		for i := range in.events {
			adjusted(in.events[i].Adjusted)
		}
		return in, nil
	}
	spans, err := otlp.Decode(payload)
	if err != nil {
		return in, fmt.Errorf("decode the spans: %w", err)
	}
	spanmap.DecodeMetadata(spans, p.Attribution)
	// The sender is part of a row, so a span that another key or SDK sends again is not the same.
	sender := attributionHash(p.Attribution)
	in.spans = make([]spanCopy, len(spans))
	for i := range spans {
		span := &in.spans[i]
		span.Mapped, span.digest, span.from = spanmap.Map(&spans[i], p.Arrival), spans[i].Digest^sender, p
		span.Row.ProjectID, span.Row.Attribution = p.ProjectID, p.Attribution
		span.Row.BlobStorageFilePath = p.Object + span.Marks.Fragment()
		span.Row.EventBytes = uint64(textBytes(&span.Row))
		adjusted(span.Adjusted)
	}
	return in, nil
}

func attributionHash(a row.Attribution) uint64 {
	return xxhash.Sum64String(a.APIKey + "\x00" + a.SDKName + "\x00" + a.SDKVersion)
}

// textBytes sums the columns of a span whose length is up to the client.
func textBytes(e *row.Event) int {
	size := len(e.Name) + len(e.StatusMessage) + len(e.ModelParameters) + len(e.Input) + len(e.Output) + len(e.ExperimentItemExpectedOutput)
	for _, texts := range [...][]string{
		e.MetadataNames, e.MetadataValues, e.ToolCalls, e.ToolCallNames,
		e.ExperimentMetadataNames, e.ExperimentMetadataValues, e.ExperimentItemMetadataNames, e.ExperimentItemMetadataValues,
	} {
		for _, text := range texts {
			size += len(text)
		}
	}
	for _, tool := range e.ToolDefinitions {
		size += len(tool.Key) + len(tool.Value)
	}
	return size
}

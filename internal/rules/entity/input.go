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

// Input is the events behind one pointer. At most one kind of events is set.
type Input struct {
	Pointer *avro.Pointer
	events  []batch.Event
	spans   []spanCopy
	logs    []otlp.LogRecord
	runItem *row.RunItem
}

// spanCopy is a span as one request has it.
type spanCopy struct {
	spanmap.Mapped
	digest uint64
	from   *avro.Pointer
}

// Read decodes the payload that a pointer points to, and reports how each event was adjusted.
// The input shares the memory of the payload.
func Read(pointer *avro.Pointer, payload []byte, adjusted func(row.Adjustments)) (input Input, err error) {
	input.Pointer = pointer
	switch {
	case pointer.Object == "":
	case pointer.Kind == avro.KindRunItems:
		input.runItem, err = decodeRunItem(payload)
	case pointer.HasLogs():
		input.logs, err = readLogs(pointer, payload)
	case pointer.Kind == avro.KindSpans:
		input.spans, err = readSpans(pointer, payload, adjusted)
	default:
		input.events, err = readEvents(payload, adjusted)
	}
	return input, err
}

func readLogs(pointer *avro.Pointer, payload []byte) ([]otlp.LogRecord, error) {
	records, err := otlp.DecodeLogs(payload)
	if err != nil {
		return nil, fmt.Errorf("decode the log records: %w", err)
	}
	if pointer.Kind == avro.KindObservationLogs {
		for i := range records {
			records[i].TraceID = spanmap.LegacyID(records[i].TraceID)
		}
	}
	return records, nil
}

func readEvents(payload []byte, adjusted func(row.Adjustments)) ([]batch.Event, error) {
	events, err := batch.Decode(payload)
	if err != nil {
		return nil, fmt.Errorf("decode the events: %w", err)
	}
	for i := range events {
		adjusted(events[i].Adjusted)
	}
	return events, nil
}

func readSpans(pointer *avro.Pointer, payload []byte, adjusted func(row.Adjustments)) ([]spanCopy, error) {
	spans, err := otlp.Decode(payload)
	if err != nil {
		return nil, fmt.Errorf("decode the spans: %w", err)
	}
	spanmap.DecodeMetadata(spans, pointer.Attribution)
	// The sender is part of a row, so a span that another key or SDK sends again is not the same.
	senderHash := attributionHash(pointer.Attribution)
	copies := make([]spanCopy, len(spans))
	for i := range spans {
		sent := &copies[i]
		sent.Mapped = spanmap.Map(&spans[i], pointer.Arrival)
		sent.digest = spans[i].Digest ^ senderHash
		sent.from = pointer
		sent.Row.ProjectID = pointer.ProjectID
		sent.Row.Attribution = pointer.Attribution
		sent.Row.BlobStorageFilePath = pointer.Object + sent.Marks.Fragment()
		sent.Row.EventBytes = uint64(textBytes(&sent.Row))
		adjusted(sent.Adjusted)
	}
	return copies, nil
}

func attributionHash(a row.Attribution) uint64 {
	return xxhash.Sum64String(a.APIKey + "\x00" + a.SDKName + "\x00" + a.SDKVersion)
}

// textBytes sums the columns of a span whose length is up to the client.
func textBytes(e *row.Event) int {
	size := sumLengths(e.Name, e.StatusMessage, e.ModelParameters, e.Input, e.Output, e.ExperimentItemExpectedOutput)
	size += sumLengths(e.MetadataNames...) + sumLengths(e.MetadataValues...)
	size += sumLengths(e.ToolCallNames...) + sumLengths(e.ToolCalls...)
	size += sumLengths(e.ExperimentMetadataNames...) + sumLengths(e.ExperimentMetadataValues...)
	size += sumLengths(e.ExperimentItemMetadataNames...) + sumLengths(e.ExperimentItemMetadataValues...)
	for _, tool := range e.ToolDefinitions {
		size += sumLengths(tool.Key, tool.Value)
	}
	return size
}

func sumLengths(texts ...string) (size int) {
	for _, text := range texts {
		size += len(text)
	}
	return size
}

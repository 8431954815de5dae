package api

import (
	"errors"
	"net/http"
	"time"

	"github.com/tracefold/tracefold/api/mask"
	"github.com/tracefold/tracefold/internal/base/chunk"
	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/batch"
	"github.com/tracefold/tracefold/internal/rules/otlp"
)

// maskedAtOnce is the weight of the batch events that are masked together.
const maskedAtOnce = 8 << 20

var errDropped = &batch.Invalid{Issues: []batch.Issue{
	{Code: "custom", Path: []string{}, Message: "the event was dropped by masking"},
}}

// setCallbackDeadline makes the masking callback, if there is one, share the call's time with the steps after it.
func (in *ingestion) setCallbackDeadline(c *call, bodyBytes int) {
	if in.masker != nil && in.masker.HasCallback() {
		c.setDeadline(time.Now().Add(answerTimeout + 2*extraTime(bodyBytes)))
	}
}

func (c *call) maskRequest() *mask.Request {
	return &mask.Request{
		OrgID:     c.project.Organization.ID,
		ProjectID: c.project.ID,
		Header:    c.Request.Header,
		Sender:    c.Attribution,
		MaxBytes:  c.gate.limits.expandedBytes(),
		Compute:   c.compute,
		Hold:      c.hold,
	}
}

func (in *ingestion) maskExport(c *call, export *otlp.Export) (*otlp.Export, error) {
	if in.masker == nil {
		return export, nil
	}
	// Every payload may be written anew, and one trace at a time is decoded.
	decoding := 0
	for _, trace := range export.Traces {
		decoding = max(decoding, decodedSpanMemory*trace.Spans+trace.PartsWeight())
	}
	var masked *otlp.Export
	err := c.borrow(payloadBytes(export.Traces)+decoding, func() (err error) {
		masked, err = in.masker.Spans(c.ctx, c.maskRequest(), export)
		return err
	})
	if err != nil {
		return nil, c.gate.limits.explainExpansion(err)
	}
	in.count(signalProtocols[export.Signal], "refused", masked.Rejected-export.Rejected)
	return masked, nil
}

// maskEvents returns the events as they may be stored. It rejects each that masking has dropped or left invalid.
func (in *ingestion) maskEvents(c *call, events []batch.Accepted, request eventRequest) ([]batch.Accepted, error) {
	if in.masker == nil || len(events) == 0 {
		return events, nil
	}
	valid := make([]batch.Accepted, 0, len(events))
	for part := range chunk.ByWeight(events, maskedAtOnce, func(event batch.Accepted) int { return event.Weight }) {
		err := c.borrow(maskingMemory(part), func() error {
			masked, err := in.maskPart(c, part, request)
			valid = append(valid, masked...)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return valid, nil
}

// maskingMemory is what it takes to show events as spans, and to make events of those again.
func maskingMemory(events []batch.Accepted) (memory int) {
	for i := range events {
		size := len(events[i].JSON)
		memory += 2*size + memoryPerWeight*(events[i].Weight-size)
	}
	return memory
}

func (in *ingestion) maskPart(c *call, events []batch.Accepted, request eventRequest) ([]batch.Accepted, error) {
	masked, err := in.masker.Events(c.ctx, c.maskRequest(), events)
	if err != nil {
		return nil, c.gate.limits.explainExpansion(err)
	}
	valid, _, err := in.validate(c, func(rules batch.Rules) ([]batch.Accepted, error) {
		valid := make([]batch.Accepted, 0, len(events))
		for i, event := range masked {
			accepted, err := acceptMasked(event, rules)
			if err != nil {
				request.reject(events[i], err)
				continue
			}
			valid = append(valid, accepted)
		}
		return valid, nil
	})
	return valid, err
}

// acceptMasked validates an event again. Its error tells the client that the fault was not in what the client sent.
func acceptMasked(event jsonv.Value, rules batch.Rules) (batch.Accepted, error) {
	if !event.Present() {
		return batch.Accepted{}, errDropped
	}
	accepted, err := batch.Accept(event, rules)
	if invalid, ok := errors.AsType[*batch.Invalid](err); ok {
		for i := range invalid.Issues {
			invalid.Issues[i].Message = "after masking, " + invalid.Issues[i].Message
		}
	}
	return accepted, err
}

// maskRunItem masks the texts of a run and of its item, by showing each as an observation of the batch API.
func (in *ingestion) maskRunItem(c *call, item *row.RunItem, request *runItemRequest) error {
	if in.masker == nil {
		return nil
	}
	var itemMetadata []jsonv.Member
	for _, entry := range item.ItemMetadata {
		itemMetadata = append(itemMetadata, jsonv.Member{Key: entry.Key, Value: jsonv.NewString(entry.Value)})
	}
	masked, err := in.masker.Events(c.ctx, c.maskRequest(), []batch.Accepted{
		asObservation(item, "dataset-run", request.run.Description, nil, request.metadata),
		asObservation(item, "dataset-item", item.ItemInput, item.ItemExpectedOutput, jsonv.NewObject(itemMetadata...)),
	})
	if err != nil {
		return c.gate.limits.explainExpansion(err)
	}
	if !masked[0].Present() || !masked[1].Present() {
		return refuse(http.StatusBadRequest, "The run item was dropped by masking.")
	}
	maskedRun := masked[0].Get("body")
	request.run.Description = optionalText(maskedRun.Get("input"))
	request.metadata = maskedRun.Get("metadata")

	maskedItem := masked[1].Get("body")
	item.ItemInput = optionalText(maskedItem.Get("input"))
	item.ItemExpectedOutput = optionalText(maskedItem.Get("output"))
	item.ItemMetadata = nil
	for _, member := range maskedItem.Get("metadata").Members() {
		item.ItemMetadata = append(item.ItemMetadata, row.Entry[string]{Key: member.Key, Value: member.Value.Text()})
	}
	return nil
}

func asObservation(item *row.RunItem, name string, input, output *string, metadata jsonv.Value) batch.Accepted {
	body := jsonv.NewObject().With("name", jsonv.NewString(name)).With("metadata", metadata)
	if input != nil {
		body = body.With("input", jsonv.NewString(*input))
	}
	if output != nil {
		body = body.With("output", jsonv.NewString(*output))
	}
	event := jsonv.NewObject().With("type", jsonv.NewString("span-create")).With("body", body)
	return batch.Accepted{Kind: batch.Observation, TraceID: item.TraceID, Time: item.CreatedAt, JSON: event.JSON()}
}

func optionalText(value jsonv.Value) *string {
	if !value.IsSet() {
		return nil
	}
	return new(value.Text())
}

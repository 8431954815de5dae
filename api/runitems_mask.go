package api

import (
	"net/http"
	"slices"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/batch"
)

// maskRunItem masks the texts of a run and of its item, by showing each as an observation of the batch API.
func (s *Server) maskRunItem(c *call, item *row.RunItem, asked *runItemRequest) error {
	if s.Mask == nil {
		return nil
	}
	show := func(name string, input, output *string, metadata jsonv.Value) batch.Accepted {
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
	var members []jsonv.Member
	for _, entry := range item.ItemMetadata {
		members = append(members, jsonv.Member{Key: entry.Key, Value: jsonv.NewString(entry.Value)})
	}
	masked, err := s.Mask.Events(c.Request.Context(), s.maskRequest(c), []batch.Accepted{
		show("dataset-run", asked.run.Description, nil, asked.metadata),
		show("dataset-item", item.ItemInput, item.ItemExpectedOutput, jsonv.NewObject(members...)),
	})
	if err != nil {
		return s.maskingError(err)
	}
	if slices.ContainsFunc(masked, func(event jsonv.Value) bool { return !event.Present() }) {
		return refuse(http.StatusBadRequest, "The run item was dropped by masking.")
	}
	run, itemBody := masked[0].Get("body"), masked[1].Get("body")
	asked.run.Description, asked.metadata = optionalText(run.Get("input")), run.Get("metadata")
	item.ItemInput, item.ItemExpectedOutput, item.ItemMetadata = optionalText(itemBody.Get("input")), optionalText(itemBody.Get("output")), nil
	for _, m := range itemBody.Get("metadata").Members() {
		item.ItemMetadata = append(item.ItemMetadata, row.Entry[string]{Key: m.Key, Value: m.Value.Text()})
	}
	return nil
}

func optionalText(v jsonv.Value) *string {
	if !v.IsSet() {
		return nil
	}
	return new(v.Text())
}

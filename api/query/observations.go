package query

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// Version 1 of the observations shows only what was sent as an observation. The span that is made of a trace of the
// batch API is neither listed nor shown as a parent.

const (
	// headerColumns are all those of an observation but its content.
	headerColumns = `project_id, trace_id, span_id, parent_span_id, type, name, environment, version, level,
		status_message, start_time, end_time, completion_start_time, created_at, updated_at,
		provided_model_name, model_id, model_parameters, prompt_id, prompt_name, prompt_version,
		usage_details, cost_details, usage_pricing_tier_id, usage_pricing_tier_name`
	contentColumns     = "input, output, " + metadataColumns
	observationColumns = headerColumns + ", " + contentColumns
)

var observationFilters = func() map[string]column {
	const parent = "if(parent_span_id = concat('" + entity.RootPrefix + "', trace_id), '', parent_span_id)"
	columns := maps.Clone(spanColumns)
	columns["parentObservationId"] = optional(parent)
	columns["hasParentObservation"] = boolean(parent + " != ''")
	columns["isRootObservation"] = boolean(parent + " = '' OR is_app_root")
	return columns
}()

func listObservations(ctx context.Context, r *request) (any, error) {
	keys, meta, err := fetchPage[row.SpanKey](ctx, r, spanKeyColumns,
		"events FINAL WHERE "+all(r.inProject, "NOT "+isTraceSpan, r.spanFilter(observationFilters)), newestFirst)
	if err != nil {
		return nil, err
	}
	spans, err := spansAt(ctx, r, keys, observationColumns, all())
	return object{"data": mapped(spans, r.observation), "meta": meta}, err
}

// getObservation gives the newest, where several traces have a span with that id.
func getObservation(ctx context.Context, r *request) (any, error) {
	spans, err := newestSpans(ctx, r, nil, 1, observationColumns, "span_id = "+r.parameters.Text(r.ID))
	if err != nil {
		return nil, err
	}
	if len(spans) == 0 {
		return nil, refuse(http.StatusNotFound, "The project has no observation with this id.")
	}
	return r.observation(&spans[0]), nil
}

// observation is a struct because one trace may have tens of thousands.
type observation struct {
	ID                   string                 `json:"id"`
	TraceID              string                 `json:"traceId"`
	ParentObservationID  *string                `json:"parentObservationId"`
	ProjectID            string                 `json:"projectId"`
	Type                 string                 `json:"type"`
	Name                 *string                `json:"name"`
	Environment          string                 `json:"environment"`
	Version              *string                `json:"version"`
	Level                string                 `json:"level"`
	StatusMessage        *string                `json:"statusMessage"`
	StartTime            jsonTime               `json:"startTime"`
	EndTime              *jsonTime              `json:"endTime"`
	CompletionStartTime  *jsonTime              `json:"completionStartTime"`
	CreatedAt            jsonTime               `json:"createdAt"`
	UpdatedAt            jsonTime               `json:"updatedAt"`
	Latency              *float64               `json:"latency"`
	TimeToFirstToken     *float64               `json:"timeToFirstToken"`
	Input                any                    `json:"input"`
	Output               any                    `json:"output"`
	Metadata             object                 `json:"metadata"`
	Model                *string                `json:"model"`
	ModelID              *string                `json:"modelId"`
	ModelParameters      any                    `json:"modelParameters"`
	InputPrice           *json.Number           `json:"inputPrice"`
	OutputPrice          *json.Number           `json:"outputPrice"`
	TotalPrice           *json.Number           `json:"totalPrice"`
	PromptID             *string                `json:"promptId"`
	PromptName           *string                `json:"promptName"`
	PromptVersion        *uint16                `json:"promptVersion"`
	UsageDetails         map[string]uint64      `json:"usageDetails"`
	Usage                legacyUsage            `json:"usage"`
	Unit                 string                 `json:"unit"`
	PromptTokens         json.Number            `json:"promptTokens"`
	CompletionTokens     json.Number            `json:"completionTokens"`
	TotalTokens          uint64                 `json:"totalTokens"`
	UsagePricingTierID   *string                `json:"usagePricingTierId"`
	UsagePricingTierName *string                `json:"usagePricingTierName"`
	CostDetails          map[string]json.Number `json:"costDetails"`
	CalculatedInputCost  *json.Number           `json:"calculatedInputCost"`
	CalculatedOutputCost *json.Number           `json:"calculatedOutputCost"`
	CalculatedTotalCost  json.Number            `json:"calculatedTotalCost"`
}

type legacyUsage struct {
	Input  json.Number `json:"input"`
	Output json.Number `json:"output"`
	Total  uint64      `json:"total"`
	Unit   string      `json:"unit"`
}

func (r *request) observation(e *row.Event) *observation {
	usage := legacyUsage{sideTokens(e, "input"), sideTokens(e, "output"), totalOf(e.UsageDetails), "TOKENS"}
	price := func(usage string) *json.Number { return (*json.Number)(orNull(r.price(e, usage))) }
	metadata, _ := metadataOf(e)
	o := &observation{
		ID: e.SpanID, TraceID: e.TraceID, ParentObservationID: orNull(e.ParentSpanID), ProjectID: e.ProjectID,
		Type: e.Type, Name: orNull(e.Name), Environment: e.Environment, Version: orNull(e.Version),
		Level: e.Level, StatusMessage: orNull(e.StatusMessage),

		StartTime: jsonTime(e.StartTime), EndTime: (*jsonTime)(e.EndTime), Latency: elapsed(e.StartTime, e.EndTime),
		CompletionStartTime: (*jsonTime)(e.CompletionStartTime),
		TimeToFirstToken:    elapsed(e.StartTime, e.CompletionStartTime),
		CreatedAt:           jsonTime(e.CreatedAt), UpdatedAt: jsonTime(e.UpdatedAt),

		Input: parsed(e.Input), Output: parsed(e.Output), Metadata: nested(metadata),
		Model: orNull(e.ProvidedModelName), ModelID: orNull(e.ModelID), ModelParameters: parsed(e.ModelParameters),
		PromptID: orNull(e.PromptID), PromptName: orNull(e.PromptName), PromptVersion: e.PromptVersion,

		UsageDetails: entries(e.UsageDetails, same), Usage: usage, Unit: usage.Unit,
		PromptTokens: usage.Input, CompletionTokens: usage.Output, TotalTokens: usage.Total,
		InputPrice: price("input"), OutputPrice: price("output"), TotalPrice: price("total"),
		UsagePricingTierID: e.PricingTierID, UsagePricingTierName: e.PricingTierName,

		CostDetails:          entries(e.CostDetails, dollars),
		CalculatedInputCost:  sideCost(e, "input"),
		CalculatedOutputCost: sideCost(e, "output"),
		CalculatedTotalCost:  dollars(totalOf(e.CostDetails)),
	}
	if e.ParentSpanID == entity.RootPrefix+e.TraceID {
		o.ParentObservationID = nil
	}
	return o
}

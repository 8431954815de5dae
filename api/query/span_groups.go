package query

import (
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/filter"
)

// spanGroup is the keys of an item that a client chooses together, under the parameter "fields".
type spanGroup struct {
	name    string
	columns string
	show    func(*request, *row.Event) object
}

// spanGroups starts with the group that is always shown, because the others may overwrite its keys.
var spanGroups = []spanGroup{
	{"core", "project_id, trace_id, span_id, parent_span_id, type, start_time, end_time", showCore},
	{
		"basic",
		"name, level, status_message, version, environment, bookmarked, public, user_id, session_id, is_app_root",
		showBasic,
	},
	{"time", "completion_start_time, created_at, updated_at", showTimes},
	{"io", "input, output", func(_ *request, e *row.Event) object {
		return object{"input": orNull(e.Input), "output": orNull(e.Output)}
	}},
	{"metadata", metadataColumns, func(_ *request, e *row.Event) object {
		metadata, _ := metadataOf(e)
		return object{"metadata": flat(metadata)}
	}},
	{"model", "provided_model_name, model_id, model_parameters", showModel},
	{"usage", "usage_details, cost_details, usage_pricing_tier_id, usage_pricing_tier_name", showUsage},
	{"prompt", "prompt_id, prompt_name, prompt_version", func(_ *request, e *row.Event) object {
		return object{"promptId": e.PromptID, "promptName": e.PromptName, "promptVersion": e.PromptVersion}
	}},
	{"metrics", "completion_start_time", func(*request, *row.Event) object { return nil }},
	{"trace_context", "tags, release, trace_name", func(_ *request, e *row.Event) object {
		return object{"tags": orEmpty(e.Tags), "release": e.Release, "traceName": orNull(e.TraceName)}
	}},
}

// columnsOf lists each column of the groups once.
func columnsOf(groups []spanGroup) string {
	var columns []string
	for _, group := range groups {
		columns = append(columns, strings.Split(group.columns, ", ")...)
	}
	slices.Sort(columns)
	return strings.Join(slices.Compact(columns), ", ")
}

func showCore(_ *request, e *row.Event) object {
	return object{
		"id": e.SpanID, "traceId": e.TraceID, "projectId": e.ProjectID, "parentObservationId": orNull(e.ParentSpanID),
		"type": e.Type, "startTime": jsonTime(e.StartTime), "endTime": (*jsonTime)(e.EndTime),
		"latency": elapsed(e.StartTime, e.EndTime),
		// These have values only if another group has read their columns.
		"timeToFirstToken": elapsed(e.StartTime, e.CompletionStartTime), "modelId": orNull(e.ModelID),
		"inputPrice": nil, "outputPrice": nil, "totalPrice": nil,
	}
}

func showBasic(_ *request, e *row.Event) object {
	return object{
		"name": e.Name, "level": e.Level, "statusMessage": e.StatusMessage, "version": e.Version,
		"environment": e.Environment, "bookmarked": e.Bookmarked, "public": e.Public,
		"userId": e.UserID, "sessionId": e.SessionID, "isRootObservation": filter.IsRoot(e),
	}
}

func showTimes(_ *request, e *row.Event) object {
	return object{
		"completionStartTime": (*jsonTime)(e.CompletionStartTime),
		"createdAt":           jsonTime(e.CreatedAt),
		"updatedAt":           jsonTime(e.UpdatedAt),
	}
}

func showModel(r *request, e *row.Event) object {
	return object{
		"model":             e.ProvidedModelName,
		"providedModelName": e.ProvidedModelName,
		"internalModelId":   e.ModelID,
		"modelParameters":   parsed(e.ModelParameters),
		"inputPrice":        orNull(r.price(e, "input")),
		"outputPrice":       orNull(r.price(e, "output")),
		"totalPrice":        orNull(r.price(e, "total")),
	}
}

func showUsage(_ *request, e *row.Event) object {
	return object{
		"usageDetails":         entries(e.UsageDetails, same),
		"inputUsage":           sideTokens(e, "input"),
		"outputUsage":          sideTokens(e, "output"),
		"totalUsage":           totalOf(e.UsageDetails),
		"costDetails":          entries(e.CostDetails, dollars),
		"inputCost":            sideCost(e, "input"),
		"outputCost":           sideCost(e, "output"),
		"totalCost":            dollars(totalOf(e.CostDetails)),
		"usagePricingTierId":   e.PricingTierID,
		"usagePricingTierName": e.PricingTierName,
	}
}

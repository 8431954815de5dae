package query

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/pipeline/state"
	"github.com/tracefold/tracefold/internal/rules/entity"
	"github.com/tracefold/tracefold/internal/rules/filter"
)

const (
	// newestFirst begins with the minute, which lets ClickHouse read backwards and stop early.
	newestFirst  = "toStartOfMinute(start_time) DESC, start_time DESC, xxHash32(trace_id) DESC, span_id DESC"
	placeColumns = "project_id, trace_id AS id, span_id AS label, start_time AS time"
)

var (
	spanTypes = []string{"SPAN", "GENERATION", "EVENT", "AGENT", "TOOL", "CHAIN", "RETRIEVER", "EVALUATOR", "EMBEDDING", "GUARDRAIL"}
	levels    = []string{"DEBUG", "DEFAULT", "WARNING", "ERROR"}
)

// spanFilter reads the conditions that both versions of the list of observations take.
func (r *request) spanFilter(columns map[string]column) string {
	f := r.filter(columns,
		r.equal("name", "userId", "sessionId", "traceId", "version", "parentObservationId"), r.anyOf("environment"),
		among("type", r.choices("type", spanTypes...)), among("level", r.choices("level", levels...)),
		r.flag("isRootObservation"), r.between("startTime", "fromStartTime", "toStartTime"),
	)
	return r.where(f, withTraceName(columns, f))
}

// spansAt returns the live spans at places that meet a condition, newest first.
func spansAt(ctx context.Context, r *request, places []entity.Place, columns, condition string) ([]row.Event, error) {
	if len(places) == 0 {
		return nil, nil
	}
	return fetch[row.Event](ctx, r, fmt.Sprintf("SELECT %s FROM events FINAL PREWHERE %s AND (%s) IN (SELECT %s FROM places) WHERE %s ORDER BY %s",
		columns, r.ours, state.SpanKey("trace_id", "span_id", "start_time"), state.SpanKey("id", "label", "time"), condition, newestFirst,
	), clickhouse.NewTable("places", places))
}

// spanCursor is the last span of a page.
type spanCursor struct {
	StartTime time.Time `json:"lastStartTimeTo"`
	TraceID   string    `json:"lastTraceId"`
	ID        string    `json:"lastId"`
}

// readCursor takes either alphabet of base64, also where a + has become a space on its way. It is nil on the first page.
func readCursor[T any](r *request) *T {
	text := strings.NewReplacer("-", "+", " ", "+", "_", "/", "=", "").Replace(r.Values.Get("cursor"))
	if text == "" {
		return nil
	}
	cursor := new(T)
	if data, err := base64.RawStdEncoding.DecodeString(text); err != nil || json.Unmarshal(data, cursor) != nil {
		r.reject("", "The cursor is not one that this route gave.")
	}
	return cursor
}

func writeCursor(encoding *base64.Encoding, cursor any) string {
	data, _ := json.Marshal(cursor) // Its fields are texts and times within the years that JSON can spell.
	return encoding.EncodeToString(data)
}

func (r *request) below(c *spanCursor) string {
	if c == nil {
		return "1"
	}
	if c.StartTime.IsZero() {
		r.reject("", "The cursor is not one that this route gave.")
	}
	return fmt.Sprintf("start_time <= %[1]s AND (start_time, xxHash32(trace_id), span_id) < (%[1]s, xxHash32(%[2]s), %[3]s)",
		clickhouse.Time(row.TimeOf(c.StartTime).Clamp(new(row.Adjustments))), r.bound.Text(c.TraceID), r.bound.Text(c.ID))
}

// newestSpans returns the first count live spans below a cursor that meet a condition, or more.
//
// FINAL cannot stop early. So candidates are found without it, among all versions, and are then judged by the live one.
func newestSpans(ctx context.Context, r *request, cursor *spanCursor, count int, columns, condition string) (spans []row.Event, err error) {
	for asked := count; len(spans) < count; asked = min(2*asked, 2000) {
		places, err := fetch[entity.Place](ctx, r, fmt.Sprintf("SELECT %s FROM events WHERE %s ORDER BY %s LIMIT %d",
			placeColumns, all(r.ours, r.below(cursor), condition), newestFirst, asked))
		if err != nil {
			return nil, err
		}
		live, err := spansAt(ctx, r, places, columns, condition)
		if spans = append(spans, live...); err != nil || len(places) < asked {
			return spans, err
		}
		last := places[len(places)-1]
		cursor = &spanCursor{last.Time.Std(), last.ID, last.Label}
	}
	return spans, nil
}

// listSpans is version 2 of the list of observations.
func listSpans(ctx context.Context, r *request) (any, error) {
	if slices.Contains(r.choices("parseIoAsJson", "true", "false"), "true") {
		r.reject("parseIoAsJson", "must be false: input and output are returned as they are stored")
	}
	chosen := r.groups(slices.Collect(maps.Keys(spanGroups)), "basic")
	groups, columns := []spanGroup{spanGroups["core"]}, []string{spanGroups["core"].columns}
	for name, group := range spanGroups {
		if chosen[name] && name != "core" {
			groups, columns = append(groups, group), append(columns, group.columns)
		}
	}
	names := slices.Compact(slices.Sorted(strings.FieldsSeq(strings.Join(columns, " "))))
	limit := r.number("limit", 50, 0, 1000)
	spans, err := newestSpans(ctx, r, readCursor[spanCursor](r), limit+1, strings.Join(names, ", "), r.spanFilter(spanColumns))
	if err == nil && chosen["trace_context"] {
		err = fillTraceNames(ctx, r, spans)
	}
	if err != nil {
		return nil, err
	}
	meta := object{}
	if len(spans) > limit && limit > 0 {
		last := &spans[limit-1]
		meta["cursor"] = writeCursor(base64.StdEncoding, spanCursor{last.StartTime.Std(), last.TraceID, last.SpanID})
	}
	return object{"meta": meta, "data": mapped(spans[:min(len(spans), limit)], func(e *row.Event) object {
		item := object{}
		for _, group := range groups {
			maps.Copy(item, group.show(r, e))
		}
		return item
	})}, nil
}

// spanGroup is some of the keys of an item, with the columns that they need.
type spanGroup struct {
	columns string
	show    func(*request, *row.Event) object
}

var spanGroups = map[string]spanGroup{
	"core": {"project_id trace_id span_id parent_span_id type start_time end_time", func(_ *request, e *row.Event) object {
		return object{
			"id": e.SpanID, "traceId": e.TraceID, "projectId": e.ProjectID, "parentObservationId": orNull(e.ParentSpanID), "type": e.Type,
			"startTime": stamp(e.StartTime), "endTime": (*stamp)(e.EndTime), "latency": elapsed(e.StartTime, e.EndTime),
			// These have values if their columns were read.
			"timeToFirstToken": elapsed(e.StartTime, e.CompletionStartTime), "modelId": orNull(e.ModelID),
			"inputPrice": nil, "outputPrice": nil, "totalPrice": nil,
		}
	}},
	"basic": {"name level status_message version environment bookmarked public user_id session_id is_app_root", func(_ *request, e *row.Event) object {
		return object{
			"name": e.Name, "level": e.Level, "statusMessage": e.StatusMessage, "version": e.Version, "environment": e.Environment,
			"bookmarked": e.Bookmarked, "public": e.Public, "userId": e.UserID, "sessionId": e.SessionID, "isRootObservation": filter.IsRoot(e),
		}
	}},
	"time": {"completion_start_time created_at updated_at", func(_ *request, e *row.Event) object {
		return object{"completionStartTime": (*stamp)(e.CompletionStartTime), "createdAt": stamp(e.CreatedAt), "updatedAt": stamp(e.UpdatedAt)}
	}},
	"io": {"input output", func(_ *request, e *row.Event) object {
		return object{"input": orNull(e.Input), "output": orNull(e.Output)}
	}},
	"metadata": {strings.ReplaceAll(metadataColumns, ",", ""), func(_ *request, e *row.Event) object {
		metadata, _ := metadataOf(e)
		return object{"metadata": flat(metadata)}
	}},
	"model": {"provided_model_name model_id model_parameters", func(r *request, e *row.Event) object {
		return object{
			"model": e.ProvidedModelName, "providedModelName": e.ProvidedModelName, "internalModelId": e.ModelID, "modelParameters": parsed(e.ModelParameters),
			"inputPrice": orNull(r.price(e, "input")), "outputPrice": orNull(r.price(e, "output")), "totalPrice": orNull(r.price(e, "total")),
		}
	}},
	"usage": {"usage_details cost_details usage_pricing_tier_id usage_pricing_tier_name", func(_ *request, e *row.Event) object {
		return object{
			"usageDetails": entries(e.UsageDetails, same), "costDetails": entries(e.CostDetails, dollars),
			"inputUsage": sideTokens(e, "input"), "outputUsage": sideTokens(e, "output"), "totalUsage": totalOf(e.UsageDetails),
			"inputCost": sideCost(e, "input"), "outputCost": sideCost(e, "output"), "totalCost": dollars(totalOf(e.CostDetails)),
			"usagePricingTierId": e.PricingTierID, "usagePricingTierName": e.PricingTierName,
		}
	}},
	"prompt": {"prompt_id prompt_name prompt_version", func(_ *request, e *row.Event) object {
		return object{"promptId": e.PromptID, "promptName": e.PromptName, "promptVersion": e.PromptVersion}
	}},
	"metrics": {"completion_start_time", func(*request, *row.Event) object { return nil }},
	"trace_context": {"tags release trace_name", func(_ *request, e *row.Event) object {
		return object{"tags": orEmpty(e.Tags), "release": e.Release, "traceName": orNull(e.TraceName)}
	}},
}

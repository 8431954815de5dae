package query

import (
	"context"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/filter"
)

const (
	scoreFields = `id, project_id, timestamp, environment, trace_id, session_id, dataset_run_id, observation_id,
		name, value, source, comment, metadata, author_user_id, config_id, data_type, string_value, long_string_value,
		queue_id, execution_trace_id, created_at, updated_at`
	newestScoreFirst = "timestamp DESC, id DESC"
)

var (
	scoreSources = []string{"API", "EVAL", "ANNOTATION"}
	scoreTypes   = []string{"NUMERIC", "BOOLEAN", "CATEGORICAL", "TEXT", "CORRECTION"}
)

var scoreColumns = map[string]column{
	"id":            text("id"),
	"name":          text("name"),
	"source":        text("source"),
	"dataType":      text("data_type"),
	"environment":   text("environment"),
	"traceId":       optional("trace_id"),
	"observationId": optional("observation_id"),
	"sessionId":     optional("session_id"),
	"datasetRunId":  optional("dataset_run_id"),
	"configId":      optional("config_id"),
	"queueId":       optional("queue_id"),
	"authorUserId":  optional("author_user_id"),
	"comment":       optional("comment"),
	"stringValue":   optional("string_value"),
	"value":         number("value"),
	"timestamp":     datetime("timestamp"),
	"metadata":      {kind: filter.MetadataColumn, test: testMetadataMap},
}

// commonScoreFilter reads the parameters that mean the same in every version.
func (r *request) commonScoreFilter() filter.Filter {
	return slices.Concat(
		r.anyOf("environment", "observationId"),
		r.between("timestamp", "fromTimestamp", "toTimestamp"),
		among("source", r.choices("source", scoreSources...)),
		among("dataType", r.choices("dataType", scoreTypes...)),
	)
}

// compare tests a score's value against a parameter that is a number, if the request has that parameter.
func (r *request) compare(name string, operator filter.Operator) filter.Filter {
	text := r.Values.Get(name)
	if text == "" {
		return nil
	}
	return filter.Filter{{Type: filter.Number, Column: "value", Operator: operator, Number: r.finite(name, text)}}
}

func (r *request) finite(name, text string) float64 {
	value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
		r.reject(name, "must be a number")
		return 0
	}
	return value
}

// pagedScores is version 1 or 2 of the scores, which differ in the scores that they show.
type pagedScores struct{ shown string }

var (
	scoresV1 = pagedScores{"trace_id != '' AND data_type != 'CORRECTION'"}
	scoresV2 = pagedScores{"1"}
)

func (v pagedScores) list(ctx context.Context, r *request) (any, error) {
	byValue := r.compare("value", filter.Equal)
	for _, operator := range r.choices("operator", "<", ">", "<=", ">=", "!=", "=") {
		byValue = r.compare("value", filter.Operator(operator))
	}
	f := r.filter(scoreColumns, r.commonScoreFilter(), byValue, among("id", r.list("scoreIds")),
		r.equal("name", "configId", "queueId", "traceId", "sessionId", "datasetRunId"))
	groups := r.groups([]string{"score", "trace"}, "score", "trace")
	byTrace := slices.Concat(r.equal("userId"), allOf("tags", r.list("traceTags")))
	if !groups["score"] || (len(byTrace) > 0 && !groups["trace"]) {
		r.reject("fields", "must have score, and also trace where userId or traceTags is given")
	}
	conditions := []string{r.inProject, v.shown, r.where(f, scoreColumns)}
	// A score may come any time after its trace.
	spans := periodOf(f, "timestamp").widen(always.to, scoreToTrace)
	if len(byTrace) > 0 {
		traces := r.tracesWhere(byTrace, traceColumns(always), spans)
		conditions = append(conditions, "trace_id IN (SELECT trace_id FROM "+traces+")")
	}
	from := "scores FINAL WHERE " + all(conditions...)
	scores, meta, err := fetchPage[row.Score](ctx, r, scoreFields, from, newestScoreFirst)
	items := mapped(scores, showScore)
	if err == nil && groups["trace"] && !r.NoEvents {
		err = addTraces(ctx, r, scores, items, spans)
	}
	return object{"data": items, "meta": meta}, err
}

func addTraces(ctx context.Context, r *request, scores []row.Score, items []object, spans period) error {
	ids := mapped(scores, func(s *row.Score) string { return row.Text(s.TraceID) })
	set, err := loadTraces(ctx, r, ids, always, spans)
	byID := set.byID()
	for i, id := range ids {
		items[i]["trace"] = nil
		if t := byID[id]; t != nil {
			items[i]["trace"] = object{
				"userId": orNull(t.UserID), "sessionId": orNull(t.SessionID),
				"tags": orEmpty(t.Tags), "environment": t.Environment,
			}
		}
	}
	return err
}

func (v pagedScores) get(ctx context.Context, r *request) (any, error) {
	sql := fmt.Sprintf("SELECT %s FROM scores FINAL WHERE %s ORDER BY event_ts DESC LIMIT 1",
		scoreFields, all(r.inProject, v.shown, "id = "+r.parameters.Text(r.ID)))
	scores, err := fetch[row.Score](ctx, r, sql)
	if err != nil {
		return nil, err
	}
	if len(scores) == 0 {
		return nil, refuse(http.StatusNotFound, "The project has no score with this id.")
	}
	return showScore(&scores[0]), nil
}

// scoreText is the value of a score that is not a number.
func scoreText(s *row.Score) string {
	if s.DataType == "CORRECTION" {
		return s.LongStringValue
	}
	return row.Text(s.StringValue)
}

// scoreNumber returns 0 for NaN and the infinities, which JSON lacks. Only another program can have stored them.
func scoreNumber(s *row.Score) float64 {
	if math.IsNaN(s.Value) || math.IsInf(s.Value, 0) {
		return 0
	}
	return s.Value
}

func scoreCore(s *row.Score) object {
	return object{
		"id": s.ID, "projectId": s.ProjectID, "name": s.Name, "dataType": s.DataType, "source": s.Source,
		"environment": s.Environment, "value": scoreNumber(s),
		"timestamp": jsonTime(s.Timestamp), "createdAt": jsonTime(s.CreatedAt), "updatedAt": jsonTime(s.UpdatedAt),
	}
}

func showScore(s *row.Score) object {
	item := scoreCore(s)
	addScoreDetails(item, s)
	addScoreAnnotation(item, s)
	maps.Copy(item, object{
		"traceId": s.TraceID, "observationId": s.ObservationID, "sessionId": s.SessionID,
		"datasetRunId": s.DatasetRunID, "executionTraceId": s.ExecutionTraceID, "stringValue": nil,
	})
	if s.DataType != "NUMERIC" {
		item["stringValue"] = scoreText(s)
	}
	if s.DataType == "TEXT" {
		delete(item, "value")
	}
	return item
}

func addScoreDetails(item object, s *row.Score) {
	item["comment"] = s.Comment
	item["configId"] = s.ConfigID
	item["metadata"] = entries(s.Metadata, metadataValue)
}

func addScoreAnnotation(item object, s *row.Score) {
	item["authorUserId"] = s.AuthorUserID
	item["queueId"] = s.QueueID
}

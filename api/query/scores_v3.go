package query

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/filter"
)

var scoreParameters = strings.Fields(`limit cursor fields id name environment configId queueId authorUserId source
	dataType traceId sessionId experimentId observationId value valueMin valueMax fromTimestamp toTimestamp`)

type scoreCursor struct {
	Version   int       `json:"v"`
	Timestamp time.Time `json:"lastTimestamp"`
	ID        string    `json:"lastId"`
}

func listScoresV3(ctx context.Context, r *request) (any, error) {
	for name := range r.Values {
		// These two belong to version 2, and do no harm while they are empty.
		isHarmless := (name == "userId" || name == "traceTags") && r.Values.Get(name) == ""
		if !slices.Contains(scoreParameters, name) && !isHarmless {
			r.reject("", "The parameter %.60q is not one of %s.", name, strings.Join(scoreParameters, ", "))
		}
	}
	groups := r.choices("fields", "core", "details", "subject", "annotation")
	limit := r.number("limit", 50, 1, 100)
	condition := all(r.inProject, r.scoreFilterV3(), r.scoreValues(), r.afterScore(readCursor[scoreCursor](r)))
	scores, err := fetch[row.Score](ctx, r, fmt.Sprintf("SELECT %s FROM scores FINAL WHERE %s ORDER BY %s LIMIT %d",
		scoreFields, condition, newestScoreFirst, limit+1))
	meta := object{"limit": limit}
	if len(scores) > limit {
		scores = scores[:limit]
		last := &scores[limit-1]
		meta["cursor"] = writeCursor(base64.RawURLEncoding, scoreCursor{1, last.Timestamp.Std(), last.ID})
	}
	items := mapped(scores, func(s *row.Score) object { return showScoreV3(s, groups) })
	return object{"meta": meta, "data": items}, err
}

func (r *request) scoreFilterV3() string {
	subjects := slices.Concat(r.anyOf("traceId", "sessionId"), among("datasetRunId", r.list("experimentId")))
	if len(subjects) > 1 {
		r.reject("", "Give at most one of traceId, sessionId and experimentId.")
	}
	if len(r.list("observationId")) > 0 && len(r.list("traceId")) == 0 {
		r.reject("observationId", "needs traceId")
	}
	bounds := slices.Concat(r.compare("valueMin", filter.AtLeast), r.compare("valueMax", filter.AtMost))
	if len(bounds) > 0 && !slices.Equal(r.choices("dataType", scoreTypes...), []string{"NUMERIC"}) {
		r.reject("", "valueMin and valueMax need dataType=NUMERIC.")
	}
	others := r.anyOf("id", "name", "configId", "queueId", "authorUserId")
	return r.where(slices.Concat(r.commonScoreFilter(), subjects, bounds, others), scoreColumns)
}

// scoreValues reads the parameter value by the request's one data type.
func (r *request) scoreValues() string {
	values := r.list("value")
	if len(values) == 0 {
		return all()
	}
	switch strings.Join(r.choices("dataType", scoreTypes...), ",") {
	case "CATEGORICAL":
		return "string_value IN " + r.parameters.Texts(values)
	case "BOOLEAN":
		return "(value = 1) IN (" + strings.Join(r.choices("value", "true", "false"), ", ") + ")"
	case "NUMERIC":
		numbers := mapped(values, func(text *string) string { return sqlNumber(r.finite("value", *text)) })
		return "value IN (" + strings.Join(numbers, ", ") + ")"
	default:
		r.reject("value", "needs one dataType: NUMERIC, BOOLEAN or CATEGORICAL")
		return all()
	}
}

// afterScore returns the condition for the scores that follow a cursor in the order newestScoreFirst.
func (r *request) afterScore(c *scoreCursor) string {
	if c == nil {
		return all()
	}
	if c.Version != 1 {
		r.rejectCursor()
	}
	return fmt.Sprintf("timestamp <= %[1]s AND (timestamp < %[1]s OR id < %[2]s)",
		cursorTime(c.Timestamp), r.parameters.Text(c.ID))
}

func showScoreV3(s *row.Score, groups []string) object {
	item := scoreCore(s)
	if s.DataType == "BOOLEAN" {
		item["value"] = s.Value == 1
	} else if s.DataType != "NUMERIC" {
		item["value"] = scoreText(s)
	}
	if slices.Contains(groups, "details") {
		addScoreDetails(item, s)
	}
	if slices.Contains(groups, "annotation") {
		addScoreAnnotation(item, s)
	}
	if subject := subjectOf(s); subject != nil && slices.Contains(groups, "subject") {
		item["subject"] = subject
	}
	return item
}

func subjectOf(s *row.Score) object {
	traceID := row.Text(s.TraceID)
	switch {
	case row.Text(s.DatasetRunID) != "":
		return object{"kind": "experiment", "id": s.DatasetRunID}
	case row.Text(s.ObservationID) != "" && traceID != "":
		return object{"kind": "observation", "id": s.ObservationID, "traceId": traceID}
	case row.Text(s.ObservationID) != "":
		return object{"kind": "observation", "id": s.ObservationID}
	case row.Text(s.SessionID) != "":
		return object{"kind": "session", "id": s.SessionID}
	case traceID != "":
		return object{"kind": "trace", "id": traceID}
	default:
		return nil
	}
}

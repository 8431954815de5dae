package batch

import (
	"cmp"
	"fmt"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/scoreconfig"
)

const (
	// correction is the data type of a corrected output. No config has it.
	correction = "CORRECTION"

	sourceAPI        = "API"
	sourceEval       = "EVAL"
	sourceAnnotation = "ANNOTATION"
)

// valueChecks holds what each data type takes as a value.
var valueChecks = map[string]check{
	scoreconfig.Numeric:     isFinite,
	scoreconfig.Categorical: isString,
	scoreconfig.Text:        all(nonEmpty, atMost(500)),
	correction:              isString,
	scoreconfig.Boolean: func(v jsonv.Value) *fault {
		if n, ok := v.Int(); !ok || (n != 0 && n != 1) {
			return &fault{code: codeValue, complaint: "must be the number 0 or 1"}
		}
		return nil
	},
}

// dataTypeOf returns the type of a score that has no config.
func dataTypeOf(body jsonv.Value) string {
	inferred := scoreconfig.Numeric
	if body.Get("value").Kind() == jsonv.String {
		inferred = scoreconfig.Categorical
	}
	return cmp.Or(body.Get("dataType").Str(), inferred)
}

func validateValue(body jsonv.Value, dataType string) error {
	f := valueChecks[dataType](body.Get("value"))
	if f == nil {
		return nil
	}
	f.complaint = "of a " + dataType + " score " + f.complaint
	return f.refusal("body", "value")
}

// validateScore checks the rules that span several fields.
func validateScore(body jsonv.Value) error {
	has := func(key string) bool { return body.Get(key).Truthy() }
	targets := 0
	for _, key := range []string{"traceId", "sessionId", "datasetRunId"} {
		if has(key) {
			targets++
		}
	}
	dataType, value := dataTypeOf(body), body.Get("value")
	switch {
	case targets != 1:
		return refuse(codeCustom, "must have exactly one of traceId, sessionId and datasetRunId", "body")
	case has("observationId") && !has("traceId"):
		return refuse(codeCustom, "needs the traceId of its trace", "body", "observationId")
	case dataType == correction && !has("traceId"):
		return refuse(codeCustom, "is required for a CORRECTION, which cannot be about a session or a dataset run", "body", "traceId")
	case dataType == correction && body.Get("configId").IsSet():
		return refuse(codeCustom, "must not be set for a CORRECTION", "body", "configId")
	case dataType != correction && body.Get("source").Str() == sourceAnnotation && !has("configId"):
		return refuse(codeCustom, "is required when the source is ANNOTATION", "body", "configId")
	case !has("dataType") && value.Kind() != jsonv.String && value.Kind() != jsonv.Number:
		return wrongType("a number or a string", value).refusal("body", "value")
	}
	return validateValue(body, dataType)
}

// resolveScore checks a score against its config, and returns a note of what the config makes of it.
// The note is Absent for a score without a config.
func resolveScore(body jsonv.Value, rules Rules) (note jsonv.Value, err error) {
	if !body.Get("configId").Truthy() {
		return note, nil
	}
	config, err := usableConfig(body.Get("configId").Str(), rules)
	if err != nil {
		return note, err
	}
	if sent := body.Get("dataType"); sent.IsSet() && sent.Str() != config.DataType {
		return note, refuse(codeCustom, "must be "+config.DataType+", as in the score's config", "body", "dataType")
	}
	if err := validateValue(body, config.DataType); err != nil {
		return note, err
	}
	value, _ := body.Get("value").Float()
	switch config.DataType {
	case scoreconfig.Numeric:
		if low, high := config.Range(); value < low || value > high {
			return note, refuse(codeCustom, fmt.Sprintf("must lie from %v to %v, the range of the score's config", low, high), "body", "value")
		}
	case scoreconfig.Categorical:
		var found bool
		if value, found = config.CategoryValue(body.Get("value").Str()); !found {
			return note, refuse(codeCustom, "must be the label of a category of the score's config, in the same letter case", "body", "value")
		}
	}
	return jsonv.NewObject(
		member("name", jsonv.NewString(config.Name)),
		member("dataType", jsonv.NewString(config.DataType)),
		member("value", jsonv.NewFloat(value)),
	), nil
}

func usableConfig(id string, rules Rules) (config scoreconfig.Config, err error) {
	found := false
	if rules.ScoreConfig != nil {
		config, found = rules.ScoreConfig(id)
	}
	switch {
	case !found:
		return config, refuse(codeCustom, "names no score config of this project", "body", "configId")
	case config.IsArchived:
		return config, refuse(codeCustom, "names a score config that is archived", "body", "configId")
	}
	if err := config.Validate(); err != nil {
		return config, refuse(codeCustom, "names a score config that is malformed: "+err.Error(), "body", "configId")
	}
	return config, nil
}

// directScoreSchema holds the rules that POST /api/public/scores has beyond those of a score in a batch.
var directScoreSchema = &schema{fields: fields{"source": oneOf(sourceAPI, sourceAnnotation), "environment": isString}}

// ScoreEvent turns the body of POST /api/public/scores into an event for Accept. A score without an id gets newID.
// Its error is an *Invalid.
// The event's time is the body's timestamp, which the current SDKs set when they queue a score, or else now.
func ScoreEvent(body jsonv.Value, envelopeID, newID string, now row.Time) (jsonv.Value, error) {
	if f := isObject(body); f != nil {
		return jsonv.Value{}, f.refusal("body")
	}
	if issues := directScoreSchema.validate(nil, body, []string{"body"}); issues != nil {
		return jsonv.Value{}, &Invalid{issues}
	}
	if id := body.Get("id"); !id.IsSet() || (id.Kind() == jsonv.String && id.Str() == "") {
		body = body.With("id", jsonv.NewString(newID))
	}
	timestamp := body.Get("timestamp")
	if !timestamp.IsSet() {
		timestamp = jsonv.NewString(now.Std().Format("2006-01-02T15:04:05.000Z"))
	}
	return jsonv.NewObject(
		member("id", jsonv.NewString(envelopeID)),
		member("type", jsonv.NewString("score-create")),
		member("timestamp", timestamp),
		member("body", body.With("executionTraceId", jsonv.Value{})),
	), nil
}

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
	problem := valueChecks[dataType](body.Get("value"))
	if problem == nil {
		return nil
	}
	problem.complaint = "of a " + dataType + " score " + problem.complaint
	return problem.refusal("body", "value")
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
	dataType := dataTypeOf(body)
	value := body.Get("value")
	switch {
	case targets != 1:
		return refuse(codeCustom, "must have exactly one of traceId, sessionId and datasetRunId", "body")
	case has("observationId") && !has("traceId"):
		return refuseField("observationId", "needs the traceId of its trace")
	case dataType == correction && !has("traceId"):
		return refuseField("traceId", "is required for a CORRECTION, which cannot be about a session or a dataset run")
	case dataType == correction && body.Get("configId").IsSet():
		return refuseField("configId", "must not be set for a CORRECTION")
	case dataType != correction && body.Get("source").Str() == sourceAnnotation && !has("configId"):
		return refuseField("configId", "is required when the source is ANNOTATION")
	case !has("dataType") && value.Kind() != jsonv.String && value.Kind() != jsonv.Number:
		return wrongType("a number or a string", value).refusal("body", "value")
	}
	return validateValue(body, dataType)
}

// refuseField refuses an event because of one field of its body.
func refuseField(field, complaint string) error { return refuse(codeCustom, complaint, "body", field) }

// resolveScore checks a score against its config. It returns a note with the name, the data type and the value that
// follow from the config. The note is Absent for a score without a config.
func resolveScore(body jsonv.Value, rules Rules) (note jsonv.Value, err error) {
	if !body.Get("configId").Truthy() {
		return note, nil
	}
	config, err := usableConfig(body.Get("configId").Str(), rules)
	if err != nil {
		return note, err
	}
	sentType := body.Get("dataType")
	if sentType.IsSet() && sentType.Str() != config.DataType {
		return note, refuseField("dataType", "must be "+config.DataType+", as in the score's config")
	}
	if err := validateValue(body, config.DataType); err != nil {
		return note, err
	}
	number, err := numberUnder(config, body.Get("value"))
	if err != nil {
		return note, err
	}
	return jsonv.NewObject(
		member("name", jsonv.NewString(config.Name)),
		member("dataType", jsonv.NewString(config.DataType)),
		member("value", jsonv.NewFloat(number)),
	), nil
}

// numberUnder returns the number that a config gives a score's value, or refuses the value.
func numberUnder(config scoreconfig.Config, value jsonv.Value) (float64, error) {
	if config.DataType == scoreconfig.Categorical {
		number, found := config.CategoryValue(value.Str())
		if !found {
			const complaint = "must be the label of a category of the score's config, in the same letter case"
			return 0, refuseField("value", complaint)
		}
		return number, nil
	}
	number, _ := value.Float()
	low, high := config.Range()
	if config.DataType == scoreconfig.Numeric && (number < low || number > high) {
		complaint := fmt.Sprintf("must lie from %v to %v, the range of the score's config", low, high)
		return 0, refuseField("value", complaint)
	}
	return number, nil
}

func usableConfig(id string, rules Rules) (config scoreconfig.Config, err error) {
	found := false
	if rules.ScoreConfig != nil {
		config, found = rules.ScoreConfig(id)
	}
	switch {
	case !found:
		return config, refuseField("configId", "names no score config of this project")
	case config.IsArchived:
		return config, refuseField("configId", "names a score config that is archived")
	}
	if err := config.Validate(); err != nil {
		return config, refuseField("configId", "names a score config that is malformed: "+err.Error())
	}
	return config, nil
}

// directScoreSchema holds the rules that POST /api/public/scores has beyond those of a score in a batch.
var directScoreSchema = &schema{fields: fields{"source": oneOf(sourceAPI, sourceAnnotation), "environment": isString}}

// ScoreEvent turns the body of POST /api/public/scores into an event for Accept. A score without an id gets newID.
// Its error is an *Invalid.
// The event's time is the body's timestamp, which the current SDKs set when they queue a score, or else now.
func ScoreEvent(body jsonv.Value, envelopeID, newID string, now row.Time) (jsonv.Value, error) {
	if problem := isObject(body); problem != nil {
		return jsonv.Value{}, problem.refusal("body")
	}
	if issues := directScoreSchema.validate(nil, body, []string{"body"}); issues != nil {
		return jsonv.Value{}, &Invalid{issues}
	}
	id := body.Get("id")
	if !id.IsSet() || (id.Kind() == jsonv.String && id.Str() == "") {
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

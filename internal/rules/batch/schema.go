package batch

import (
	"maps"
	"slices"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/rules/scoreconfig"
)

// schema lists the fields of an object. Keys that it does not list are ignored.
type schema struct {
	fields fields
	// required fields must be present and not null.
	required []string
	// notNull fields may be absent, but not null. Any other field may be either.
	notNull []string
	// nested holds the schemas of fields that are objects.
	nested map[string]*schema
}

type fields map[string]check

func (f fields) with(more fields) fields {
	joined := maps.Clone(f)
	maps.Copy(joined, more)
	return joined
}

func (f fields) without(key string) fields {
	rest := maps.Clone(f)
	delete(rest, key)
	return rest
}

var envelopeSchema = &schema{
	fields:   fields{"id": isID, "timestamp": isTime, "type": isString, "body": isObject},
	required: []string{"id", "timestamp", "type", "body"},
}

var traceSchema = &schema{fields: fields{
	"id": isID, "timestamp": isTime, "name": atMost(1000), "externalId": isString,
	"userId": isString, "sessionId": isString, "release": isString, "version": isString,
	"input": anything, "output": anything, "metadata": anything, "environment": anything,
	"public": isBool, "tags": isStrings,
}}

var (
	eventFields = fields{
		"id": isID, "traceId": isID, "parentObservationId": isString, "name": isString, "startTime": isTime,
		"level": oneOf("DEBUG", "DEFAULT", "WARNING", "ERROR"), "statusMessage": isString, "version": isString,
		"input": anything, "output": anything, "metadata": anything, "environment": anything,
	}
	spanFields  = eventFields.with(fields{"endTime": isTime})
	modelFields = spanFields.with(fields{
		"completionStartTime": isTime, "model": isString, "modelParameters": isObject,
		"usage": isObject, "usageDetails": isObject, "costDetails": isObject,
	})

	eventSchema      = &schema{fields: eventFields, required: []string{"id"}}
	spanSchema       = &schema{fields: spanFields, required: []string{"id"}}
	generationSchema = &schema{
		fields: modelFields.with(fields{
			"promptName":    isString,
			"promptVersion": isSafeInteger,
		}),
		required: []string{"id"},
		nested:   map[string]*schema{"usage": usageSchema},
	}
	legacySchema = &schema{
		fields: modelFields.without("environment").with(fields{
			"type": oneOf("GENERATION", "SPAN", "EVENT"),
		}),
		required: []string{"type"},
		nested:   map[string]*schema{"usage": usageSchema},
	}
)

// usageSchema leaves out the costs: a cost that is not a number is dropped rather than refused.
var usageSchema = &schema{fields: fields{
	"input": isWhole, "output": isWhole, "total": isWhole,
	"promptTokens": isWhole, "completionTokens": isWhole, "totalTokens": isWhole,
	"unit": oneOf("TOKENS", "CHARACTERS", "MILLISECONDS", "SECONDS", "IMAGES", "REQUESTS"),
}}

var isDataType = oneOf(scoreconfig.Numeric, scoreconfig.Boolean, scoreconfig.Categorical, scoreconfig.Text, correction)

var scoreSchema = &schema{
	fields: fields{
		"id": isID, "name": nonEmpty, "value": anything, "metadata": anything, "environment": anything,
		"traceId": isString, "observationId": isString, "sessionId": isString, "datasetRunId": isString,
		"comment": isString, "configId": isString, "queueId": isString, "executionTraceId": isString,
		"dataType": isDataType,
		"source":   oneOf(sourceAPI, sourceEval, sourceAnnotation),
	},
	required: []string{"name", "value"},
	notNull:  []string{"dataType", "source"},
}

var logSchema = &schema{fields: fields{"id": isString, "log": anything}, required: []string{"log"}}

// validate appends the issues of the object at path.
func (s *schema) validate(issues []Issue, object jsonv.Value, path []string) []Issue {
	for _, key := range s.required {
		if !object.Get(key).IsSet() {
			missing := fault{code: codeType, complaint: "is required"}
			issues = append(issues, missing.at(append(path, key)...))
		}
	}
	for m := range object.EachMember {
		check := s.fields[m.Key]
		if check == nil || (!m.Value.IsSet() && !slices.Contains(s.notNull, m.Key)) {
			continue
		}
		if problem := check(m.Value); problem != nil {
			issues = append(issues, problem.at(append(path, m.Key)...))
		} else if inner := s.nested[m.Key]; inner != nil {
			issues = inner.validate(issues, m.Value, append(path, m.Key))
		}
	}
	return issues
}

// get returns a field of object, or Absent if the schema does not list it.
func (s *schema) get(object jsonv.Value, key string) jsonv.Value {
	if s.fields[key] == nil {
		return jsonv.Value{}
	}
	return object.Get(key)
}

package mask

import (
	"github.com/tracefold/tracefold/internal/base/isotime"
	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/batch"
)

const (
	// spanName is the attribute of a field that is shown as the span's name.
	spanName            = ""
	traceMetadata       = "langfuse.trace.metadata"
	observationMetadata = "langfuse.observation.metadata"
)

// field is a key of an event's body. It is masked, under an attribute, unless it has keep.
type field struct {
	key, attribute string
	// keep says whether a value, which cannot be free text, passes as it is.
	keep func(jsonv.Value) bool
}

func always(jsonv.Value) bool     { return true }
func isNumber(v jsonv.Value) bool { return v.Kind() == jsonv.Number }

// The fields that only some types of observation have are not validated in the others, so they are checked here.
func isTime(v jsonv.Value) bool {
	_, err := isotime.Parse(v.Str(), new(row.Adjustments))
	return err == nil
}

func isObservationType(v jsonv.Value) bool {
	return v.Str() == "GENERATION" || v.Str() == "SPAN" || v.Str() == "EVENT"
}

// fields lists all that is stored of a body when masking is on. The attributes are those of Langfuse's SDKs.
// Scores have none there, so their text goes where any callback looks: in the input and the output.
var fields = map[batch.Kind][]field{
	batch.Trace: {
		{key: "id", keep: always},
		{key: "timestamp", keep: always},
		{key: "public", keep: always},
		{key: "name", attribute: "langfuse.trace.name"},
		{key: "userId", attribute: "user.id"},
		{key: "sessionId", attribute: "session.id"},
		{key: "release", attribute: "langfuse.release"},
		{key: "version", attribute: "langfuse.version"},
		{key: "environment", attribute: "langfuse.environment"},
		{key: "tags", attribute: "langfuse.trace.tags"},
		{key: "input", attribute: "langfuse.trace.input"},
		{key: "output", attribute: "langfuse.trace.output"},
		{key: "metadata", attribute: traceMetadata},
	},
	batch.Observation: {
		{key: "id", keep: always},
		{key: "traceId", keep: always},
		{key: "parentObservationId", keep: always},
		{key: "level", keep: always},
		{key: "type", keep: isObservationType},
		{key: "startTime", keep: isTime},
		{key: "endTime", keep: isTime},
		{key: "completionStartTime", keep: isTime},
		{key: "promptVersion", keep: isNumber},
		{key: "name", attribute: spanName},
		{key: "statusMessage", attribute: "langfuse.observation.status_message"},
		{key: "version", attribute: "langfuse.version"},
		{key: "environment", attribute: "langfuse.environment"},
		{key: "input", attribute: "langfuse.observation.input"},
		{key: "output", attribute: "langfuse.observation.output"},
		{key: "metadata", attribute: observationMetadata},
		{key: "model", attribute: "langfuse.observation.model.name"},
		{key: "modelParameters", attribute: "langfuse.observation.model.parameters"},
		{key: "usage", attribute: "langfuse.observation.usage"},
		{key: "usageDetails", attribute: "langfuse.observation.usage_details"},
		{key: "costDetails", attribute: "langfuse.observation.cost_details"},
		{key: "promptName", attribute: "langfuse.observation.prompt.name"},
	},
	batch.Score: {
		{key: "id", keep: always},
		{key: "traceId", keep: always},
		{key: "observationId", keep: always},
		{key: "datasetRunId", keep: always},
		{key: "configId", keep: always},
		{key: "queueId", keep: always},
		{key: "executionTraceId", keep: always},
		{key: "dataType", keep: always},
		{key: "source", keep: always},
		{key: "name", attribute: spanName},
		{key: "sessionId", attribute: "session.id"},
		{key: "environment", attribute: "langfuse.environment"},
		{key: "comment", attribute: "langfuse.observation.input"},
		{key: "value", attribute: "langfuse.observation.output", keep: isNumber},
		{key: "metadata", attribute: observationMetadata},
	},
}

// passes reports whether v is stored without masking. Null is: it clears a column.
func (f *field) passes(v jsonv.Value) bool { return !v.IsSet() || (f.keep != nil && f.keep(v)) }

// shows reports whether v is masked. A value that neither passes nor is shown is left out.
func (f *field) shows(v jsonv.Value) bool {
	return !f.passes(v) && (f.keep == nil || f.attribute != "")
}

// spreads reports whether each member of v is an attribute of its own, as the SDKs send metadata.
func (f *field) spreads(v jsonv.Value) bool { return f.key == "metadata" && v.Kind() == jsonv.Object }

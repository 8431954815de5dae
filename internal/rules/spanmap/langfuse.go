package spanmap

import (
	"slices"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/otlp"
)

const (
	langfuseScope = "langfuse-sdk"

	traceNameKey   = "langfuse.trace.name"
	traceInputKey  = "langfuse.trace.input"
	traceOutputKey = "langfuse.trace.output"

	experimentPrefix = "langfuse.experiment."

	appRootKey = "langfuse.internal.is_app_root"
	asRootKey  = "langfuse.internal.as_root"

	langfuseTypeKey       = "langfuse.observation.type"
	langfuseInputKey      = "langfuse.observation.input"
	langfuseOutputKey     = "langfuse.observation.output"
	langfuseModelKey      = "langfuse.observation.model.name"
	langfuseParametersKey = "langfuse.observation.model.parameters"
	langfuseUsageKey      = "langfuse.observation.usage_details"
	langfuseCostKey       = "langfuse.observation.cost_details"
	langfuseCompletionKey = "langfuse.observation.completion_start_time"
	langfusePromptKey     = "langfuse.observation.prompt.name"
	langfuseVersionKey    = "langfuse.observation.prompt.version"
)

var langfuseTypes = map[string]string{
	"span": typeSpan, "generation": typeGeneration, "event": typeEvent, "embedding": typeEmbedding,
	"agent": typeAgent, "tool": typeTool, "chain": typeChain, "retriever": typeRetriever,
	"guardrail": typeGuardrail, "evaluator": typeEvaluator,
}

// langfuse is the attributes of Langfuse's SDKs, which any span may use.
var langfuse = convention{
	kind: rules{
		{5, earlyPythonGeneration},
		{10, translated(langfuseTypeKey, langfuseTypes)},
	},
	level: rules{{10, translated("langfuse.observation.level", map[string]string{
		"debug": levelDebug, "trace": levelDebug, "verbose": levelDebug,
		"default": levelDefault, "info": levelDefault, "log": levelDefault,
		"notice": levelDefault, "ok": levelDefault, "success": levelDefault,
		"warning": levelWarning, "warn": levelWarning,
		"error": levelError, "fatal": levelError, "critical": levelError,
	})}},
	statusMessage: rules{{10, set("langfuse.observation.status_message")}},
	environment:   rules{{10, onSpanOrResource("langfuse.environment")}},
	version:       rules{{10, set("langfuse.version")}},
	user: rules{
		{10, truthy("langfuse.user.id")},
		{40, truthy("langfuse.observation.metadata.langfuse_user_id", "langfuse.trace.metadata.langfuse_user_id")},
		{60, onResource("langfuse.user.id")},
	},
	session: rules{
		{10, truthy("langfuse.session.id")},
		{40, truthy("langfuse.observation.metadata.langfuse_session_id",
			"langfuse.trace.metadata.langfuse_session_id")},
		{60, onResource("langfuse.session.id")},
	},
	tags: rules{{10, truthy("langfuse.trace.tags", "langfuse.tags",
		"langfuse.observation.metadata.langfuse_tags", "langfuse.trace.metadata.langfuse_tags")}},
	promptName:      rules{{10, set(langfusePromptKey, "langfuse.prompt.name")}},
	promptVersion:   rules{{10, set(langfuseVersionKey, "langfuse.prompt.version")}},
	completionStart: rules{{10, langfuseCompletionStart}},
	model:           rules{{10, truthy(langfuseModelKey)}},
	parameters:      rules{{20, parametersIn(langfuseParametersKey)}},
	usage:           []usageRule{{10, usageObjectIn(langfuseUsageKey, langfuseCostKey)}},
	cost:            rules{{10, detailsIn(langfuseCostKey)}},
	io: []ioRule{{10, func(s *span) (sides, bool) {
		io := sides{s.get(langfuseInputKey), s.get(langfuseOutputKey)}
		return io, io.input.IsSet() || io.output.IsSet()
	}}},
	consumed:      []string{langfuseInputKey, langfuseOutputKey, traceInputKey, traceOutputKey},
	consumedTrees: []string{observationMetadata.whole, traceMetadata.whole},
}

func (s *span) public() jsonv.Value { return s.firstSet("langfuse.trace.public", "langfuse.public") }

func (s *span) release() jsonv.Value {
	return or(s.get("langfuse.release"), s.resource.get("langfuse.release"))
}

// earlyPythonGeneration finds the generations that the Python SDK up to 3.3 labels as spans.
func earlyPythonGeneration(s *span) jsonv.Value {
	if s.Scope.Name != langfuseScope || s.resource.get("telemetry.sdk.language").Str() != "python" ||
		word(s.get(langfuseTypeKey)) != "span" {
		return jsonv.Value{}
	}
	major, minor := majorMinor(s.Scope.Version)
	early := major < 3 || (major == 3 && minor <= 3)
	return answerIf(early && s.first(jsonv.Value.Present, generationKeys...).Present(), typeGeneration)
}

// generationKeys are the attributes that only a generation has.
var generationKeys = []string{
	langfuseModelKey, langfuseParametersKey, langfuseUsageKey, langfuseCostKey, langfuseCompletionKey,
	langfusePromptKey, langfuseVersionKey,
}

func langfuseCompletionStart(s *span) jsonv.Value {
	v := s.get(langfuseCompletionKey)
	if !v.Truthy() {
		return jsonv.Value{}
	}
	if ms, ok := otlp.Number(v); ok {
		return ms
	}
	if t, ok := date(v, &s.adjusted); ok {
		return jsonv.NewInt(int64(t / row.Millisecond))
	}
	return jsonv.Value{}
}

// detailsIn reads usage or cost from an attribute. Text that is not JSON gives no answer, and a value that is no
// object answers that there is none.
func detailsIn(key string) func(*span) jsonv.Value {
	return func(s *span) jsonv.Value {
		v := s.get(key)
		if !v.Truthy() {
			return jsonv.Value{}
		}
		if v.Kind() == jsonv.String {
			parsed, err := jsonv.Parse(v.Str())
			if err != nil {
				return jsonv.Value{}
			}
			v = parsed
		}
		if v.Kind() != jsonv.Object {
			return jsonv.NewObject()
		}
		return v
	}
}

func (s *span) describeExperiment(e *row.Experiment) {
	const prefix = experimentPrefix
	if !s.anyUnder(prefix) {
		return
	}
	field := func(name string) string { return loose(s.first(jsonv.Value.Truthy, prefix+name)) }
	metadata := func(name string) (names, values []string) {
		whole := slices.Clone(entries(s.get(prefix + name).Parsed()))
		return flatten(jsonv.NewObject(s.appendUnder(whole, prefix+name+".")...))
	}
	e.ExperimentID = field("id")
	e.ExperimentName = field("name")
	e.ExperimentDescription = field("description")
	e.ExperimentDatasetID = field("dataset.id")
	e.ExperimentItemID = field("item.id")
	e.ExperimentItemRootSpanID = field("item.root_observation_id")
	e.ExperimentItemExpectedOutput = loose(s.get(prefix + "item.expected_output"))
	if t, ok := date(s.get(prefix+"item.version"), &s.adjusted); ok {
		e.ExperimentItemVersion = &t
	}
	e.ExperimentMetadataNames, e.ExperimentMetadataValues = metadata("metadata")
	e.ExperimentItemMetadataNames, e.ExperimentItemMetadataValues = metadata("item.metadata")
}

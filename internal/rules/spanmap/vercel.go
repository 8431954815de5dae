package spanmap

import (
	"math"
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/otlp"
)

const (
	vercelScope          = "ai"
	vercelGenAIScope     = "gen_ai"
	vercelOperationKey   = "ai.operationId"
	vercelProviderKey    = "ai.response.providerMetadata"
	vercelTextKey        = "ai.response.text"
	vercelCallsKey       = "ai.response.toolCalls"
	vercelMetadataPrefix = "ai.telemetry.metadata."
	vercelPromptKey      = vercelMetadataPrefix + "langfusePrompt"
)

var (
	vercelGenerations = []string{
		"ai.generateText.doGenerate", "ai.streamText.doStream",
		"ai.generateObject.doGenerate", "ai.streamObject.doStream",
	}
	vercelEmbeddings = []string{"ai.embedMany.doEmbed", "ai.embed.doEmbed"}
	// vercelWrappers report again the usage of the model calls inside them.
	vercelWrappers = []string{
		"ai.generateText", "ai.streamText", "ai.generateObject", "ai.streamObject", "ai.embed", "ai.embedMany",
	}
	vercelInputs  = []string{"ai.prompt.messages", "ai.prompt", "ai.toolCall.args"}
	vercelResults = []string{
		"ai.result.text", "ai.toolCall.result", "ai.response.object", "ai.result.object",
		vercelCallsKey, "ai.result.toolCalls",
	}
)

// vercel is Vercel's AI SDK.
var vercel = convention{
	kind:            rules{{50, vercelType}},
	name:            rules{{40, set("ai.toolCall.name")}, {50, vercelName}},
	user:            rules{{50, truthy(vercelMetadataPrefix+"userId", "ai.settings.context.userId")}},
	session:         rules{{50, truthy(vercelMetadataPrefix+"sessionId", "ai.settings.context.sessionId")}},
	tags:            rules{{20, truthy(vercelMetadataPrefix + "tags")}},
	promptName:      rules{{20, func(s *span) jsonv.Value { return s.parsed(vercelPromptKey).Get("name") }}},
	promptVersion:   rules{{20, func(s *span) jsonv.Value { return s.parsed(vercelPromptKey).Get("version") }}},
	completionStart: rules{{20, vercelFirstChunk}, {100, firstEvent("ai.stream.firstChunk")}},
	model:           rules{{30, truthy("ai.model.id")}},
	parameters:      rules{{10, vercelParameters}, {55, vercelGenAIParameters}},
	usage:           []usageRule{{30, vercelUsage}},
	wrapper: rules{{10, func(s *span) jsonv.Value {
		operation := s.get(vercelOperationKey).Str()
		return answerIf(slices.Contains(vercelWrappers, operation), operation)
	}}},
	io:            []ioRule{{30, vercelSides}},
	consumed:      slices.Concat(vercelInputs, vercelResults, []string{vercelTextKey}),
	consumedTrees: []string{"ai.telemetry.metadata"},
}

// vercelMetadataKey returns the metadata key that an attribute sets. An attribute that fills a column sets none.
func vercelMetadataKey(attribute string) (string, bool) {
	key, ok := strings.CutPrefix(attribute, vercelMetadataPrefix)
	return key, ok && key != "userId" && key != "sessionId" && key != "tags" && key != "langfusePrompt"
}

func vercelType(s *span) jsonv.Value {
	name := s.get("operation.name").Str()
	id := s.get(vercelOperationKey).Str()
	is := func(operation string) bool { return id == operation || strings.HasPrefix(name, operation) }
	hasModel := s.anyFilled(langfuseModelKey, "ai.model.id", requestModelKey, responseModelKey)
	switch {
	case slices.ContainsFunc(vercelGenerations, is):
		return answerIf(hasModel, typeGeneration)
	case slices.ContainsFunc(vercelEmbeddings, is):
		return answerIf(hasModel, typeEmbedding)
	default:
		return answerIf(is("ai.toolCall"), typeTool)
	}
}

func vercelName(s *span) jsonv.Value {
	operation := s.firstSet(vercelOperationKey)
	function := s.get("ai.telemetry.functionId")
	if operation.Present() && function.Truthy() {
		return jsonv.NewString(loose(function) + ":" + loose(operation))
	}
	return operation
}

func vercelFirstChunk(s *span) jsonv.Value {
	wait, _ := otlp.Number(s.firstSet("ai.response.msToFirstChunk", "ai.stream.msToFirstChunk"))
	ms, _ := wait.Float()
	if ms == 0 {
		return jsonv.Value{}
	}
	return jsonv.NewFloat(float64(s.start/row.Millisecond) + math.Ceil(ms))
}

// vercelSettings are the model parameters that every span of the SDK gets, with their sources.
var vercelSettings = []struct {
	key     string
	sources []string
}{
	{"maxSteps", []string{"ai.settings.maxSteps"}},
	{"toolChoice", []string{"ai.prompt.toolChoice"}},
	{"maxTokens", []string{"gen_ai.request.max_tokens"}},
	{"finishReason", []string{"gen_ai.response.finish_reasons", "gen_ai.finishReason"}},
	{"system", []string{"gen_ai.system", "ai.model.provider"}},
	{"maxRetries", []string{"ai.settings.maxRetries"}},
	{"mode", []string{"ai.settings.mode"}},
	{"temperature", []string{"gen_ai.request.temperature"}},
	{"service_tier", []string{"gen_ai.request.service_tier"}},
}

// hasVercelDetails reports whether a span of version 7, which follows the GenAI conventions, also has the SDK's own
// attributes for what the conventions cannot express.
func (s *span) hasVercelDetails() bool {
	return s.Scope.Name == vercelGenAIScope && (s.anyFilled(vercelProviderKey) || s.anyUnder("ai.usage."))
}

// withServedTier adds the tier that served the call, which decides its price in place of the one that was asked for.
func withServedTier(s *span, parameters []jsonv.Member) []jsonv.Member {
	served := s.parsed(vercelProviderKey).Get("openai", "serviceTier")
	if served.Kind() != jsonv.String {
		return parameters
	}
	return append(slices.Clip(parameters), member("service_tier", served))
}

// vercelGenAIParameters reads the parameters of a span of version 7.
func vercelGenAIParameters(s *span) jsonv.Value {
	if !s.hasVercelDetails() {
		return jsonv.Value{}
	}
	return jsonv.NewObject(withServedTier(s, genAIParameters(s).Members())...)
}

func vercelParameters(s *span) jsonv.Value {
	if s.Scope.Name != vercelScope {
		return jsonv.Value{}
	}
	members := make([]jsonv.Member, 0, len(vercelSettings)+1)
	for _, setting := range vercelSettings {
		value := jsonv.NewNull()
		if v := s.firstSet(setting.sources...); v.Present() {
			value = jsonv.NewString(loose(v))
		}
		members = append(members, member(setting.key, value))
	}
	members = withServedTier(s, members)
	return jsonv.NewObject(append(members, parametersOf(s.get(langfuseParametersKey).Parsed()).Members()...)...)
}

func vercelSides(s *span) (sides, bool) {
	if s.Scope.Name != vercelScope {
		return sides{}, false
	}
	io := sides{s.firstSet(vercelInputs...), vercelOutput(s)}
	if io.input.IsSet() && io.output.IsSet() {
		return io, true
	}
	if fallback, applies := genAIMessages(s); applies {
		io = sides{or(io.input, fallback.input), or(io.output, fallback.output)}
	}
	return io, true
}

func vercelOutput(s *span) jsonv.Value {
	content, calls := s.get(vercelTextKey), s.get(vercelCallsKey)
	switch {
	case content.Present() && calls.Present():
		role := member("role", jsonv.NewString("assistant"))
		return jsonv.NewObject(role, member("content", content), member("tool_calls", calls))
	case given(content):
		return content
	default:
		return s.firstSet(vercelResults...)
	}
}

package spanmap

import (
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/otlp"
	"github.com/tracefold/tracefold/internal/rules/tools"
)

// This file gives a span as Langfuse's evaluation rules see it. Each evaluation costs money, so a rule must not choose
// more spans because Tracefold knows more about them.

// Langfuse takes a span's user and session from the first of these attributes, and from no resource or other span.
var (
	sentUserKeys = []string{
		"langfuse.user.id", "user.id", "langfuse.observation.metadata.langfuse_user_id",
		"langfuse.trace.metadata.langfuse_user_id", vercelMetadataPrefix + "userId",
	}
	sentSessionKeys = []string{
		"langfuse.session.id", "session.id", conversationKey, "langfuse.observation.metadata.langfuse_session_id",
		"langfuse.trace.metadata.langfuse_session_id", vercelMetadataPrefix + "sessionId",
	}
)

func (s *span) sentUser() string    { return text(s.first(jsonv.Value.Truthy, sentUserKeys...)) }
func (s *span) sentSession() string { return text(s.first(jsonv.Value.Truthy, sentSessionKeys...)) }

// sentTypes are the rules by which Langfuse gives a span its type. It knows fewer words than the conventions do, and
// each in only one letter case.
var sentTypes = combine(
	convention{kind: rules{
		{5, earlyPythonGeneration},
		{10, translatedExactly(langfuseTypeKey, langfuseTypes)},
		{20, translatedExactly(openInferenceKindKey, map[string]string{
			"LLM": typeGeneration, "CHAIN": typeChain, "RETRIEVER": typeRetriever, "EMBEDDING": typeEmbedding,
			"AGENT": typeAgent, "TOOL": typeTool, "GUARDRAIL": typeGuardrail, "EVALUATOR": typeEvaluator,
		})},
		{30, translatedExactly(operationKey, map[string]string{
			"chat": typeGeneration, "completion": typeGeneration, "text_completion": typeGeneration,
			"generate_content": typeGeneration, "generate": typeGeneration, "embeddings": typeEmbedding,
			"invoke_agent": typeAgent, "create_agent": typeAgent, "execute_tool": typeTool,
		})},
		{40, translatedExactly(genkitSubtypeKey, genkitTypes)},
		{70, namedToolType},
	}},
	vercel, flue, liveKit, plain, openTelemetry,
).kind

// sentNames are the rules by which Langfuse names a span.
var sentNames = combine(genAI, genkit, logfire, vercel, openTelemetry).name

func translatedExactly(key string, vocabulary map[string]string) func(*span) jsonv.Value {
	return func(s *span) jsonv.Value { return answer(vocabulary[s.get(key).Str()]) }
}

// AsSent returns a span's ids, type, name, version, trace fields, experiment, metadata and tool calls.
func AsSent(source *otlp.Span) row.Event {
	sent := Map(source, 0).Row
	s := newSpan(source, 0)
	sent.Type = sentTypes.first(s).Str()
	sent.Name = text(sentNames.first(s))
	sent.UserID = s.sentUser()
	sent.SessionID = s.sentSession()
	sent.ToolCalls, sent.ToolCallNames = tools.LangfuseCalls(sent.Output)
	return sent
}

// keptKey is the member of an observation's envelope that holds what its span said and an observation has no column
// for.
const keptKey = "span"

// keptNameKey is the attribute of that member that holds the name which Langfuse gives the span.
const keptNameKey = "name"

// kept returns that member. It is an object of attributes, under the names that Langfuse's SDKs give them.
func (s *legacySpan) kept() jsonv.Value {
	c := &s.columns
	members := []jsonv.Member{
		member(langfuseTypeKey, sentTypes.first(s.span)),
		member(keptNameKey, sentNames.first(s.span)),
		member(traceNameKey, answer(c.TraceName)),
		member(sentUserKeys[0], answer(s.sentUser())),
		member(sentSessionKeys[0], answer(s.sentSession())),
		member("langfuse.release", answer(c.Release)),
		member("langfuse.trace.tags", tagList(c.Tags)),
		member(appRootKey, s.get(appRootKey)),
	}
	if ofTrace := s.appendMetadata(nil, traceMetadata); ofTrace != nil {
		members = append(members, member(traceMetadata.whole, legacySide(jsonv.NewObject(ofTrace...))))
	}
	for _, m := range s.members {
		if strings.HasPrefix(m.Key, experimentPrefix) {
			members = append(members, member(m.Key, legacySide(m.Value)))
		}
	}
	return jsonv.NewObject(members...)
}

// LegacyAsSent is AsSent for the event that Legacy has made of a span's observation. It returns false for an event of
// the first release, which has kept nothing.
func LegacyAsSent(event jsonv.Value) (sent row.Event, ok bool) {
	if !event.Get(keptKey).Present() {
		return row.Event{}, false
	}
	body := event.Get("body")
	s := newSpan(&otlp.Span{
		TraceID:      body.Get("traceId").Str(),
		SpanID:       body.Get("id").Str(),
		ParentSpanID: body.Get("parentObservationId").Str(),
		Attributes:   event.Get(keptKey),
		Origin:       new(otlp.Origin),
	}, 0)
	s.describe(&sent)
	s.describeExperiment(&sent.Experiment)
	sent.Name = text(s.get(keptNameKey))
	sent.ToolCalls, sent.ToolCallNames = tools.LangfuseCalls(text(body.Get("output")))
	sent.Version = body.Get("version").Str()
	metadata := s.appendMetadata(slices.Clone(body.Get("metadata").Members()), traceMetadata)
	sent.MetadataNames, sent.MetadataValues = flatten(jsonv.NewObject(metadata...))
	return sent, true
}

// tagList is Absent for a span that gives no tags.
func tagList(tags []string) jsonv.Value {
	if tags == nil {
		return jsonv.Value{}
	}
	list := make([]jsonv.Value, len(tags))
	for i, tag := range tags {
		list[i] = jsonv.NewString(tag)
	}
	return jsonv.NewArray(list...)
}

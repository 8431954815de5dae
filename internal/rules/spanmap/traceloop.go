package spanmap

import (
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/rules/otlp"
)

const traceloopPropertyPrefix = "traceloop.association.properties."

// promptTemplateKeys describe a prompt template in the GenAI conventions. They are no part of Traceloop's
// gen_ai.prompt.
var promptTemplateKeys = []string{
	"gen_ai.prompt.name", "gen_ai.prompt.version", "gen_ai.prompt.variable", "gen_ai.prompt.variables",
}

// traceloop is Traceloop's OpenLLMetry, whose message keys OpenLIT and others share.
var traceloop = convention{
	kind: rules{
		{93, translated("llm.request.type", map[string]string{"embedding": typeEmbedding, "rerank": typeRetriever})},
		{110, translated("traceloop.span.kind", map[string]string{
			"workflow": typeChain, "task": typeChain, "agent": typeAgent, "tool": typeTool,
		})},
		{120, func(s *span) jsonv.Value { return answerIf(slices.ContainsFunc(s.Events, isMatch), typeRetriever) }},
	},
	user: rules{
		{51, truthyUnder(traceloopPropertyPrefix, "user_id")},
		// This is the request's user parameter, which is meant for the provider and is often a hash.
		{90, truthy("llm.user")},
	},
	session:         rules{{51, truthyUnder(traceloopPropertyPrefix, sessionNames...)}},
	completionStart: rules{{90, firstEvent("gen_ai.content.completion.chunk", "llm.content.completion.chunk")}},
	io: []ioRule{
		{130, pair("traceloop.entity.input", "traceloop.entity.output")},
		{180, indexed("gen_ai.prompt", "gen_ai.completion", promptTemplateKeys...)},
	},
	output:        rules{{30, vectorStoreMatches}},
	reply:         rules{{20, indexedReply("gen_ai.completion")}},
	consumed:      []string{"traceloop.entity.input", "traceloop.entity.output"},
	consumedTrees: []string{"gen_ai.prompt", "gen_ai.completion"},
	spared:        alwaysSpared(promptTemplateKeys),
}

func alwaysSpared(keys []string) []exception {
	exceptions := make([]exception, len(keys))
	for i, key := range keys {
		exceptions[i] = exception{key, func(*span) bool { return true }}
	}
	return exceptions
}

// isMatch reports whether an event holds one document that a vector store found.
func isMatch(event otlp.Event) bool {
	return event.Name == "db.query.result" || event.Name == "db.search.result"
}

// vectorStoreMatches reads the documents that a vector store found, without their vectors.
func vectorStoreMatches(s *span) jsonv.Value {
	var documents []jsonv.Value
	for _, event := range s.Events {
		if !isMatch(event) {
			continue
		}
		var fields []jsonv.Member
		for _, m := range event.Attributes.Members() {
			name := strings.TrimPrefix(m.Key, event.Name+".")
			if name != "vector" {
				fields = append(fields, member(name, m.Value))
			}
		}
		documents = append(documents, jsonv.NewObject(fields...))
	}
	if documents == nil {
		return jsonv.Value{}
	}
	return jsonv.NewArray(documents...)
}

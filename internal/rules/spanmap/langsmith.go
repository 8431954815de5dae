package spanmap

import "github.com/tracefold/tracefold/internal/base/jsonv"

// langSmith is the OpenTelemetry exporter of LangSmith's SDK. Its input and output are gen_ai.prompt and
// gen_ai.completion, which are read with Traceloop's.
var langSmith = convention{
	// This outranks gen_ai.operation.name, in which a retriever is "embeddings" and a prompt template is "chat".
	kind: rules{{25, translated("langsmith.span.kind", map[string]string{
		"llm": typeGeneration, "embedding": typeEmbedding, "retriever": typeRetriever, "tool": typeTool,
		"chain": typeChain, "prompt": typeChain, "parser": typeChain,
	})}},
	// A chain whose output is a model's message is given that message's counts.
	aggregate: rules{{20, translated("langsmith.span.kind", map[string]string{
		"chain": typeChain, "prompt": typeChain, "parser": typeChain, "tool": typeTool, "retriever": typeRetriever,
	})}},
	usageObject: rules{{20, func(s *span) jsonv.Value { return s.parsed("langsmith.metadata.usage_metadata") }}},
	user:        rules{{52, truthyUnder("langsmith.metadata.", "user_id")}},
	// langsmith.trace.session_id is not read, because a session is LangSmith's word for a project.
	session: rules{{52, truthyUnder("langsmith.metadata.", sessionNames...)}},
}

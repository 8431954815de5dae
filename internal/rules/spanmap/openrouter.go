package spanmap

import "github.com/tracefold/tracefold/internal/base/jsonv"

// openRouter is OpenRouter's trace broadcast.
var openRouter = convention{environment: rules{{30, failedJudgeEnvironment}}}

// failedJudgeEnvironment recognises a failed call by Langfuse's own evaluator. OpenRouter reports it without its
// environment, and as an ordinary trace it would be evaluated in turn, without end.
func failedJudgeEnvironment(s *span) jsonv.Value {
	if s.get("openrouter.source").Str() != "openrouter" || s.resource.get("service.name").Str() != "openrouter" {
		return jsonv.Value{}
	}
	reply := s.get("gen_ai.completion").Parsed()
	return answerIf(reply.Get("completion").Kind() == jsonv.Null &&
		reply.Get("rawRequest", "trace", "environment").Str() == "langfuse-llm-as-a-judge", "llm-as-a-judge")
}

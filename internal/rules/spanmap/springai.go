package spanmap

import (
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/rules/usage"
)

// springAI is Spring AI. Its model calls follow the GenAI conventions.
var springAI = convention{
	kind:    rules{{27, springAIType}},
	name:    rules{{70, truthy("spring.ai.tool.definition.name")}},
	session: rules{{56, truthy("spring.ai.chat.client.conversation.id")}},
	model:   rules{{15, springAIUnansweredModel}},
	usage:   []usageRule{{46, springAIUsage}},
	input:   rules{{50, taking("spring.ai.tool.call.arguments", "db.vector.query.content")}},
	output:  rules{{50, taking("spring.ai.tool.call.result", "db.vector.query.response.documents")}},
}

func springAIType(s *span) jsonv.Value {
	switch word(s.get("spring.ai.kind")) {
	case "tool_call":
		return answer(typeTool)
	case "chat_client":
		return answer(typeChain)
	case "vector_store":
		operation := word(s.get("db.operation.name"))
		return answerIf(operation != "add" && operation != "delete", typeRetriever)
	default:
		return jsonv.Value{}
	}
}

// springAIUnansweredModel gives the requested model to a call whose response names none. Spring AI cannot leave
// either attribute out, and sends the word "none".
func springAIUnansweredModel(s *span) jsonv.Value {
	const none = "none"
	if s.get(responseModelKey).Str() != none {
		return jsonv.Value{}
	}
	requested := s.get(requestModelKey).Str()
	if requested == none {
		requested = ""
	}
	return jsonv.NewString(requested)
}

// springAIUsage reads Spring AI's counts for the providers whose input leaves out the cache. Spring AI passes each
// provider's counts on as they are.
func springAIUsage(s *span) (usage.Report, bool) {
	if !strings.HasPrefix(s.Scope.Name, "org.springframework") {
		return usage.Report{}, false
	}
	provider := word(s.firstSet("gen_ai.system", "gen_ai.provider.name"))
	if provider != "anthropic" && !strings.Contains(provider, "bedrock") {
		return usage.Report{}, false
	}
	report := s.countAttributes(usage.AlwaysBeside)
	return report, !report.Empty()
}

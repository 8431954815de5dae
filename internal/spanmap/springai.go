package spanmap

import "github.com/tracefold/tracefold/internal/jsonv"

// springAI is Spring AI. Its model calls follow the GenAI conventions.
var springAI = convention{
	kind:    rules{{27, springAIType}},
	name:    rules{{70, truthy("spring.ai.tool.definition.name")}},
	session: rules{{56, truthy("spring.ai.chat.client.conversation.id")}},
	model:   rules{{15, springAIUnansweredModel}},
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

package spanmap

import "github.com/tracefold/tracefold/internal/base/jsonv"

const (
	pydanticScope       = "pydantic-ai"
	pydanticMessagesKey = "pydantic_ai.all_messages"
)

// pydantic is Pydantic AI.
var pydantic = convention{
	parameters: rules{{50, parametersIn("model_config")}},
	io: []ioRule{
		{160, func(s *span) (sides, bool) {
			if s.Scope.Name != pydanticScope {
				return sides{}, false
			}
			return either(s.withInstructions(pydanticMessagesKey), s.get("final_result"))
		}},
		{170, pair("tool_arguments", "tool_response")},
	},
	input:    rules{{70, pydanticEmbeddedTexts}},
	consumed: []string{pydanticMessagesKey, "final_result"},
}

func pydanticEmbeddedTexts(s *span) jsonv.Value {
	if s.Scope.Name != pydanticScope {
		return jsonv.Value{}
	}
	return s.take("inputs")
}

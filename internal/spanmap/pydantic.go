package spanmap

const pydanticMessagesKey = "pydantic_ai.all_messages"

// pydantic is Pydantic AI.
var pydantic = convention{
	parameters: rules{{50, parametersIn("model_config")}},
	io: []family{
		{160, func(s *span) (sides, bool) {
			if s.Scope.Name != "pydantic-ai" {
				return sides{}, false
			}
			return either(s.withInstructions(pydanticMessagesKey), s.get("final_result"))
		}},
		{170, pair("tool_arguments", "tool_response")},
	},
	consumed: []string{pydanticMessagesKey, "final_result"},
}

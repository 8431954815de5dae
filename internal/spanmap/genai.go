package spanmap

import "github.com/tracefold/tracefold/internal/jsonv"

const (
	operationKey     = "gen_ai.operation.name"
	requestModelKey  = "gen_ai.request.model"
	responseModelKey = "gen_ai.response.model"
)

// genAI is OpenTelemetry's semantic conventions for generative AI.
var genAI = convention{
	kind: rules{
		{30, translated(operationKey, map[string]string{
			"chat": typeGeneration, "completion": typeGeneration, "text_completion": typeGeneration,
			"generate_content": typeGeneration, "generate": typeGeneration, "embeddings": typeEmbedding,
			"invoke_agent": typeAgent, "create_agent": typeAgent, "execute_tool": typeTool,
		})},
		{70, ifFilled(typeTool, "gen_ai.tool.name", "gen_ai.tool.call.id")},
	},
	name:    rules{{10, truthy("gen_ai.tool.name")}},
	session: rules{{30, truthy("gen_ai.conversation.id")}},
	model: rules{
		{20, truthy(responseModelKey)},
		{40, truthy(requestModelKey)},
	},
	parameters: rules{{60, genAIParameters}},
	usage:      rules{{50, genAIUsage}},
	cost:       rules{{20, totalCostIn("gen_ai.usage.cost")}},
	aggregate: rules{{10, func(s *span) jsonv.Value {
		operation := word(s.get(operationKey))
		return answerIf(operation == "invoke_agent" || operation == "agent_step", operation)
	}}},
	io: []family{
		{50, operationDetailsEvent},
		{60, messageEvents},
		{70, contentEvents},
		{200, genAIMessages},
		{1000, instructionsAlone},
	},
	consumed: []string{inputMessagesKey, outputMessagesKey, toolArgumentsKey, toolResultKey, instructionsKey},
	spared:   []exception{{instructionsKey, hasNoMessageList}},
}

// genAIParameters reads the parameters that have an attribute each.
func genAIParameters(s *span) jsonv.Value {
	members := s.appendUnder(s.appendUnder(nil, "gen_ai.request."), "llm.invocation_parameters.")
	if members == nil {
		return jsonv.Value{}
	}
	return parametersOf(jsonv.NewObject(append(members, member("model", jsonv.Value{}))...))
}

// totalCostIn reads a cost that is one amount.
func totalCostIn(key string) func(*span) jsonv.Value {
	return func(s *span) jsonv.Value {
		if v := s.get(key); given(v) {
			return jsonv.NewObject(member("total", v))
		}
		return jsonv.Value{}
	}
}

package spanmap

import (
	"slices"
	"time"

	"github.com/tracefold/tracefold/internal/base/jsonv"
)

const (
	operationKey     = "gen_ai.operation.name"
	requestModelKey  = "gen_ai.request.model"
	responseModelKey = "gen_ai.response.model"
	conversationKey  = "gen_ai.conversation.id"

	serverFirstTokenKey = "gen_ai.server.time_to_first_token"
	memoryRecordsKey    = "gen_ai.memory.records"
)

// aggregateOperations report the tokens of other spans, or count tokens that nobody is charged for.
var aggregateOperations = []string{"invoke_agent", "agent_step", "invoke_workflow", "tokenize"}

// operationTypes has the operations of the conventions, and those that frameworks add to them.
var operationTypes = map[string]string{
	"chat":             typeGeneration,
	"completion":       typeGeneration,
	"text_completion":  typeGeneration,
	"generate_content": typeGeneration,
	"generate":         typeGeneration,

	"embeddings": typeEmbedding,
	"embedding":  typeEmbedding, // Spring AI

	"retrieval":          typeRetriever,
	"search_memory":      typeRetriever,
	"vector_db_retrieve": typeRetriever, // Traceloop
	"rerank":             typeRetriever, // Envoy AI Gateway

	"invoke_agent":    typeAgent,
	"create_agent":    typeAgent,
	"invoke_workflow": typeChain,
	"plan":            typeChain,
	"execute_tool":    typeTool,

	"tokenize": typeSpan, // Envoy AI Gateway names a model, which generates nothing.
}

var namedToolType = ifFilled(typeTool, "gen_ai.tool.name", "gen_ai.tool.call.id")

// genAI is OpenTelemetry's semantic conventions for generative AI.
var genAI = convention{
	kind: rules{
		{30, translated(operationKey, operationTypes)},
		{70, namedToolType},
	},
	name:    rules{{10, truthy("gen_ai.tool.name")}},
	session: rules{{1000, truthy(conversationKey)}},
	completionStart: rules{{40, waited(time.Second,
		"gen_ai.response.time_to_first_chunk", "gen_ai.client.operation.time_to_first_chunk",
		serverFirstTokenKey, "gen_ai.latency.time_to_first_token")}},
	model: rules{
		{20, truthy(responseModelKey)},
		{40, truthy(requestModelKey)},
	},
	parameters: rules{{60, genAIParameters}},
	usage:      []usageRule{{50, genAIUsage}},
	cost:       rules{{20, totalCostIn("gen_ai.usage.cost")}},
	aggregate: rules{{10, func(s *span) jsonv.Value {
		operation := word(s.get(operationKey))
		return answerIf(slices.Contains(aggregateOperations, operation), operation)
	}}},
	io: []ioRule{
		{50, operationDetailsEvent},
		{60, messageEvents},
		{70, contentEvents},
		{200, genAIMessages},
		{1000, instructionsAlone},
	},
	input: rules{
		{10, taking("gen_ai.retrieval.query.text", "gen_ai.memory.query.text")},
		{15, storedMemory},
	},
	output: rules{{10, taking("gen_ai.retrieval.documents", memoryRecordsKey)}},
	reply: rules{
		{30, set(outputMessagesKey)},
		{40, choiceMessage},
	},
	consumed: []string{inputMessagesKey, outputMessagesKey, toolArgumentsKey, toolResultKey, instructionsKey},
	spared:   []exception{{instructionsKey, hasNoMessageList}},
}

// storedMemory reads the records that an operation writes to an agent's memory. The same attribute holds the records
// that a search finds, which are an output.
func storedMemory(s *span) jsonv.Value {
	switch word(s.get(operationKey)) {
	case "create_memory", "update_memory", "upsert_memory":
		return s.take(memoryRecordsKey)
	default:
		return jsonv.Value{}
	}
}

// genAIParameters reads the parameters that have an attribute each.
func genAIParameters(s *span) jsonv.Value {
	members := s.appendUnder(nil, "gen_ai.request.")
	members = s.appendUnder(members, "llm.invocation_parameters.")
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

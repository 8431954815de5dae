package spanmap

import "github.com/tracefold/tracefold/internal/base/jsonv"

const (
	mlflowTypeKey  = "mlflow.spanType"
	mlflowModelKey = "mlflow.llm.model"
)

var mlflowTypes = map[string]string{
	"agent": typeAgent, "tool": typeTool, "chain": typeChain, "workflow": typeChain, "task": typeChain,
	"retriever": typeRetriever, "reranker": typeRetriever, "embedding": typeEmbedding,
	"guardrail": typeGuardrail, "evaluator": typeEvaluator,
}

// mlflow is MLflow Tracing.
var mlflow = convention{
	kind: rules{{60, mlflowType}},
	// These come before the general rules for the same keys, which would keep the quotes.
	user: rules{
		{15, mlflowText("user.id")},
		{55, mlflowText("mlflow.trace.user")},
	},
	session: rules{
		{15, mlflowText("session.id")},
		{54, mlflowText("mlflow.trace.session")},
	},
	model:    rules{{55, mlflowText(mlflowModelKey)}},
	io:       []ioRule{{120, pair("mlflow.spanInputs", "mlflow.spanOutputs")}},
	consumed: []string{"mlflow.spanInputs", "mlflow.spanOutputs"},
}

// mlflowType makes a span of type LLM or CHAT_MODEL a generation only if it names its model.
func mlflowType(s *span) jsonv.Value {
	if kind, listed := mlflowTypes[word(s.parsed(mlflowTypeKey))]; listed {
		return answer(kind)
	}
	return answerIf(s.anyFilled(mlflowModelKey), typeGeneration)
}

// mlflowText reads a string attribute of MLflow's, which encodes every value as JSON.
func mlflowText(key string) func(*span) jsonv.Value {
	return func(s *span) jsonv.Value {
		if !s.anyFilled(mlflowTypeKey, "mlflow.traceRequestId") {
			return jsonv.Value{}
		}
		return answer(s.parsed(key).Str())
	}
}

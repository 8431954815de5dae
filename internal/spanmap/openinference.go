package spanmap

// openInference is Arize's OpenInference. Its token counts and single parameters are read with those of genAI.
var openInference = convention{
	kind: rules{{20, translated("openinference.span.kind", map[string]string{
		"llm": typeGeneration, "chain": typeChain, "retriever": typeRetriever, "embedding": typeEmbedding,
		"agent": typeAgent, "tool": typeTool, "guardrail": typeGuardrail, "evaluator": typeEvaluator,
	})}},
	tags:       rules{{30, truthy("tag.tags")}},
	model:      rules{{50, truthy("llm.response.model", "llm.model_name")}},
	parameters: rules{{40, parametersIn("llm.invocation_parameters")}},
	cost:       rules{{30, totalCostIn("llm.cost.total")}},
	io: []family{
		{140, pair("input.value", "output.value")},
		{190, indexed("llm.input_messages", "llm.output_messages")},
	},
	consumed:      []string{"input.value", "output.value"},
	consumedTrees: []string{"llm.input_messages", "llm.output_messages"},
}

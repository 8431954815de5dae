package spanmap

import (
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
)

const (
	openInferenceKindKey   = "openinference.span.kind"
	openInferenceOutputKey = "output.value"
)

// openInference is Arize's OpenInference. Its token counts and single parameters are read with those of genAI.
var openInference = convention{
	kind: rules{
		{20, translated(openInferenceKindKey, map[string]string{
			"llm": typeGeneration, "chain": typeChain, "retriever": typeRetriever, "embedding": typeEmbedding,
			"agent": typeAgent, "tool": typeTool, "guardrail": typeGuardrail, "evaluator": typeEvaluator,
			"reranker": typeRetriever, "token_counter": typeSpan,
		})},
		{92, ifFilled(typeEmbedding, "embedding.model_name")},
	},
	user:            rules{{53, inOpenInferenceMetadata("user_id")}},
	session:         rules{{53, inOpenInferenceMetadata(sessionNames...)}},
	completionStart: rules{{80, firstEvent("First Token Stream Event")}},
	tags:            rules{{30, truthy("tag.tags")}},
	aggregate:       rules{{30, translated("openinference.span.kind", map[string]string{"token_counter": typeSpan})}},
	model: rules{
		{50, truthy("llm.response.model", "llm.model_name")},
		{52, truthy("embedding.model_name", "reranker.model_name")},
	},
	parameters: rules{
		{40, parametersIn("llm.invocation_parameters")},
		{45, parametersIn("embedding.invocation_parameters")},
	},
	usageObject: rules{{30, usageOfCacheWrite}},
	cost:        rules{{30, totalCostIn("llm.cost.total")}},
	io: []ioRule{
		{140, pair("input.value", openInferenceOutputKey)},
		{190, indexed("llm.input_messages", "llm.output_messages")},
	},
	input: rules{
		{20, taking("reranker.query")},
		{21, takingIndexed("llm.prompts")},
		{22, embeddedTexts},
	},
	output:        rules{{20, takingIndexed("retrieval.documents", "reranker.output_documents", "llm.choices")}},
	reply:         rules{{10, indexedReply("llm.output_messages")}},
	consumed:      []string{"input.value", openInferenceOutputKey},
	consumedTrees: []string{"llm.input_messages", "llm.output_messages"},
}

// inOpenInferenceMetadata reads the first of some keys in the JSON object that holds the application's metadata.
func inOpenInferenceMetadata(names ...string) func(*span) jsonv.Value {
	return func(s *span) jsonv.Value {
		if !s.get("metadata").Present() || !s.get(openInferenceKindKey).Present() {
			return jsonv.Value{}
		}
		for _, name := range names {
			if id := s.fieldOf("metadata", name); id.Truthy() {
				return id
			}
		}
		return jsonv.Value{}
	}
}

// usageOfCacheWrite reads the usage in the output of a call that wrote to a cache, because only that tells for how
// long. The output is Anthropic's message, or LangChain's result.
func usageOfCacheWrite(s *span) jsonv.Value {
	const hourField = "ephemeral_1h_input_tokens"
	wrote := aboveZero(s.get("llm.token_count.prompt_details.cache_write")).Present()
	if !wrote || !strings.Contains(s.get(openInferenceOutputKey).Str(), hourField) {
		return jsonv.Value{}
	}
	output := s.parsed(openInferenceOutputKey)
	generation := firstItem(firstItem(output.Get("generations")))
	return or(output.Get("usage"), generation.Get("message", "kwargs", "usage_metadata"))
}

func firstItem(list jsonv.Value) jsonv.Value {
	for item := range list.EachItem {
		return item
	}
	return jsonv.Value{}
}

// embeddedTexts reads the texts of an embedding call, in the order in which they were sent.
func embeddedTexts(s *span) jsonv.Value {
	var texts []jsonv.Value
	for i := range s.members {
		key := s.members[i].Key
		if strings.HasPrefix(key, "embedding.embeddings.") && strings.HasSuffix(key, ".embedding.text") {
			texts = append(texts, s.members[i].Value)
		}
	}
	if texts == nil {
		return jsonv.Value{}
	}
	return jsonv.NewArray(texts...)
}

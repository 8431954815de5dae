package spanmap

import "github.com/tracefold/tracefold/internal/base/jsonv"

// liteLLM is LiteLLM and its proxy. The end user is the customer for whom a call is made, not the owner of the key.
var liteLLM = convention{
	// LiteLLM names an operation after the function that was called, which starts with "a" if it is asynchronous.
	kind: rules{{35, translated(operationKey, map[string]string{
		"aembedding": typeEmbedding, "arerank": typeRetriever,
	})}},
	user: rules{{54, truthy(
		"litellm.end_user.id", "litellm.metadata.user_api_key_end_user_id", "metadata.user_api_key_end_user_id")}},
	usageObject: rules{{10, liteLLMUsageObject}},
}

// liteLLMUsageObject reads the usage in LiteLLM's metadata. Its callback for OpenTelemetry sends an attribute for each
// key of the metadata, and the one for Langfuse sends one JSON object.
func liteLLMUsageObject(s *span) jsonv.Value {
	const key = "usage_object"
	return or(parseCounts(s.get("metadata."+key)), s.fieldOf("metadata", key))
}

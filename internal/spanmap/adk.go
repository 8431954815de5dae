package spanmap

import (
	"strings"

	"github.com/tracefold/tracefold/internal/jsonv"
)

const (
	adkRequestKey      = "gcp.vertex.agent.llm_request"
	adkResponseKey     = "gcp.vertex.agent.llm_response"
	adkToolArgsKey     = "gcp.vertex.agent.tool_call_args"
	adkToolResponseKey = "gcp.vertex.agent.tool_response"
)

// adk is Google's Agent Development Kit.
var adk = convention{
	session: rules{{55, truthy("gcp.vertex.agent.session_id")}},
	usage:   rules{{40, adkCachedUsage}},
	io: []family{{80, func(s *span) (sides, bool) {
		return either(adkSide(s, adkRequestKey, adkToolArgsKey), adkSide(s, adkResponseKey, adkToolResponseKey))
	}}},
	consumed: []string{adkRequestKey, adkResponseKey, adkToolArgsKey, adkToolResponseKey},
}

// adkSide prefers the model's attribute, which a tool span sets to {}.
func adkSide(s *span, modelKey, toolKey string) jsonv.Value {
	if v := s.get(modelKey); given(v) && !blank(v) {
		return v
	}
	return s.get(toolKey)
}

// adkCachedUsage adds the cached tokens, which ADK reports only inside the model's response.
func adkCachedUsage(s *span) jsonv.Value {
	const field = "cached_content_token_count"
	if s.Scope.Name != "gcp.vertex.agent" {
		return jsonv.Value{}
	}
	response := s.get(adkResponseKey)
	if response.Kind() == jsonv.String && !strings.Contains(response.Str(), field) {
		return jsonv.Value{}
	}
	counts, cached := genAIUsage(s), response.Parsed().Get("usage_metadata", field)
	if n, _ := cached.Float(); n <= 0 || counts.Get(cachedCount).Present() {
		return counts
	}
	if input := counts.Get("input"); input.Present() {
		counts = counts.With("input", minus(input, cached))
	}
	return counts.With(cachedCount, cached)
}

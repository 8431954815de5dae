package spanmap

import "github.com/tracefold/tracefold/internal/base/jsonv"

const (
	adkRequestKey      = "gcp.vertex.agent.llm_request"
	adkResponseKey     = "gcp.vertex.agent.llm_response"
	adkToolArgsKey     = "gcp.vertex.agent.tool_call_args"
	adkToolResponseKey = "gcp.vertex.agent.tool_response"
)

// adk is Google's Agent Development Kit.
var adk = convention{
	session: rules{{55, truthy("gcp.vertex.agent.session_id")}},
	usage:   []usageRule{{40, adkUsage}},
	io: []ioRule{{80, func(s *span) (sides, bool) {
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

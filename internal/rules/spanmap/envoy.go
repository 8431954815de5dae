package spanmap

import "github.com/tracefold/tracefold/internal/base/jsonv"

// envoy is Envoy AI Gateway. Its model calls follow OpenInference or the GenAI conventions, and these rules are for
// the calls to MCP tools that it reports beside the former.
var envoy = convention{
	kind: rules{{75, func(s *span) jsonv.Value { return answerIf(envoyToolName(s).Present(), typeTool) }}},
	name: rules{{80, envoyToolName}},
}

func envoyToolName(s *span) jsonv.Value {
	if s.get("mcp.method.name").Str() != "tools/call" {
		return jsonv.Value{}
	}
	return answer(s.get("mcp.tool.name").Str())
}

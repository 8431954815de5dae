package spanmap

import "github.com/tracefold/tracefold/internal/base/jsonv"

const (
	genkitScope      = "genkit-tracer"
	genkitNameKey    = "genkit:name"
	genkitSubtypeKey = "genkit:metadata:subtype"
	genkitInputKey   = "genkit:input"
	genkitOutputKey  = "genkit:output"
)

var genkitTypes = map[string]string{
	"model": typeGeneration, "background-model": typeGeneration, "embedder": typeEmbedding,
	"tool": typeTool, "tool.v2": typeTool, "retriever": typeRetriever, "evaluator": typeEvaluator,
}

// genkit is Google's Genkit.
var genkit = convention{
	kind: rules{{40, translated(genkitSubtypeKey, genkitTypes)}},
	name: rules{{20, set(genkitNameKey)}},
	model: rules{{70, func(s *span) jsonv.Value {
		if word(s.get(genkitSubtypeKey)) != "model" {
			return jsonv.Value{}
		}
		return s.first(jsonv.Value.Truthy, genkitNameKey)
	}}},
	parameters: rules{{30, func(s *span) jsonv.Value {
		if s.Scope.Name != genkitScope {
			return jsonv.Value{}
		}
		input, output := s.parsed(genkitInputKey), s.parsed(genkitOutputKey)
		return parametersOf(or(input.Get("config"), output.Get("request", "config")))
	}}},
	usage: []usageRule{{20, genkitUsage}},
	io: []ioRule{{20, func(s *span) (sides, bool) {
		if s.Scope.Name != genkitScope {
			return sides{}, false
		}
		input, output := s.parsed(genkitInputKey), s.parsed(genkitOutputKey)
		return sides{or(input.Get("messages"), input), or(output.Get("message"), output)}, true
	}}},
	consumed: []string{genkitInputKey, genkitOutputKey},
}

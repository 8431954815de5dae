package spanmap

import "slices"

var (
	flueInputs  = []string{"flue.turn.input", "flue.tool.arguments", "flue.task.prompt", "flue.workflow.payload"}
	flueOutputs = []string{
		"flue.turn.output", "flue.tool.result", "flue.task.result", "flue.operation.result", "flue.workflow.result",
	}
)

// flue is the Flue agent framework.
var flue = convention{
	kind: rules{
		{80, ifFilled(typeTool, "flue.tool.name", "flue.tool.call_id")},
		{85, ifFilled(typeAgent, "flue.task.id", "flue.task.agent")},
	},
	io: []ioRule{{40, func(s *span) (sides, bool) {
		if s.Scope.Name != "@flue/opentelemetry" {
			return sides{}, false
		}
		input, output := s.firstSet(flueInputs...), s.firstSet(flueOutputs...)
		return sides{input.Parsed(), output.Parsed()}, input.Present() || output.Present()
	}}},
	consumed: slices.Concat(flueInputs, flueOutputs),
}

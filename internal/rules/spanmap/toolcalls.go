package spanmap

import (
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/tools"
)

// findTools returns the tools in a row's input and output. A framework may report a model's reply twice, and the
// calls may show only in the copy that did not become the output.
func (s *span) findTools(r *row.Event, input jsonv.Value) row.Tools {
	found := row.Tools{ToolDefinitions: tools.Definitions(input)}
	found.ToolCalls, found.ToolCallNames = tools.Calls(jsonv.NewString(r.Output))
	if found.ToolCalls != nil || r.Type != typeGeneration {
		return found
	}
	reply := known.reply.first(s)
	isOutput := reply.Kind() == jsonv.String && reply.Str() == r.Output
	if reply.Present() && !isOutput {
		found.ToolCalls, found.ToolCallNames = tools.Calls(reply)
	}
	return found
}

// indexedReply reads messages that are spread over keys such as root.0.role, if one of the keys tells of a call.
func indexedReply(root string) func(*span) jsonv.Value {
	return func(s *span) jsonv.Value {
		for i := range s.members {
			key := s.members[i].Key
			if inTree(key, root) && strings.Contains(key, "_call") {
				messages, _ := s.rebuild(root, nil)
				return messages
			}
		}
		return jsonv.Value{}
	}
}

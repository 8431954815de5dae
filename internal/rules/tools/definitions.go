package tools

import (
	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/nocopy"
	"github.com/tracefold/tracefold/internal/base/row"
)

// definitions reads the tools of a request and of its messages. The first of each name wins.
func definitions(input jsonv.Value) row.Map[string] {
	var found row.Map[string]
	seen := map[string]bool{}
	add := func(entries jsonv.Value) {
		for entry := range entries.EachItem {
			entry = entry.Parsed()
			name := definitionName(entry)
			if name != "" && !seen[name] {
				seen[name] = true
				found = append(found, row.Entry[string]{Key: name, Value: storedDefinition(entry)})
			}
		}
	}
	add(input.Get("tools"))
	messages := input
	if input.Kind() == jsonv.Object {
		messages = input.Get("messages")
	}
	for message := range messages.EachItem {
		add(message.Get("tools"))
		// LangChain reports each definition as a message of its own.
		content := message.Get("content")
		isFunction := content.Get("type").Str() == "function" && content.Get("function").Truthy()
		if message.Get("role").Str() == "tool" && isFunction {
			add(jsonv.NewArray(content))
		}
	}
	return found
}

func definitionName(entry jsonv.Value) string { return unwrap(entry, "function").Get("name").Str() }

func storedDefinition(entry jsonv.Value) string {
	entry = unwrap(entry, "function")
	description := firstSet(entry, "description", "desc").Text()
	// A schema that came as JSON text is stored like one that came as an object.
	parameters := firstSet(entry, "parameters", "parameters_json_schema", "inputSchema", "input_schema").Parsed().Text()

	b := make([]byte, 0, 64+len(description)+len(parameters)*5/4)
	b = jsonv.AppendQuoted(append(b, `{"description":`...), description)
	b = jsonv.AppendQuoted(append(b, `,"parameters":`...), parameters)
	return nocopy.String(append(b, '}'))
}

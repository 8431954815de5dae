package tools

import (
	"cmp"
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
)

// call is one tool call. One without a name is no call.
type call struct{ id, name, arguments, kind, index string }

// callTypes are the values of "type" that mark a part of a message as a call with a name of its own.
var callTypes = map[string]bool{
	"tool_call": true, "server_tool_call": true, // OpenTelemetry's GenAI conventions and LangChain
	"function_call": true, "custom_tool_call": true, "mcp_call": true, // OpenAI's Responses API
	"tool-call": true, // Vercel's AI SDK
	"toolUse":   true, // Strands for TypeScript
}

// builtInCalls are the items of OpenAI's Responses API that call one of its own tools, with the keys that may hold
// their arguments. They have no name, so the type without "_call" serves as one.
var builtInCalls = map[string][]string{
	"apply_patch_call":      {"operation"},
	"clock_call":            nil,
	"code_interpreter_call": {"code"},
	"computer_call":         {"action", "actions"},
	"file_search_call":      {"queries"},
	"image_generation_call": {"revised_prompt"},
	"local_shell_call":      {"action"},
	"shell_call":            {"action"},
	"tool_search_call":      {"arguments"},
	"video_metadata_call":   {"video_id", "file_id"},
	"video_read_call":       {"video_id", "file_id"},
	"web_search_call":       {"action"},
}

// readPart reads a part of a message if its type or its wrapping says that it is a call.
func readPart(part jsonv.Value) call {
	// Pydantic AI and LlamaIndex have their own words for a part's type.
	kind := firstSet(part, "type", "part_kind", "block_type").Str()
	if kind == "tool_use" || kind == "server_tool_use" || kind == "mcp_tool_use" {
		return readToolUse(part, kind)
	}
	if argumentKeys, builtIn := builtInCalls[kind]; builtIn {
		return readBuiltIn(part, kind, argumentKeys)
	}
	// Gemini, Bedrock's Converse API and Genkit wrap the call in a key that says what it is.
	wrapped := firstSet(part, "function_call", "functionCall", "toolUse", "toolRequest")
	if callTypes[kind] && !wrapped.Present() {
		return readCall(part)
	}
	return readCall(wrapped)
}

// readBare reads a value that stands outside any message, if it is a call and not a tool's result. Any object can
// have a name, so this asks for more evidence than readPart does.
func readBare(v jsonv.Value) call {
	has := func(key string) bool { return v.Get(key).Present() }
	kind := v.Get("type").Str()
	switch {
	case has("role") || has("content") || has("tool_calls") || has("additional_kwargs") || kind == "tool-result":
		return call{}
	case v.Get("function", "name").Truthy() && v.Get("function", "arguments").Present():
		return readCall(v)
	case v.Get("toolName").Truthy() && (has("input") || has("args")):
		return readCall(v)
	case kind == "tool_use" && (has("input") || has("arguments")):
		return readCall(v)
	case has("arguments") && v.Get("name").Truthy() &&
		(v.Get("call_id").Truthy() || has("id") || has("index") || kind == "function"):
		return readCall(v)
	case has("args") && kind == "tool_call", has("arguments") && callTypes[kind]:
		return readCall(v)
	case kind == "tool_use" || kind == "tool_call" || kind == "function_call":
		// Without arguments, this may as well be a tool's report on itself.
		return call{}
	default:
		return readPart(v)
	}
}

// readCall reads a value that is known to be a call, in any framework's spelling.
func readCall(v jsonv.Value) call {
	if v.Kind() != jsonv.Object {
		return call{}
	}
	// OpenAI's chat completions keep the name and arguments one level down.
	function, custom := v.Get("function"), v.Get("custom")
	c := call{
		id: firstSet(v, "call_id", "id", "toolCallId", "tool_call_id", "toolUseId", "ref").Text(),
		name: cmp.Or(function.Get("name").Str(), custom.Get("name").Str(),
			firstSet(v, "name", "toolName", "tool_name").Str()),
		arguments: "{}",
		kind:      v.Get("type").Str(),
	}
	own := firstSet(v, "arguments", "args", "input", "tool_kwargs", "server_tool_call")
	for _, arguments := range []jsonv.Value{function.Get("arguments"), custom.Get("input"), own} {
		if arguments.IsSet() {
			c.arguments = arguments.Text()
			break
		}
	}
	if c.kind == "" && function.IsSet() {
		c.kind = "function"
	}
	if index := v.Get("index"); index.Kind() == jsonv.Number {
		c.index = index.Text()
	}
	return c
}

// readOlderCall reads the one function call that a message could have before OpenAI introduced tool calls.
func readOlderCall(message jsonv.Value) call {
	// OpenInference gives it two keys of the message.
	if name := message.Get("function_call_name").Str(); name != "" {
		arguments := firstSet(message, "function_call_arguments_json").Text()
		return call{name: name, arguments: cmp.Or(arguments, "{}")}
	}
	return readCall(unwrap(message, "additional_kwargs").Get("function_call"))
}

// readToolUse reads a content block of Anthropic's, whose index in a stream is the block's and not the call's.
func readToolUse(part jsonv.Value, kind string) call {
	c := call{id: firstSet(part, "id").Text(), name: part.Get("name").Str(), arguments: "{}", kind: kind}
	if input := part.Get("input"); input.IsSet() {
		c.arguments = input.JSON()
	}
	return c
}

// readBuiltIn reads one of builtInCalls. It leaves out the result, which some of these items hold too.
func readBuiltIn(item jsonv.Value, kind string, argumentKeys []string) call {
	c := call{
		id:        firstSet(item, "call_id", "id").Text(),
		name:      strings.TrimSuffix(kind, "_call"),
		arguments: "{}",
		kind:      kind,
	}
	for _, key := range argumentKeys {
		arguments := item.Get(key)
		if !arguments.IsSet() {
			continue
		}
		if arguments.Kind() != jsonv.Object {
			arguments = jsonv.NewObject(jsonv.Member{Key: key, Value: arguments})
		}
		c.arguments = arguments.JSON()
		break
	}
	return c
}

package tools

import (
	"cmp"

	"github.com/tracefold/tracefold/internal/jsonv"
)

// calls reads the tool calls of an output: a call, a message, a provider's reply, or a list of calls and messages.
func calls(output jsonv.Value) (stored, names []string) {
	c := collector{seen: map[identity]bool{}}
	switch {
	case output.Kind() == jsonv.Array:
		// The bare calls among the items make one list.
		repeats := map[identity]int{}
		for _, item := range output.Items() {
			if isBareCall(item) {
				c.add(readCall(item), repeats)
			} else {
				c.addList(callList(item))
				c.addParts(item)
			}
		}
	case isBareCall(output):
		c.add(readCall(output), map[identity]int{})
	default:
		c.addList(callList(output))
		for _, choice := range output.Get("choices").Items() {
			c.addList(callList(choice.Get("message")))
		}
		c.addParts(output)
		c.addList(output.Get("additional_kwargs", "tool_calls"))
	}
	return c.stored, c.names
}

type call struct{ id, name, arguments, kind, index string }

// identity tells calls apart: by id, or else by content and by how many equal calls came before in the same list.
// A model may well make one call twice, whereas frameworks repeat a whole list under another key.
type identity struct {
	id, name, arguments string
	repeat              int
}

type collector struct {
	stored, names []string
	seen          map[identity]bool
}

// add keeps a named call unless it was seen. repeats counts the calls without an id in its list.
func (c *collector) add(next call, repeats map[identity]int) {
	if next.name == "" {
		return
	}
	key := identity{id: next.id}
	if next.id == "" {
		content := identity{name: next.name, arguments: next.arguments}
		repeats[content]++
		key = identity{name: next.name, arguments: next.arguments, repeat: repeats[content]}
	}
	if c.seen[key] {
		return
	}
	c.seen[key] = true

	b := make([]byte, 0, 80+len(next.id)+len(next.arguments)*5/4)
	b = jsonv.AppendQuoted(append(b, `{"id":`...), next.id)
	b = jsonv.AppendQuoted(append(b, `,"arguments":`...), next.arguments)
	b = jsonv.AppendQuoted(append(b, `,"type":`...), next.kind)
	b = append(append(b, `,"index":`...), cmp.Or(next.index, "0")...)
	c.stored = append(c.stored, string(append(b, '}')))
	c.names = append(c.names, next.name)
}

func callList(message jsonv.Value) jsonv.Value { return firstSet(message, "tool_calls", "toolCalls") }

// addList reads a list of calls, which may be JSON text. OpenInference wraps each in "tool_call".
func (c *collector) addList(list jsonv.Value) {
	repeats := map[identity]int{}
	for _, item := range list.Parsed().Items() {
		c.add(readCall(unwrap(item, "tool_call")), repeats)
	}
}

// addParts reads the calls that a message holds elsewhere than in its own list.
func (c *collector) addParts(message jsonv.Value) {
	repeats := map[identity]int{}
	for _, part := range message.Get("content").Items() {
		switch part.Get("type").Str() {
		case "tool_use":
			c.add(readToolUse(part), repeats)
		case "tool-call":
			c.add(readCall(part), repeats)
		}
	}
	for _, part := range message.Get("parts").Items() {
		if part.Get("type").Str() == "tool_call" {
			c.add(readCall(part), repeats)
		}
	}
	c.addList(message.Get("message", "tool_calls"))
	c.addGemini(message)
	for _, candidate := range message.Get("candidates").Items() {
		c.addGemini(candidate)
	}
}

func (c *collector) addGemini(candidate jsonv.Value) {
	repeats := map[identity]int{}
	for _, part := range candidate.Get("content", "parts").Items() {
		c.add(readCall(firstSet(part, "function_call", "functionCall")), repeats)
	}
}

// isBareCall reports whether v is itself a call, and neither a message nor a tool's result.
func isBareCall(v jsonv.Value) bool {
	has := func(key string) bool { return v.Get(key).Present() }
	kind := v.Get("type").Str()
	switch {
	case has("role") || has("content") || has("tool_calls") || has("additional_kwargs") || kind == "tool-result":
		return false
	case v.Get("function", "name").Truthy() && v.Get("function", "arguments").Present():
		return true
	case v.Get("toolName").Truthy() && (kind == "tool-call" || has("input") || has("args")):
		return true
	case !v.Get("name").Truthy():
		return false
	case kind == "tool_use" && has("input"):
		return true
	default:
		return has("arguments") && (v.Get("call_id").Truthy() || has("id") || has("index") ||
			kind == "function" || kind == "function_call" || kind == "tool-call" || kind == "tool_use")
	}
}

func readCall(v jsonv.Value) call {
	function := v.Get("function")
	c := call{
		id:        firstSet(v, "call_id", "id", "toolCallId").Text(),
		name:      cmp.Or(function.Get("name").Str(), firstSet(v, "name", "toolName").Str()),
		arguments: "{}",
		kind:      v.Get("type").Str(),
	}
	if arguments := function.Get("arguments"); arguments.IsSet() {
		c.arguments = arguments.Text()
	} else if arguments := firstSet(v, "arguments", "args", "input"); arguments.IsSet() {
		c.arguments = arguments.Text()
	}
	if c.kind == "" && function.IsSet() {
		c.kind = "function"
	}
	if index := v.Get("index"); index.Kind() == jsonv.Number {
		c.index = index.Text()
	}
	return c
}

// readToolUse reads a content block of Anthropic's, whose index in a stream is the block's and not the call's.
func readToolUse(part jsonv.Value) call {
	c := call{id: firstSet(part, "id").Text(), name: part.Get("name").Str(), arguments: "{}", kind: "tool_use"}
	if input := part.Get("input"); input.IsSet() {
		c.arguments = input.JSON()
	}
	return c
}

package tools

import (
	"cmp"

	"github.com/tracefold/tracefold/internal/base/jsonv"
)

// calls reads the tool calls of an output.
func calls(output jsonv.Value) (stored, names []string) {
	c := newCollector()
	c.addOutput(output)
	return c.stored, c.names
}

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

func newCollector() collector { return collector{seen: map[identity]bool{}} }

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

// addOutput reads a call, a message, a provider's reply, or a list of calls and messages.
func (c *collector) addOutput(output jsonv.Value) {
	if output.Kind() != jsonv.Array {
		output = jsonv.NewArray(output)
	}
	// The bare calls among the items make one list.
	repeats := map[identity]int{}
	for item := range output.EachItem {
		if bare := readBare(item); bare.name != "" {
			c.add(bare, repeats)
		} else {
			c.addMessage(item)
		}
	}
}

// addMessage reads the calls of a message, and of the messages that it wraps. It does not enter "messages", which
// is a conversation's history: its calls were counted where they were made.
func (c *collector) addMessage(message jsonv.Value) {
	// LangChain's generations are a list for each prompt.
	for item := range message.EachItem {
		c.addMessage(item)
	}
	if message.Kind() != jsonv.Object {
		return
	}
	before := len(c.names)
	c.addList(firstSet(message, "tool_calls", "toolCalls"))
	c.addMessage(message.Get("choices"))
	c.addParts(message.Get("content"))
	c.addParts(firstSet(message, "parts", "blocks"))
	c.addMessage(message.Get("message"))
	c.addParts(message.Get("content", "parts"))
	c.addMessage(message.Get("candidates"))
	c.addMessage(message.Get("generations"))
	c.addMessage(message.Get("output", "message"))
	c.addMessage(langChainFields(message))
	c.addList(message.Get("additional_kwargs", "tool_calls"))

	// The older form has no id, and is often a copy of a call above.
	if len(c.names) == before {
		c.add(readOlderCall(message), map[identity]int{})
	}
}

// langChainFields returns the fields of a message that LangChain serialized, and Absent for any other value.
func langChainFields(message jsonv.Value) jsonv.Value {
	switch message.Get("type").Str() {
	case "constructor":
		return message.Get("kwargs")
	case "ai", "AIMessageChunk":
		return message.Get("data")
	default:
		return jsonv.Value{}
	}
}

// addList reads a list of calls, which may be JSON text. OpenInference wraps each in "tool_call".
func (c *collector) addList(list jsonv.Value) {
	repeats := map[identity]int{}
	for item := range list.Parsed().EachItem {
		c.add(readCall(unwrap(item, "tool_call")), repeats)
	}
}

// addParts reads the calls among the parts of a message.
func (c *collector) addParts(parts jsonv.Value) {
	repeats := map[identity]int{}
	for part := range parts.EachItem {
		c.add(readPart(part), repeats)
	}
}

package tools

import (
	"slices"

	"github.com/tracefold/tracefold/internal/base/jsonv"
)

// LangfuseCalls is Calls for only those forms of call that Langfuse 4.16 reads. Like Langfuse, it takes equal calls
// without an id for one.
func LangfuseCalls(output string) (stored, names []string) {
	if !mayCall(output) {
		return nil, nil
	}
	c := langfuseCollector{newCollector()}
	parsed := jsonv.NewString(output).Parsed()
	for item := range parsed.EachItem {
		if isLangfuseBare(item) {
			c.addCall(item)
			continue
		}
		c.addListed(item)
		c.addContent(item)
	}
	if isLangfuseBare(parsed) {
		c.addCall(parsed)
		return c.stored, c.names
	}
	c.addListed(parsed)
	for choice := range parsed.Get("choices").EachItem {
		c.addListed(choice.Get("message"))
	}
	c.addContent(parsed)
	c.addListed(parsed.Get("additional_kwargs"))
	return c.stored, c.names
}

type langfuseCollector struct{ collector }

// addCall keeps a call whose name is in a place where Langfuse looks for it.
func (c *langfuseCollector) addCall(v jsonv.Value) {
	if v.Get("function", "name").Truthy() || firstSet(v, "name", "toolName").Truthy() {
		c.add(readCall(v), map[identity]int{})
	}
}

// addListed reads a message's list of calls, which may be JSON text.
func (c *langfuseCollector) addListed(message jsonv.Value) {
	for item := range firstSet(message, "tool_calls", "toolCalls").Parsed().EachItem {
		c.addCall(item)
	}
}

// addContent reads the calls that Anthropic and Vercel's AI SDK put among a message's content.
func (c *langfuseCollector) addContent(message jsonv.Value) {
	for part := range message.Get("content").EachItem {
		if kind := part.Get("type").Str(); kind == "tool_use" || kind == "tool-call" {
			c.addCall(part)
		}
	}
}

// isLangfuseBare reports whether Langfuse takes a value that stands outside any message for a call.
func isLangfuseBare(v jsonv.Value) bool {
	has := func(key string) bool { return v.Get(key).Present() }
	kind := v.Get("type").Str()
	isMessage := slices.ContainsFunc([]string{"role", "content", "tool_calls", "additional_kwargs"}, has)
	hasCallType := slices.Contains([]string{"function", "function_call", "tool-call", "tool_use"}, kind)
	switch {
	case isMessage || kind == "tool-result":
		return false
	case v.Get("function", "name").Truthy() && v.Get("function", "arguments").Present():
		return true
	case v.Get("toolName").Truthy() && (kind == "tool-call" || has("input") || has("args")):
		return true
	case kind == "tool_use" && has("input"):
		return true
	default:
		return has("arguments") && (v.Get("call_id").Truthy() || has("id") || has("index") || hasCallType)
	}
}

// Package tools finds the tools that a model was offered and those that it called.
package tools

import (
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
)

// Extract reads the definitions in a stored input and the calls in a stored output.
// It parses a text only if a quick scan shows that it might hold some.
func Extract(input, output string) row.Tools {
	tools := row.Tools{ToolDefinitions: Definitions(jsonv.NewString(input))}
	if mayCall(output) {
		tools.ToolCalls, tools.ToolCallNames = calls(jsonv.NewString(output).Parsed())
	}
	return tools
}

// Definitions reads the definitions in an input, which may be JSON text.
func Definitions(input jsonv.Value) row.Map[string] {
	if input.Kind() == jsonv.String && !mayDefine(input.Str()) {
		return nil
	}
	return definitions(input.Parsed())
}

// Calls reads the calls in one of a span's values, which may be JSON text. Unlike Extract, it also reads those in a
// whole reply of OpenAI's Responses API. An event of the batch API does not get them, as in Langfuse.
func Calls(output jsonv.Value) (stored, names []string) {
	if output.Kind() == jsonv.String && !mayCall(output.Str()) {
		return nil, nil
	}
	output = output.Parsed()
	c := newCollector()
	c.addOutput(output)
	c.addParts(output.Get("output"))
	return c.stored, c.names
}

// mayDefine looks for a list under "tools", or for the object that a tool message must have as its content.
func mayDefine(text string) bool {
	if !isContainer(text) {
		return false
	}
	return keyBefore(text, '[', `tools"`) || keyBefore(text, '{', `content"`) || escapesLetters(text)
}

// mayCall looks for a list of calls, for the type of a call, or for the key of a call's name and one of the words
// that every other form of call has.
func mayCall(text string) bool {
	if !isContainer(text) {
		return false
	}
	if keyBefore(text, ':', `alls"`) || strings.Contains(text, `_call"`) || escapesLetters(text) {
		return true
	}
	return keyBefore(text, ':', `ame"`) &&
		(strings.Contains(text, "tool") || strings.Contains(text, "function") || strings.Contains(text, "arguments"))
}

func isContainer(text string) bool {
	text = strings.TrimSpace(text)
	return text != "" && (text[0] == '{' || text[0] == '[')
}

// keyBefore reports whether a key that ends in keyEnd is followed by the byte mark. Marks are rare in prose,
// and skipping from one to the next is several times faster than searching for a word.
func keyBefore(text string, mark byte, keyEnd string) bool {
	for {
		at := strings.IndexByte(text, mark)
		if at < 0 {
			return false
		}
		end := at
		for end > 0 && (text[end-1] <= ' ' || text[end-1] == ':') {
			end--
		}
		if strings.HasSuffix(text[:end], keyEnd) {
			return true
		}
		text = text[at+1:]
	}
}

// escapesLetters reports whether text may spell an ASCII letter as \u00XX, which would hide a key from the scans.
func escapesLetters(text string) bool {
	for {
		_, rest, found := strings.Cut(text, `\u00`)
		if !found || rest == "" {
			return false
		}
		if rest[0] >= '4' && rest[0] <= '7' {
			return true
		}
		text = rest
	}
}

// firstSet returns the value of the first of keys that object has and that is not null.
func firstSet(object jsonv.Value, keys ...string) jsonv.Value {
	for _, key := range keys {
		if v := object.Get(key); v.IsSet() {
			return v
		}
	}
	return jsonv.Value{}
}

// unwrap returns the object under key if there is one, and v otherwise.
func unwrap(v jsonv.Value, key string) jsonv.Value {
	if inner := v.Get(key); inner.Kind() == jsonv.Object {
		return inner
	}
	return v
}

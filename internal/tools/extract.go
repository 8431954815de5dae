// Package tools finds the tools that a model was offered and those that it called.
package tools

import (
	"strings"

	"github.com/tracefold/tracefold/internal/jsonv"
	"github.com/tracefold/tracefold/internal/row"
)

// Extract reads the definitions in a stored input and the calls in a stored output.
// It parses a text only if a quick scan shows that it might hold some.
func Extract(input, output string) row.Tools {
	var tools row.Tools
	if mayDefine(input) {
		tools.ToolDefinitions = definitions(jsonv.NewString(input).Parsed())
	}
	if mayCall(output) {
		tools.ToolCalls, tools.ToolCallNames = calls(jsonv.NewString(output).Parsed())
	}
	return tools
}

const whiteSpace = " \t\r\n"

// mayDefine looks for a list under "tools", or for the object that a tool message must have as its content.
func mayDefine(text string) bool {
	if !isContainer(text) {
		return false
	}
	return strings.Contains(text, "tool") && (keyOpens(text, `tools"`, '[') || keyOpens(text, `content"`, '{')) ||
		escapesLetters(text)
}

// mayCall looks for the key of a call's name, which a list sent as JSON text has in escaped quotes,
// and for one of the words that every form of call has.
func mayCall(text string) bool {
	if !isContainer(text) {
		return false
	}
	return (strings.Contains(text, `me"`) || strings.Contains(text, `me\`)) &&
		(strings.Contains(text, "tool") || strings.Contains(text, "function") || strings.Contains(text, "arguments")) ||
		escapesLetters(text)
}

func isContainer(text string) bool {
	text = strings.TrimLeft(text, whiteSpace)
	return text != "" && (text[0] == '{' || text[0] == '[')
}

// keyOpens reports whether some key that ends in keyEnd has a value that starts with bracket.
func keyOpens(text, keyEnd string, bracket byte) bool {
	for {
		_, rest, found := strings.Cut(text, keyEnd)
		if !found {
			return false
		}
		if text = strings.TrimLeft(rest, whiteSpace+":"); text != "" && text[0] == bracket {
			return true
		}
	}
}

// escapesLetters reports whether text may spell an ASCII letter as \u00XX, which would hide a key from the scans.
func escapesLetters(text string) bool {
	for {
		_, rest, found := strings.Cut(text, `\u00`)
		if !found || rest == "" {
			return false
		}
		if text = rest; text[0] >= '4' && text[0] <= '7' {
			return true
		}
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

package media

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
)

// maxDepth is the deepest level of a JSON text at which a provider object is looked for. The root is level 1.
const maxDepth = 10

// mentionsTypeKey reports whether text has media_type, mime_type, mediaType or mimeType in it.
// It seeks their ends, because a search is fast when its first character is rare.
func mentionsTypeKey(text string) bool {
	for _, end := range []string{"_type", "Type"} {
		for before, rest, found := strings.Cut(text, end); found; before, rest, found = strings.Cut(rest, end) {
			if strings.HasSuffix(before, "media") || strings.HasSuffix(before, "mime") {
				return true
			}
		}
	}
	return false
}

func isInlineData(name string) bool { return name == "inline_data" || name == "inlineData" }

// providerContent says which property of an object holds a medium, if any, and of which type.
// name is the key that the object lies under, and property returns its strings.
func providerContent(name string, property func(key string) string) (key, contentType string) {
	switch kind := property("type"); {
	case kind == "base64":
		key, contentType = "data", property("media_type")
	case kind == "media":
		key, contentType = "data", property("mime_type")
	case kind == "blob":
		key, contentType = "content", property("mime_type")
	case kind == "file" && property("data") != "":
		key, contentType = "data", property("mediaType")
	case kind == "file":
		key, contentType = "image", property("mediaType")
	case isInlineData(name):
		key, contentType = "data", cmp.Or(property("mime_type"), property("mimeType"))
	}
	if extensions[contentType] == "" {
		return "", ""
	}
	return key, contentType
}

// text replaces the media in the text of an attribute. JSON is printed anew only if a provider object in it changes.
func (replace replacer) text(text string) (string, bool) {
	text, changed := replace.dataURIs(text)
	start := strings.TrimLeft(text, " \t\r\n")
	mayBeJSON := strings.HasPrefix(start, "{") || strings.HasPrefix(start, "[")
	if !mayBeJSON || !mentionsTypeKey(text) {
		return text, changed
	}
	value, _ := jsonv.Parse(text) // Text that is not JSON has no provider object.
	if value, replaced := replace.walk("", value, 1); replaced {
		return value.JSON(), true
	}
	return text, changed
}

// walk replaces the content of the provider objects in a JSON value, which lies under the key name.
func (replace replacer) walk(name string, value jsonv.Value, depth int) (jsonv.Value, bool) {
	if isInlineData(name) && depth == maxDepth+1 {
		depth-- // Inline data counts as the level of the object around it.
	}
	if depth > maxDepth {
		return value, false
	}
	key, contentType := providerContent(name, func(key string) string { return value.Get(key).Str() })
	if key != "" {
		token := replace.content(contentType, value.Get(key).Str())
		if token == "" {
			return value, false
		}
		return value.With(key, jsonv.NewString(token)), true
	}
	// Most values have no media, so the elements are copied only once one has changed.
	var items []jsonv.Value
	i := 0
	for item := range value.EachItem {
		if item, changed := replace.walk("", item, depth+1); changed {
			if items == nil {
				items = slices.Clone(value.Items())
			}
			items[i] = item
		}
		i++
	}
	if items != nil {
		return jsonv.NewArray(items...), true
	}
	var members []jsonv.Member
	for member := range value.EachMember {
		if inner, changed := replace.walk(member.Key, member.Value, depth+1); changed {
			if members == nil {
				members = slices.Clone(value.Members())
			}
			members[i].Value = inner
		}
		i++
	}
	if members != nil {
		return jsonv.NewObject(members...), true
	}
	return value, false
}

// content returns the token for the property of a provider object, or "".
func (replace replacer) content(contentType, text string) string {
	data := decodePythonBytes(text)
	if data == nil {
		data = decodeBase64(text)
	}
	if data == nil {
		return ""
	}
	return replace(contentType, data, sourceBytes)
}

// decodePythonBytes returns nil unless text is at least one byte as Python's repr writes them.
func decodePythonBytes(text string) (data []byte) {
	if len(text) < len("b''") || text[0] != 'b' || (text[1] != '\'' && text[1] != '"') || text[len(text)-1] != text[1] {
		return nil
	}
	quote, body := text[1], text[2:len(text)-1]
	for body != "" {
		c, width := body[0], 1
		switch {
		case c < ' ' || c > '~' || c == quote || body == `\`:
			return nil
		case c != '\\':
		case body[1] == 'x' && len(body) >= len(`\x00`):
			code, err := strconv.ParseUint(body[2:4], 16, 8)
			if err != nil {
				return nil
			}
			c, width = byte(code), 4
		default:
			i := strings.IndexByte(`nrt\'"`, body[1])
			if i < 0 {
				return nil
			}
			c, width = "\n\r\t\\'\""[i], 2
		}
		data = append(data, c)
		body = body[width:]
	}
	return data
}

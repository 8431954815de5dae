package media

import (
	"strings"

	"github.com/tracefold/tracefold/internal/base/nocopy"
	"github.com/tracefold/tracefold/internal/rules/otlp"
)

// mayHoldMedia is a quick search of encoded spans, which spares most of them a walk.
func mayHoldMedia(encoded []byte) bool {
	text := nocopy.String(encoded)
	return strings.Contains(text, base64Mark) || mentionsTypeKey(text)
}

// trace returns a trace's payload with its media replaced.
func (replace replacer) trace(trace otlp.Trace) (payload []byte, changed bool) {
	return trace.EditSpans(replace, mayHoldMedia)
}

// Attribute implements otlp.Editor. It replaces the content of a provider object, which is either a key-value list or
// is spread over keys with a common prefix, such as "source.type" and "source.data".
func (replace replacer) Attribute(at *otlp.Cursor) (key, token string) {
	prefix, property := splitKey(at.Key)
	if property != "data" && property != "content" && property != "image" {
		return at.Key, ""
	}
	objectKey := at.Parent
	if prefix != "" {
		objectKey = strings.TrimSuffix(prefix, ".")
	}
	_, objectName := splitKey(objectKey)
	holder, contentType := providerContent(objectName, func(name string) string { return at.Sibling(prefix + name) })
	if holder != property {
		return at.Key, ""
	}
	text, data := at.Value()
	if len(data) > 0 {
		return at.Key, replace(contentType, data, sourceBytes)
	}
	return at.Key, replace.content(contentType, text)
}

// Text implements otlp.Editor.
func (replace replacer) Text(_ *otlp.Cursor, text string) string {
	text, _ = replace.text(text)
	return text
}

// splitKey cuts a key after its last dot.
func splitKey(key string) (prefix, name string) {
	at := strings.LastIndexByte(key, '.') + 1
	return key[:at], key[at:]
}

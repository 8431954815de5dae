package media

import (
	"iter"
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/base/nocopy"

	"google.golang.org/protobuf/encoding/protowire"
)

// The fields of OTLP that lead to the values of spans and of their events.
const (
	resourceSpans  protowire.Number = 1
	scopeSpans     protowire.Number = 2
	spans          protowire.Number = 2
	spanAttribute  protowire.Number = 9
	spanEvent      protowire.Number = 11
	eventAttribute protowire.Number = 3
	pairKey        protowire.Number = 1
	pairValue      protowire.Number = 2
	listItem       protowire.Number = 1
	valueString    protowire.Number = 1
	valueArray     protowire.Number = 5
	valuePairs     protowire.Number = 6
	valueBytes     protowire.Number = 7
)

func mayHoldMedia(b []byte) bool {
	return strings.Contains(nocopy.String(b), base64Mark) || mentionsTypeKey(nocopy.String(b))
}

// field is a length-delimited field, and where it lies in its message.
type field struct {
	number     protowire.Number
	content    []byte
	start, end int
}

func fields(message []byte) iter.Seq[field] {
	return func(yield func(field) bool) {
		for at := 0; at < len(message); {
			number, kind, n := protowire.ConsumeField(message[at:])
			if n < 0 {
				return
			}
			if kind == protowire.BytesType {
				_, _, tagSize := protowire.ConsumeTag(message[at:])
				content, _ := protowire.ConsumeBytes(message[at+tagSize:])
				if !yield(field{number, content, at, at + n}) {
					return
				}
			}
			at += n
		}
	}
}

// last returns the content of a field that is not repeated, of which protobuf takes the last.
func last(message []byte, number protowire.Number) (content []byte) {
	for f := range fields(message) {
		if f.number == number {
			content = f.content
		}
	}
	return content
}

// edit returns message with new content in the fields for which change gives some, or nil if it gives none.
// Every other byte stays, whether or not we know its field.
func edit(message []byte, change func(field) []byte) (edited []byte) {
	copied := 0
	for f := range fields(message) {
		if content := change(f); content != nil {
			edited, copied = appendField(append(edited, message[copied:f.start]...), f.number, content), f.end
		}
	}
	if edited == nil {
		return nil
	}
	return append(edited, message[copied:]...)
}

// editEach is edit for the fields with one number.
func editEach(message []byte, number protowire.Number, change func([]byte) []byte) []byte {
	return edit(message, func(f field) []byte {
		if f.number != number {
			return nil
		}
		return change(f.content)
	})
}

func appendField(b []byte, number protowire.Number, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(b, number, protowire.BytesType), content)
}

// payload replaces the media in a TracesData message that package otlp has checked. Like the methods that it calls,
// it returns nil if nothing changes.
func (f swap) payload(payload []byte) []byte {
	return editEach(payload, resourceSpans, func(group []byte) []byte {
		return editEach(group, scopeSpans, func(scoped []byte) []byte { return editEach(scoped, spans, f.span) })
	})
}

func (f swap) span(span []byte) []byte {
	if !mayHoldMedia(span) {
		return nil
	}
	attribute := f.pairs("", span, spanAttribute)
	return edit(span, func(part field) []byte {
		switch part.number {
		case spanAttribute:
			return attribute(part.content)
		case spanEvent:
			return editEach(part.content, eventAttribute, f.pairs("", part.content, eventAttribute))
		default:
			return nil
		}
	})
}

// pairs returns the change for each KeyValue that message has under number. name is the key that message lies under.
// A provider object may be spread over keys with a common start, such as "source.type" and "source.data".
func (f swap) pairs(name string, message []byte, number protowire.Number) func(pair []byte) []byte {
	var texts map[string]string
	sibling := func(key string) string {
		if texts == nil {
			texts = map[string]string{}
			for pair := range fields(message) {
				if pair.number == number {
					texts[nocopy.String(last(pair.content, pairKey))] = nocopy.String(last(last(pair.content, pairValue), valueString))
				}
			}
		}
		return texts[key]
	}
	return func(pair []byte) []byte {
		key := nocopy.String(last(pair, pairKey))
		parent, own := splitKey(key)
		var holder, contentType string
		if slices.Contains([]string{"data", "content", "image"}, own) {
			objectName := name
			if parent != "" {
				_, objectName = splitKey(parent[:len(parent)-1])
			}
			holder, contentType = providerContent(objectName, func(key string) string { return sibling(parent + key) })
		}
		return editEach(pair, pairValue, func(value []byte) []byte {
			if holder != "" && holder == own {
				if token := f.providerValue(contentType, value); token != "" {
					return appendField(nil, valueString, []byte(token))
				}
			}
			return f.value(own, value)
		})
	}
}

// splitKey parts a key after its last dot.
func splitKey(key string) (parent, own string) {
	at := strings.LastIndexByte(key, '.') + 1
	return key[:at], key[at:]
}

func (f swap) providerValue(contentType string, value []byte) string {
	if data := last(value, valueBytes); len(data) > 0 {
		return f(contentType, data, sourceBytes)
	}
	return f.content(contentType, nocopy.String(last(value, valueString)))
}

func (f swap) value(name string, value []byte) []byte {
	return edit(value, func(kind field) []byte {
		switch kind.number {
		case valueString:
			if text, changed := f.text(nocopy.String(kind.content)); changed {
				return []byte(text)
			}
		case valueArray:
			return editEach(kind.content, listItem, func(item []byte) []byte { return f.value("", item) })
		case valuePairs:
			return editEach(kind.content, listItem, f.pairs(name, kind.content, listItem))
		}
		return nil
	})
}

package otlp

import (
	"bytes"
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/nocopy"
)

const (
	// SpanOverhead is what even an empty span costs once it is a row.
	SpanOverhead = 500
	// itemWeight is what an element of an array costs.
	itemWeight = 8
	// shortText is the length up to which a string is not searched for entries.
	shortText = 256
)

// spreadWords are in the keys of the attributes whose JSON is spread into entries of a row.
var spreadWords = []string{"metadata", "tags", "param", "usage", "cost"}

// partsWeight is what the attributes, events and elements of a message cost, however short they are written.
// path is the length of the keys around the message, which the name of every entry repeats.
func partsWeight(b []byte, m message, path int) (weight int) {
	if m == pairMessage {
		return pairWeight(b, path)
	}
	types := &innerTypes[m]
	for r := (reader{rest: b}); r.next(); {
		number := r.tag >> 3
		if r.tag&7 != delimited || number >= tag(len(types)) {
			continue
		}
		switch inner := types[number]; {
		case inner == opaque || inner == linkMessage:
		case inner == eventMessage:
			weight += jsonv.EntryWeight(0) + partsWeight(r.bytes, inner, path)
		case m == arrayMessage:
			weight += itemWeight + partsWeight(r.bytes, inner, 0)
		default:
			weight += partsWeight(r.bytes, inner, path)
		}
	}
	return weight
}

func pairWeight(b []byte, path int) int {
	key, field := pairOf(b)
	value := valueOf(field.bytes)
	weight := jsonv.EntryWeight(path)
	path += len(key.bytes)
	switch {
	case value.tag == valuePairs:
		weight += partsWeight(value.bytes, pairsMessage, path)
	case value.tag == valueArray:
		weight += partsWeight(value.bytes, arrayMessage, path)
		if spreadsItems(key.bytes) {
			weight += jsonv.EntryWeight(0) * count(value.bytes, listItem)
		}
	case value.tag == valueString && len(value.bytes) > shortText && isSpread(key.bytes):
		parsed := jsonv.NewString(text(value.bytes)).Parsed()
		weight += parsed.EntriesWeight(path)
		if parsed.Kind() != jsonv.Object && spreadsItems(key.bytes) {
			weight += jsonv.EntryWeight(0) * bytes.Count(value.bytes, []byte{','})
		}
	}
	return weight
}

func isSpread(key []byte) bool {
	for _, word := range spreadWords {
		if strings.Contains(nocopy.String(key), word) {
			return true
		}
	}
	return false
}

// spreadsItems reports whether each element of a list becomes an entry. A list under one key of the metadata is one.
func spreadsItems(key []byte) bool { return isSpread(key) && !bytes.Contains(key, []byte("metadata.")) }

// weight is what the resource and the scope add to each of their spans, by their bytes and by their parts.
func (o *origin) weight() (size, parts int) {
	parts = partsWeight(o.resource, resourceHeader, 0) + partsWeight(o.scope, scopeHeader, 0)
	return len(o.resource) + len(o.scope), parts
}

// PartsWeight is the weight of the trace's attributes, events and elements.
func (t Trace) PartsWeight() int { return partsWeight(t.Payload, tracesMessage, 0) }

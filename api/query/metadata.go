package query

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
)

// The tables hold metadata as text, and that of OTLP spans under dotted names. This file undoes both.

// metadataColumns are those that metadataOf needs.
const metadataColumns = "metadata_names, metadata_values, source, blob_storage_file_path"

// maxPathSteps bounds the nesting of an answer. Flattening never goes deeper.
const maxPathSteps = 256

// metadataEntry is one value of a span's metadata.
type metadataEntry struct {
	name string
	// path is the keys under which the value was sent.
	path  []string
	value any
}

// metadataOf returns a span's metadata, and those of the entries that the span set for its trace.
func metadataOf(e *row.Event) (all, ofTrace []metadataEntry) {
	marks := e.Marks()
	count := min(len(e.MetadataNames), len(e.MetadataValues))
	all = make([]metadataEntry, 0, count)
	for i, name := range e.MetadataNames[:count] {
		if (marks.Input && name == row.TraceInputName) || (marks.Output && name == row.TraceOutputName) {
			continue
		}
		entry := metadataEntry{name: name, path: []string{name}, value: e.MetadataValues[i]}
		if e.Source == "otel" {
			entry.path = pathOf(name, marks.Dotted)
		}
		_, isText := slices.BinarySearch(marks.Texts, i)
		if !isText {
			entry.value = entryValue(name, e.MetadataValues[i])
		}
		all = append(all, entry)
	}
	return all, all[:min(marks.Metadata, len(all))]
}

// attributeGroups hold OpenTelemetry's attributes, whose keys have dots of their own.
var attributeGroups = []string{"attributes", "resourceAttributes", "scope.attributes", "scope"}

// exceptionNames are stored as they are named in an exception event.
var exceptionNames = []string{"exception.type", "exception.message", "exception.stacktrace", "exception.escaped"}

// pathOf splits a flattened name. With dotted, the user's own keys are whole.
func pathOf(name string, dotted bool) []string {
	for _, group := range attributeGroups {
		if key, isMember := strings.CutPrefix(name, group+"."); isMember {
			return append(strings.Split(group, "."), key)
		}
	}
	path := strings.SplitN(name, ".", maxPathSteps)
	if dotted || slices.Contains(path, "") || slices.Contains(exceptionNames, name) {
		return []string{name}
	}
	return path
}

// entryValue is metadataValue, except that it leaves the scalars of the resource and the scope as text. They are
// mostly names and versions, and the version 1.0 is no number.
func entryValue(name, text string) any {
	isOrigin := strings.HasPrefix(name, "resourceAttributes.") || strings.HasPrefix(name, "scope.")
	if isOrigin && !strings.HasPrefix(text, "[") {
		return text
	}
	return metadataValue(text)
}

// metadataValue returns the JSON value that a stored text is, else the text. The tables hold the string "123" and
// the number 123 alike. So a number must be spelled as an encoder would: 1.10 and 12e345 were strings.
func metadataValue(text string) any {
	value, err := jsonv.Parse(text)
	if err != nil || (value.Kind() == jsonv.Number && !isEncodedNumber(text)) {
		return text
	}
	return json.RawMessage(appendExact(nil, value))
}

// isEncodedNumber reports whether JavaScript or Python would print a number so.
func isEncodedNumber(text string) bool {
	number, err := strconv.ParseFloat(text, 64)
	shortest := jsonv.NewFloat(number).JSON()
	withExponent := strconv.FormatFloat(number, 'e', -1, 64)
	return err == nil && (text == shortest || text == shortest+".0" || text == withExponent)
}

// flat returns the first value of each name.
func flat(entries []metadataEntry) object {
	metadata := make(object, len(entries))
	for _, entry := range slices.Backward(entries) {
		metadata[entry.name] = entry.value
	}
	return metadata
}

// nested puts the first value of each name at its path. Where a value is in the way, the rest of the path stays one
// dotted key, so that nothing is lost.
func nested(entries []metadataEntry) object {
	entries = slices.Clone(entries)
	slices.SortStableFunc(entries, func(a, b metadataEntry) int { return len(a.name) - len(b.name) })
	metadata := object{}
	seen := make(map[string]bool, len(entries))
	for _, entry := range entries {
		if !seen[entry.name] {
			seen[entry.name] = true
			putAtPath(metadata, entry.path, entry.value)
		}
	}
	return metadata
}

func putAtPath(parent object, path []string, value any) {
	for ; len(path) > 1; path = path[1:] {
		if _, isTaken := parent[path[0]]; !isTaken {
			parent[path[0]] = object{}
		}
		child, isObject := parent[path[0]].(object)
		if !isObject {
			break
		}
		parent = child
	}
	parent[strings.Join(path, ".")] = value
}

package tools

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
)

const (
	attributesKey = "attributes"
	vercelKey     = "ai.prompt.tools"
	genAIKey      = "gen_ai.tool.definitions"
	pydanticKey   = "model_request_parameters"
	pydanticList  = "function_tools"
)

// MoveDefinitions takes the tool definitions that frameworks report as metadata and puts them in the input's "tools",
// where Extract finds them. The new input is an object. If nothing moves, both values come back as they were.
func MoveDefinitions(input, metadata jsonv.Value) (newInput, newMetadata jsonv.Value, moved bool) {
	var found []jsonv.Value
	var edits []jsonv.Member
	// An edit without a value removes its key.
	if list, ok := definitionList(metadata.Get("tools"), named); ok && len(list) > 0 {
		found = list
		edits = append(edits, jsonv.Member{Key: "tools"})
	}
	if list, rest := takeFromAttributes(metadata.Get(attributesKey)); rest.Present() {
		found = append(found, list...)
		edits = append(edits, jsonv.Member{Key: attributesKey, Value: unlessEmpty(rest)})
	}
	if len(found) == 0 {
		return input, metadata, false
	}
	newInput, ok := withTools(input.Parsed(), found)
	if !ok {
		return input, metadata, false
	}
	return newInput, jsonv.NewObject(append(metadata.Members(), edits...)...), true
}

// takeFromAttributes returns the definitions among a span's attributes, and the attributes without their sources.
// rest is Absent if no attribute is a source of definitions.
func takeFromAttributes(attributes jsonv.Value) (found []jsonv.Value, rest jsonv.Value) {
	if strings.Contains(attributes.Str(), "tool") {
		attributes = attributes.Parsed()
	}
	var edits []jsonv.Member
	take := func(list jsonv.Value, qualifies func(jsonv.Value) bool, edit jsonv.Member) {
		if entries, ok := definitionList(list, qualifies); ok {
			found = append(found, entries...)
			edits = append(edits, edit)
		}
	}
	take(attributes.Get(vercelKey), namedOrTyped, jsonv.Member{Key: vercelKey})
	take(attributes.Get(genAIKey), named, jsonv.Member{Key: genAIKey})
	if parameters := attributes.Get(pydanticKey).Parsed(); parameters.Get(pydanticList).Present() {
		others := unlessEmpty(parameters.With(pydanticList, jsonv.Value{}))
		if others.Present() && attributes.Get(pydanticKey).Kind() == jsonv.String {
			// What came as text stays text, so that it has one name in the metadata with or without tools.
			others = jsonv.NewString(others.JSON())
		}
		take(parameters.Get(pydanticList), named, jsonv.Member{Key: pydanticKey, Value: others})
	}
	for _, schema := range indexedSchemas(attributes) {
		take(jsonv.NewArray(schema.Value), named, jsonv.Member{Key: schema.Key})
	}
	if edits == nil {
		return nil, jsonv.Value{}
	}
	return found, jsonv.NewObject(append(attributes.Members(), edits...)...)
}

type indexedSchema struct {
	jsonv.Member
	index uint64
}

// indexedSchemas returns OpenInference's llm.tools.<n>.tool.json_schema attributes by ascending n.
func indexedSchemas(attributes jsonv.Value) []indexedSchema {
	var schemas []indexedSchema
	for _, m := range attributes.Members() {
		rest, isTool := strings.CutPrefix(m.Key, "llm.tools.")
		digits, isSchema := strings.CutSuffix(rest, ".tool.json_schema")
		if !isTool || !isSchema {
			continue
		}
		if index, err := strconv.ParseUint(digits, 10, 64); err == nil {
			schemas = append(schemas, indexedSchema{m, index})
		}
	}
	slices.SortStableFunc(schemas, func(a, b indexedSchema) int { return cmp.Compare(a.index, b.index) })
	return schemas
}

// definitionList returns the parsed entries of a list if all of them qualify.
// The list and its entries may be JSON text.
func definitionList(list jsonv.Value, qualifies func(jsonv.Value) bool) ([]jsonv.Value, bool) {
	list = list.Parsed()
	entries := parsedItems(list)
	for _, entry := range entries {
		if !qualifies(entry) {
			return nil, false
		}
	}
	return entries, list.Kind() == jsonv.Array
}

func parsedItems(list jsonv.Value) []jsonv.Value {
	items := slices.Clone(list.Items())
	for i := range items {
		items[i] = items[i].Parsed()
	}
	return items
}

func named(entry jsonv.Value) bool { return definitionName(entry) != "" }

// namedOrTyped also accepts a provider's built-in tool, which has only a type.
func namedOrTyped(entry jsonv.Value) bool {
	return named(entry) || entry.Get("type").Kind() == jsonv.String
}

func unlessEmpty(object jsonv.Value) jsonv.Value {
	if !object.Filled() {
		return jsonv.Value{}
	}
	return object
}

// withTools adds definitions to an input.
// It fails if the input has no place for them, or uses "tools" for something else.
func withTools(input jsonv.Value, definitions []jsonv.Value) (jsonv.Value, bool) {
	switch input.Kind() {
	case jsonv.Number, jsonv.Bool:
		return input, false
	case jsonv.Array:
		input = jsonv.NewObject(jsonv.Member{Key: "messages", Value: input})
	case jsonv.String:
		input = jsonv.NewObject(jsonv.Member{Key: "prompt", Value: input})
	}
	list := input.Get("tools").Parsed()
	own := parsedItems(list)
	if (list.IsSet() && list.Kind() != jsonv.Array) || (len(own) > 0 && !slices.ContainsFunc(own, namedOrTyped)) {
		return input, false
	}
	var all []jsonv.Value
	seen := map[string]bool{}
	for _, entry := range append(own, definitions...) {
		name := definitionName(entry)
		if name == "" || !seen[name] {
			seen[name] = true
			all = append(all, entry)
		}
	}
	return input.With("tools", jsonv.NewArray(all...)), true
}

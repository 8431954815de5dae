package jsonv

import "strings"

// The pipeline bounds its work by weight, which is about the bytes of the rows that the work leads to. Work takes a few
// times its weight in memory. These functions give the weight of JSON that costs more than its bytes say.

// ValuesWeight is the weight of the values that a parse of text holds.
func ValuesWeight(text string) int {
	const valueWeight = 16
	// Every value but the first follows one of these.
	values := strings.Count(text, ",") + strings.Count(text, "[") + strings.Count(text, "{")
	return valueWeight * min(values, mostHeld)
}

// EntryWeight is the weight of a key that is merged or stored by itself, such as one of the metadata. path is the
// length of the keys around it, which its name in a row may repeat.
func EntryWeight(path int) int {
	const entryWeight, longestPath = 80, 512
	return max(entryWeight, min(path, longestPath))
}

// EntriesWeight sums EntryWeight for the keys of an object and of the objects in it. It does not enter arrays.
func (v Value) EntriesWeight(path int) (weight int) {
	for m := range v.EachMember {
		weight += EntryWeight(path) + m.Value.EntriesWeight(path+len(m.Key))
	}
	return weight
}

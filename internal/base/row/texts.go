package row

import "slices"

// Replace is given each text of a row that may be large, with the name of its field: input, output or metadata.
// It returns the text to put in its place.
type Replace func(field, text string) string

// ReplaceTexts changes no memory that the row shares.
func (e *Event) ReplaceTexts(replace Replace) {
	e.Input, e.Output = replace("input", e.Input), replace("output", e.Output)
	e.MetadataValues = replaceAll(e.MetadataValues, func(text *string) *string { return text }, replace)
}

// ReplaceTexts changes no memory that the row shares.
func (o *Observation) ReplaceTexts(replace Replace) {
	replaceMerged(&o.Input, &o.Output, &o.Metadata, replace)
}

// ReplaceTexts changes no memory that the row shares.
func (t *Trace) ReplaceTexts(replace Replace) {
	replaceMerged(&t.Input, &t.Output, &t.Metadata, replace)
}

func replaceMerged(input, output **string, metadata *Map[string], replace Replace) {
	if *input != nil {
		*input = new(replace("input", **input))
	}
	if *output != nil {
		*output = new(replace("output", **output))
	}
	*metadata = replaceAll(*metadata, func(e *Entry[string]) *string { return &e.Value }, replace)
}

func replaceAll[T any](items []T, text func(*T) *string, replace Replace) []T {
	items = slices.Clone(items)
	for i := range items {
		*text(&items[i]) = replace("metadata", *text(&items[i]))
	}
	return items
}

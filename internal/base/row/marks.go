package row

import (
	"strconv"
	"strings"
)

// Marks are what a span said that Langfuse's columns cannot tell. They hold no text of a client's.
//
// They are stored as a fragment after the object key in blob_storage_file_path, such as
// KEY#marks=root,input,metadata:2. A row without marks has the bare key. No other column can take them without
// changing what Langfuse shows of the span.
type Marks struct {
	// Root says that the span has a parent and asked to count as its trace's root.
	Root bool
	// Input and Output say that the span set its trace's input or output. The text is in the span's metadata, under
	// TraceInputName or TraceOutputName, unless it equals the span's own input or output.
	Input, Output bool
	// Dotted says that the dots in the names of the span's metadata are part of its keys, and are not paths.
	Dotted bool
	// Texts are the positions, in order, of the values of metadata that were sent as strings and look like numbers,
	// booleans or null.
	Texts []int
	// Metadata counts the entries, from the first, that the span set as its trace's metadata.
	Metadata int
}

// The names in a span's metadata under which it keeps its trace's input and output.
const (
	TraceInputName  = "langfuse.trace.input"
	TraceOutputName = "langfuse.trace.output"
)

// The words of a fragment. RootMark comes first and MetadataMark last, which lets SQL find them.
const (
	MarksStart   = "#marks="
	RootMark     = "root"
	MetadataMark = "metadata:"
	inputMark    = "input"
	outputMark   = "output"
	dottedMark   = "dotted"
	textMark     = "text:"
)

// Fragment returns what follows the object key.
func (m Marks) Fragment() string {
	var words []string
	if m.Root {
		words = append(words, RootMark)
	}
	if m.Input {
		words = append(words, inputMark)
	}
	if m.Output {
		words = append(words, outputMark)
	}
	if m.Dotted {
		words = append(words, dottedMark)
	}
	for _, position := range m.Texts {
		words = append(words, textMark+strconv.Itoa(position))
	}
	if m.Metadata > 0 {
		words = append(words, MetadataMark+strconv.Itoa(m.Metadata))
	}
	if len(words) == 0 {
		return ""
	}
	return MarksStart + strings.Join(words, ",")
}

// Marks reads the row's marks, and ignores any mark that it does not know.
func (e *Event) Marks() (m Marks) {
	_, fragment, _ := strings.Cut(e.BlobStorageFilePath, MarksStart)
	for word := range strings.SplitSeq(fragment, ",") {
		name := strings.TrimRight(word, "0123456789")
		number, _ := strconv.Atoi(word[len(name):]) // A word without a number has no use for one.
		switch name {
		case RootMark:
			m.Root = true
		case inputMark:
			m.Input = true
		case outputMark:
			m.Output = true
		case dottedMark:
			m.Dotted = true
		case textMark:
			m.Texts = append(m.Texts, number)
		case MetadataMark:
			m.Metadata = number
		}
	}
	return m
}

// IsRoot is the SQL condition that a row of the events tables is the root of its trace, or of its application.
const IsRoot = "(parent_span_id = '' OR is_app_root)"

package query

import (
	"fmt"
	"strings"

	"github.com/tracefold/tracefold/internal/rules/filter"
)

// content is an input or an output. Its index is of the text in lower case.
func content(name string) column {
	return column{kind: filter.ContentColumn, test: func(r *request, c filter.Condition) string {
		if c.Operator == filter.Matches {
			return r.search("lower("+name+")", c, true)
		}
		return r.search(name, c, false)
	}}
}

// testMetadata tests the first value of a name in a span's metadata.
func testMetadata(r *request, c filter.Condition) string {
	key, values := r.parameters.Text(c.Key), "metadata_values"
	if holdsWhenCut(c) {
		values = startOf + values
	}
	return all("has(metadata_names, "+key+")", r.search(values+"[indexOf(metadata_names, "+key+")]", c, false))
}

// testMetadataMap tests a value in a score's metadata.
func testMetadataMap(r *request, c filter.Condition) string {
	key := r.parameters.Text(c.Key)
	return all("mapContains(metadata, "+key+")", r.search("metadata["+key+"]", c, false))
}

// search tests a text that may be JSON, in each of the spellings that it may have there.
func (r *request) search(value string, c filter.Condition, ignoreCase bool) string {
	if c.Operator == filter.DoesNotContain {
		c.Operator = filter.Contains
		return "NOT " + r.search(value, c, ignoreCase)
	}
	var spellings []string
	for _, spelling := range filter.Spellings(c, ignoreCase) {
		found := fmt.Sprintf("match(%s, %s)", value, r.parameters.Text(spelling.Pattern))
		if spelling.Pattern == "" {
			found = r.testText(value, filter.Condition{Operator: c.Operator, Text: spelling.Literal})
		}
		// The words come last, because a part without an index must split the whole text for them.
		spellings = append(spellings, all(append([]string{found}, r.hasWords(value, spelling.Words)...)...))
	}
	return "(" + strings.Join(spellings, " OR ") + ")"
}

// hasWords returns the conditions that a text index answers. The words that have one form share a condition.
func (r *request) hasWords(value string, words [][]string) []string {
	var tests, plain []string
	for _, forms := range words {
		if len(forms) == 1 {
			plain = append(plain, forms[0])
		} else {
			tests = append(tests, fmt.Sprintf("hasAnyTokens(%s, %s)", value, r.parameters.Texts(forms)))
		}
	}
	if len(plain) > 0 {
		tests = append(tests, fmt.Sprintf("hasAllTokens(%s, %s)", value, r.parameters.Texts(plain)))
	}
	return tests
}

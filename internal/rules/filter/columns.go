package filter

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Kind is what a column holds, and so which types of condition suit it.
type Kind int

// The kinds.
const (
	TextColumn Kind = iota
	TimeColumn
	NumberColumn
	ArrayColumn
	BooleanColumn
	MetadataColumn
	// ContentColumn is an input or an output.
	ContentColumn
	ScoreNumbersColumn
	ScoreCategoriesColumn
	ScoreBooleansColumn
)

var suitable = map[Kind][]Type{
	TextColumn:            {String, StringOptions, Null},
	TimeColumn:            {Datetime, Null},
	NumberColumn:          {Number, Null},
	ArrayColumn:           {ArrayOptions},
	BooleanColumn:         {Boolean},
	MetadataColumn:        {StringObject},
	ContentColumn:         {String},
	ScoreNumbersColumn:    {NumberObject},
	ScoreCategoriesColumn: {CategoryOptions},
	ScoreBooleansColumn:   {BooleanObject},
}

// Column is a column as the code that evaluates a filter knows it.
type Column interface{ Kind() Kind }

// Bind returns f with its columns spelled as in columns. It refuses a column that is unknown or does not suit its
// condition.
func Bind[C Column](f Filter, columns map[string]C) (Filter, error) {
	if len(f) == 0 {
		return nil, nil
	}
	names := slices.Sorted(maps.Keys(columns))
	bound := slices.Clone(f)
	for i, c := range f {
		name, known := Choose(c.Column, names)
		if !known {
			return nil, fmt.Errorf("the filter's column %.60q is not one of %s", c.Column, strings.Join(names, ", "))
		}
		kind := columns[name].Kind()
		if kind == ArrayColumn && c.Type == StringOptions {
			c.Type = ArrayOptions
		}
		if !slices.Contains(suitable[kind], c.Type) {
			return nil, fmt.Errorf("the filter's column %s takes the types %q, and not %s",
				name, suitable[kind], c.Type)
		}
		if c.Operator == Matches && kind == TextColumn {
			return nil, fmt.Errorf("the operator matches is for input, output and metadata, and not for %s", name)
		}
		c.Column = name
		bound[i] = c
	}
	return bound, nil
}

// CheckIndexed refuses a bound filter that searches input or output with nothing that their index can answer.
func CheckIndexed[C Column](f Filter, columns map[string]C) error {
	var searches, indexed bool
	for _, c := range f {
		if columns[c.Column].Kind() == ContentColumn {
			searches = true
			indexed = indexed || c.Operator == Equal || c.Operator == Matches
		}
	}
	if searches && !indexed {
		return errors.New("a filter on input or output needs one such condition with = or matches")
	}
	return nil
}

// LowerASCII is ClickHouse's lower.
func LowerASCII(text string) string {
	lowered := []byte(text)
	for i, b := range lowered {
		if b >= 'A' && b <= 'Z' {
			lowered[i] = b | 0x20
		}
	}
	return string(lowered)
}

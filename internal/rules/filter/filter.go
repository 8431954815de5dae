// Package filter is the language of the read API's filter parameter and of evaluation rules: a JSON array of
// conditions that must all hold.
package filter

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/tracefold/tracefold/internal/base/isotime"
	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
)

// The limits of a filter.
const (
	MaxConditions = 50
	MaxOptions    = 1000
	maxDepth      = 8
)

// Type says what a condition's value is.
type Type string

// The types.
const (
	String          Type = "string"
	StringOptions   Type = "stringOptions"
	ArrayOptions    Type = "arrayOptions"
	Number          Type = "number"
	Datetime        Type = "datetime"
	Boolean         Type = "boolean"
	Null            Type = "null"
	StringObject    Type = "stringObject"
	NumberObject    Type = "numberObject"
	CategoryOptions Type = "categoryOptions"
	BooleanObject   Type = "booleanObject"
	// positionInTrace is accepted and ignored.
	positionInTrace Type = "positionInTrace"
)

// Operator compares a column with a value.
type Operator string

// The operators. Those that are signs are spelled as in SQL.
const (
	Equal          Operator = "="
	NotEqual       Operator = "<>"
	Less           Operator = "<"
	AtMost         Operator = "<="
	Greater        Operator = ">"
	AtLeast        Operator = ">="
	Contains       Operator = "contains"
	DoesNotContain Operator = "does not contain"
	StartsWith     Operator = "starts with"
	EndsWith       Operator = "ends with"
	Matches        Operator = "matches"
	AnyOf          Operator = "any of"
	NoneOf         Operator = "none of"
	AllOf          Operator = "all of"
	IsNull         Operator = "is null"
	IsNotNull      Operator = "is not null"
)

var (
	textOperators   = []Operator{Equal, Contains, DoesNotContain, StartsWith, EndsWith, Matches}
	numberOperators = []Operator{Equal, Greater, Less, AtLeast, AtMost}

	operators = map[Type][]Operator{
		String: textOperators, StringObject: textOperators,
		Number: numberOperators, NumberObject: numberOperators,
		StringOptions: {AnyOf, NoneOf}, CategoryOptions: {AnyOf, NoneOf},
		Boolean: {Equal, NotEqual}, BooleanObject: {Equal, NotEqual},
		ArrayOptions: {AnyOf, NoneOf, AllOf},
		Datetime:     {Greater, Less, AtLeast, AtMost},
		Null:         {IsNull, IsNotNull},
	}
	keyed = []Type{StringObject, NumberObject, CategoryOptions, BooleanObject}
	types = append([]Type{
		String, StringOptions, ArrayOptions, Number, Datetime, Boolean, Null, positionInTrace,
	}, keyed...)
)

// Condition is one test. Its type says which field holds the value.
type Condition struct {
	Type     Type
	Column   string
	Operator Operator
	// Key is a name in the metadata, or that of a score.
	Key string

	Text    string
	Options []string
	Number  float64
	Time    row.Time
	Bool    bool

	// finds searches an input, an output or a value of metadata. ForEvents prepares it, once for all rows.
	finds func(string) bool
}

// Filter holds if all of its conditions do.
type Filter []Condition

// Parse reads a filter. An empty text and null are the filter that always holds. Errors are meant for its author.
func Parse(text string) (Filter, error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil
	}
	list, err := jsonv.ParseWithin(text, maxDepth)
	if err != nil {
		return nil, fmt.Errorf("the filter is not valid JSON: %w", err)
	}
	return FromJSON(list)
}

// FromJSON is Parse for a filter inside another document.
func FromJSON(list jsonv.Value) (Filter, error) {
	if list.IsSet() && list.Kind() != jsonv.Array {
		return nil, errors.New("the filter must be a JSON array of conditions")
	}
	if len(list.Items()) > MaxConditions {
		return nil, fmt.Errorf("the filter has more than %d conditions", MaxConditions)
	}
	var f Filter
	for i, item := range list.Items() {
		c, err := parseCondition(item)
		if err != nil {
			return nil, fmt.Errorf("condition %d of the filter: %w", i+1, err)
		}
		if c.Type != positionInTrace {
			f = append(f, c)
		}
	}
	return f, nil
}

func parseCondition(item jsonv.Value) (c Condition, err error) {
	if item.Kind() != jsonv.Object {
		return c, errors.New("it must be an object with type, column, operator and value")
	}
	var known bool
	c.Type, known = Choose(item.Get("type").Str(), types)
	if !known {
		return c, fmt.Errorf("the type %.40q is not one of %q", item.Get("type").Text(), types)
	}
	if c.Type == positionInTrace {
		return c, nil
	}
	c.Column = item.Get("column").Str()
	if c.Column == "" {
		return c, errors.New("it names no column")
	}
	spelled := item.Get("operator").Str()
	if usual, other := map[string]Operator{"==": Equal, "!=": NotEqual}[spelled]; other {
		spelled = string(usual)
	}
	c.Operator, known = Choose(spelled, operators[c.Type])
	if !known {
		return c, fmt.Errorf("the type %s takes the operators %q, and not %.40q", c.Type, operators[c.Type], spelled)
	}
	if slices.Contains(keyed, c.Type) {
		if item.Get("key").Kind() != jsonv.String {
			return c, fmt.Errorf("the type %s needs a key", c.Type)
		}
		c.Key = item.Get("key").Str()
	}
	err = c.readValue(item.Get("value"))
	return c, err
}

func (c *Condition) readValue(value jsonv.Value) (err error) {
	switch c.Type {
	case String, StringObject:
		c.Text = value.Text()
		if !isScalar(value) {
			return errors.New("the value must be a string")
		}
		isAlphanumeric := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
		if c.Operator == Matches && !strings.ContainsFunc(c.Text, isAlphanumeric) {
			return errors.New("the value for matches needs a letter or a digit")
		}
	case StringOptions, CategoryOptions, ArrayOptions:
		return c.readOptions(value)
	case Number, NumberObject:
		c.Number, err = strconv.ParseFloat(strings.TrimSpace(value.Text()), 64)
		if err != nil || math.IsNaN(c.Number) || math.IsInf(c.Number, 0) {
			return errors.New("the value must be a number")
		}
	case Datetime:
		c.Time, err = isotime.Parse(value.Str(), new(row.Adjustments))
		if err != nil {
			return fmt.Errorf("the value is %w", err)
		}
	case Boolean, BooleanObject:
		word, known := Choose(value.Text(), []string{"true", "false"})
		c.Bool = word == "true"
		if !known {
			return errors.New("the value must be true or false")
		}
	}
	return nil
}

func (c *Condition) readOptions(value jsonv.Value) error {
	items := value.Items()
	isNotScalar := func(item jsonv.Value) bool { return !isScalar(item) }
	switch {
	case value.Kind() != jsonv.Array || slices.ContainsFunc(items, isNotScalar):
		return errors.New("the value must be an array of strings")
	case len(items) > MaxOptions:
		return fmt.Errorf("the value has more than %d strings", MaxOptions)
	case len(items) == 0 && (c.Type != ArrayOptions || c.Operator == AnyOf):
		return errors.New("the value must not be an empty array")
	}
	for _, item := range items {
		c.Options = append(c.Options, item.Text())
	}
	return nil
}

func isScalar(v jsonv.Value) bool { return v.IsSet() && v.Kind() < jsonv.Array }

// Choose finds a name whatever its letter case, spaces and underscores: "Trace Name" and trace_name are traceName.
func Choose[S ~string](spelled string, names []S) (S, bool) {
	spelled = fold(spelled)
	for _, name := range names {
		if fold(string(name)) == spelled {
			return name, true
		}
	}
	return "", false
}

var separators = strings.NewReplacer(" ", "", "_", "")

func fold(name string) string { return strings.ToLower(separators.Replace(name)) }

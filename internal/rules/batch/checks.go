package batch

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/tracefold/tracefold/internal/base/isotime"
	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
)

// check returns what is wrong with a value, or nil.
type check func(v jsonv.Value) *fault

const (
	maxIDLength    = 800
	maxSafeInteger = 1<<53 - 1
)

func anything(jsonv.Value) *fault { return nil }

func wrongType(want string, v jsonv.Value) *fault {
	return &fault{code: codeType, complaint: fmt.Sprintf("must be %s, but is of type %s", want, v.Kind())}
}

func ofKind(kind jsonv.Kind, want string) check {
	return func(v jsonv.Value) *fault {
		if v.Kind() != kind {
			return wrongType(want, v)
		}
		return nil
	}
}

var (
	isString = ofKind(jsonv.String, "a string")
	isBool   = ofKind(jsonv.Bool, "true or false")
	isObject = ofKind(jsonv.Object, "an object")
)

func oneOf(names ...string) check {
	return func(v jsonv.Value) *fault {
		if !slices.Contains(names, v.Str()) {
			return &fault{code: codeValue, complaint: "must be one of " + strings.Join(names, ", ")}
		}
		return nil
	}
}

func nonEmpty(v jsonv.Value) *fault {
	if v.Kind() == jsonv.String && v.Str() == "" {
		return &fault{code: codeSmall, complaint: "must not be empty"}
	}
	return isString(v)
}

// atMost checks a string's length in UTF-16 code units, as JavaScript counts it.
func atMost(limit int) check {
	return func(v jsonv.Value) *fault {
		if len(v.Str()) <= limit {
			return isString(v)
		}
		units := 0
		for _, r := range v.Str() {
			units += utf16.RuneLen(r)
			if units > limit {
				return &fault{code: codeBig, complaint: fmt.Sprintf("must be at most %d characters long", limit)}
			}
		}
		return nil
	}
}

func all(checks ...check) check {
	return func(v jsonv.Value) *fault {
		for _, check := range checks {
			if problem := check(v); problem != nil {
				return problem
			}
		}
		return nil
	}
}

var isID = all(nonEmpty, atMost(maxIDLength), func(v jsonv.Value) *fault {
	if strings.Contains(v.Str(), "\r") {
		return &fault{code: codeFormat, complaint: "must not contain a carriage return"}
	}
	return nil
})

func isTime(v jsonv.Value) *fault {
	if v.Kind() != jsonv.String {
		return wrongType("an ISO 8601 time in a string", v)
	}
	if _, err := isotime.Parse(v.Str(), new(row.Adjustments)); err != nil {
		return &fault{code: codeFormat, complaint: "is " + err.Error()}
	}
	return nil
}

// isWhole takes a whole number of any size.
func isWhole(v jsonv.Value) *fault {
	number, ok := v.Float()
	switch {
	case !ok:
		return wrongType("a whole number", v)
	case number != math.Trunc(number):
		return &fault{code: codeType, complaint: "must be a whole number, but has a fraction"}
	}
	return nil
}

// within checks that a number is no further from 0 than limit.
func within(limit float64, complaint string) check {
	return func(v jsonv.Value) *fault {
		number, ok := v.Float()
		switch {
		case !ok:
			return wrongType("a number", v)
		case math.Abs(number) > limit:
			return &fault{code: codeBig, complaint: complaint}
		}
		return nil
	}
}

var (
	isSafeInteger = all(isWhole, within(maxSafeInteger, "must lie within ±(2^53 - 1)"))
	isFinite      = within(math.MaxFloat64, "must fit a 64-bit floating-point number")
)

func isStrings(v jsonv.Value) *fault {
	if v.Kind() != jsonv.Array {
		return wrongType("an array of strings", v)
	}
	i := 0
	for item := range v.EachItem {
		if item.Kind() != jsonv.String {
			complaint := fmt.Sprintf("must hold only strings, but item %d is of type %s", i, item.Kind())
			return &fault{code: codeType, complaint: complaint}
		}
		i++
	}
	return nil
}

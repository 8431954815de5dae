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
			if units += utf16.RuneLen(r); units > limit {
				return &fault{code: codeBig, complaint: fmt.Sprintf("must be at most %d characters long", limit)}
			}
		}
		return nil
	}
}

func all(checks ...check) check {
	return func(v jsonv.Value) *fault {
		for _, c := range checks {
			if f := c(v); f != nil {
				return f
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
	f, ok := v.Float()
	switch {
	case !ok:
		return wrongType("a whole number", v)
	case f != math.Trunc(f):
		return &fault{code: codeType, complaint: "must be a whole number, but has a fraction"}
	}
	return nil
}

func within(limit float64, complaint string) check {
	return func(v jsonv.Value) *fault {
		f, ok := v.Float()
		switch {
		case !ok:
			return wrongType("a number", v)
		case math.Abs(f) > limit:
			return &fault{code: codeBig, complaint: complaint}
		}
		return nil
	}
}

var (
	isSafeInteger = all(isWhole, within(maxSafeInteger, "must lie within ±(2^53 - 1)"))
	isFinite      = within(math.MaxFloat64, "must fit a 64-bit floating-point number")
)

func notString(v jsonv.Value) bool { return v.Kind() != jsonv.String }

func isStrings(v jsonv.Value) *fault {
	if v.Kind() != jsonv.Array {
		return wrongType("an array of strings", v)
	}
	if at := slices.IndexFunc(v.Items(), notString); at >= 0 {
		return &fault{code: codeType, complaint: fmt.Sprintf("must hold only strings, but item %d is of type %s", at, v.Items()[at].Kind())}
	}
	return nil
}

func isScalar(v jsonv.Value) bool { return v.Kind() != jsonv.Array && v.Kind() != jsonv.Object }

// nestsDeeper reports whether v has more than levels of arrays and objects.
func nestsDeeper(v *jsonv.Value, levels int) bool {
	if isScalar(*v) {
		return false
	}
	items, members := v.Items(), v.Members()
	deeper := levels == 0
	for i := 0; i < len(items) && !deeper; i++ {
		deeper = nestsDeeper(&items[i], levels-1)
	}
	for i := 0; i < len(members) && !deeper; i++ {
		deeper = nestsDeeper(&members[i].Value, levels-1)
	}
	return deeper
}

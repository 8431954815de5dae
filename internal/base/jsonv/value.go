// Package jsonv is JSON as Langfuse's rules see it: objects keep their order, integers keep every digit,
// absent differs from null, and values print as JavaScript prints them.
//
// Values are immutable. Parsed strings share the memory of their source. An array or object of very many values stays
// text, which changes no result: see text.go.
package jsonv

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

// Kind is the JSON type of a Value.
type Kind uint8

// The kinds. The zero Value is Absent.
const (
	Absent Kind = iota
	Null
	Bool
	Number
	String
	Array
	Object
)

// String names the kind for an error message.
func (k Kind) String() string {
	return [...]string{"nothing", "null", "boolean", "number", "string", "array", "object"}[k]
}

// Value is one JSON value.
type Value struct {
	kind Kind
	// text is a string's content, a number's or boolean's printed form, or a parsed container's source.
	text string
	// inner is set for arrays and objects.
	inner *contents
}

// contents is what an array or an object holds. At most one field is set.
type contents struct {
	items   []Value
	members []Member
	// outline is set if the container has stayed text.
	outline *outline
}

var noContents = new(contents)

func newContents(items []Value, members []Member) *contents {
	if len(items)+len(members) == 0 {
		return noContents
	}
	return &contents{items: items, members: members}
}

// Member is one pair of an object.
type Member struct {
	Key   string
	Value Value
}

// NewNull returns null.
func NewNull() Value { return Value{kind: Null} }

// NewBool returns true or false.
func NewBool(b bool) Value { return Value{kind: Bool, text: strconv.FormatBool(b)} }

// NewString returns a string, which must be valid UTF-8.
func NewString(s string) Value { return Value{kind: String, text: s} }

// NewInt returns an integer.
func NewInt(n int64) Value { return Value{kind: Number, text: strconv.FormatInt(n, 10)} }

// NewFloat returns a number, or null for NaN and the infinities, which JSON cannot hold.
func NewFloat(f float64) Value {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return NewNull()
	}
	return Value{kind: Number, text: formatFloat(f)}
}

// NewArray returns an array that owns items.
func NewArray(items ...Value) Value { return Value{kind: Array, inner: newContents(items, nil)} }

// NewObject returns an object that owns members. A repeated key keeps its first place and takes its last value,
// so appending one object's members to another's overlays it. An Absent value removes its key.
func NewObject(members ...Member) Value {
	return Value{kind: Object, inner: newContents(nil, distinct(members))}
}

// scanLimit is the size up to which scanning an object for a key beats building a map.
const scanLimit = 24

// find returns the position of key among members, or -1.
func find(members []Member, key string) int {
	for i := range members {
		if members[i].Key == key {
			return i
		}
	}
	return -1
}

// distinct applies the rules of NewObject in place.
func distinct(members []Member) []Member {
	var index map[string]int
	if len(members) > scanLimit {
		index = make(map[string]int, len(members))
	}
	kept := members[:0]
	anyAbsent := false
	for _, m := range members {
		anyAbsent = anyAbsent || m.Value.kind == Absent
		position, repeated := index[m.Key]
		if index == nil {
			position = find(kept, m.Key)
			repeated = position >= 0
		}
		if repeated {
			kept[position].Value = m.Value
			continue
		}
		if index != nil {
			index[m.Key] = len(kept)
		}
		kept = append(kept, m)
	}
	if anyAbsent {
		return slices.DeleteFunc(kept, func(m Member) bool { return m.Value.kind == Absent })
	}
	return kept
}

// Kind returns the JSON type of v.
func (v Value) Kind() Kind { return v.kind }

// Present reports whether v exists, even as null.
func (v Value) Present() bool { return v.kind != Absent }

// IsSet reports whether v exists and is not null.
func (v Value) IsSet() bool { return v.kind > Null }

// Truthy reports whether v is set and is not "", 0 or false.
func (v Value) Truthy() bool {
	switch v.kind {
	case Bool:
		return v.text == "true"
	case Number:
		return v.text != "0"
	case String:
		return v.text != ""
	default:
		return v.IsSet()
	}
}

// Filled reports whether v is set and is not "", [] or {}.
func (v Value) Filled() bool {
	if v.kind == Array || v.kind == Object {
		return v.inner != noContents
	}
	return v.text != ""
}

// Str returns the content of a string, and "" for any other kind.
func (v Value) Str() string {
	if v.kind != String {
		return ""
	}
	return v.text
}

// Float returns a number as the nearest float64, which is infinite if the number is beyond its range.
func (v Value) Float() (float64, bool) {
	if v.kind != Number {
		return 0, false
	}
	f, _ := strconv.ParseFloat(v.text, 64)
	return f, true
}

// Int returns a number that is whole and fits an int64.
func (v Value) Int() (int64, bool) {
	if v.kind != Number {
		return 0, false
	}
	n, err := strconv.ParseInt(v.text, 10, 64)
	return n, err == nil
}

// With returns a copy of the object v in which key has value. An Absent value removes the key.
func (v Value) With(key string, value Value) Value {
	return NewObject(append(v.Members(), Member{key, value})...)
}

// Parsed returns the value inside a string that holds valid JSON, and v itself otherwise.
func (v Value) Parsed() Value {
	if v.kind != String {
		return v
	}
	const firstBytes = `{["-0123456789tfn`
	text := strings.TrimLeft(v.text, " \t\r\n")
	if text == "" || !strings.ContainsRune(firstBytes, rune(text[0])) {
		return v
	}
	if parsed, err := Parse(v.text); err == nil {
		return parsed
	}
	return v
}

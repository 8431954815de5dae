package jsonv

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tracefold/tracefold/internal/base/nocopy"
)

// Text returns a string's content, "" for Absent, and any other value as JSON.
func (v Value) Text() string {
	if v.kind == String || v.kind == Absent {
		return v.text
	}
	return v.JSON()
}

// Source returns the text that an object or array was parsed from, and any other value as JSON.
func (v Value) Source() string {
	if v.kind >= Array && v.text != "" {
		return v.text
	}
	return v.JSON()
}

// JSON prints v as JavaScript's JSON.stringify would, except that integers keep every digit. Absent prints as null.
func (v Value) JSON() string {
	if v.kind == Bool || v.kind == Number {
		return v.text
	}
	return nocopy.String(v.AppendJSON(make([]byte, 0, v.likelySize())))
}

// likelySize is enough for most values once they are printed.
func (v Value) likelySize() int {
	size := len("null") + len(v.text)
	if v.kind == String {
		// Some of its bytes will be escaped.
		return size + len(v.text)/16
	}
	if v.text != "" {
		return size
	}
	for i := range v.items {
		size += v.items[i].likelySize()
	}
	for i := range v.members {
		size += len(v.members[i].Key) + v.members[i].Value.likelySize()
	}
	return size
}

// AppendJSON appends what JSON returns.
func (v Value) AppendJSON(b []byte) []byte {
	switch v.kind {
	case Bool, Number:
		return append(b, v.text...)
	case String:
		return AppendQuoted(b, v.text)
	case Array:
		b = append(b, '[')
		for i := range v.items {
			if i > 0 {
				b = append(b, ',')
			}
			b = v.items[i].AppendJSON(b)
		}
		return append(b, ']')
	case Object:
		b = append(b, '{')
		for i, m := range indexesFirst(v.members) {
			if i > 0 {
				b = append(b, ',')
			}
			b = m.Value.AppendJSON(append(AppendQuoted(b, m.Key), ':'))
		}
		return append(b, '}')
	default:
		return append(b, "null"...)
	}
}

// indexesFirst orders members as JavaScript does: keys that are array indexes ascending, then the rest as they came.
func indexesFirst(members []Member) []Member {
	if !slices.ContainsFunc(members, func(m Member) bool { return arrayIndex(m.Key) < math.MaxUint32 }) {
		return members
	}
	sorted := slices.Clone(members)
	slices.SortStableFunc(sorted, func(a, b Member) int { return cmp.Compare(arrayIndex(a.Key), arrayIndex(b.Key)) })
	return sorted
}

// arrayIndex returns the index that key spells, or MaxUint32 if it spells none.
func arrayIndex(key string) uint64 {
	if key == "" || key[0] < '0' || key[0] > '9' || (key[0] == '0' && key != "0") {
		return math.MaxUint32
	}
	n, err := strconv.ParseUint(key, 10, 32)
	if err != nil {
		return math.MaxUint32
	}
	return n
}

const (
	escapeLetters = `"\bfnrt/`
	escapedBytes  = "\"\\\b\f\n\r\t/"
)

// AppendQuoted appends s as a JSON string.
func AppendQuoted(b []byte, s string) []byte {
	const hex = "0123456789abcdef"
	b = append(b, '"')
	start := 0
	for i := nextSpecial(s, 0); i < len(s); i = nextSpecial(s, start) {
		c := s[i]
		b = append(b, s[start:i]...)
		start = i + 1
		if at := strings.IndexByte(escapedBytes, c); at >= 0 {
			b = append(b, '\\', escapeLetters[at])
		} else {
			b = append(b, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		}
	}
	return append(append(b, s[start:]...), '"')
}

// formatFloat prints a finite number as JavaScript does.
func formatFloat(f float64) string {
	switch size := math.Abs(f); {
	case size == 0:
		return "0"
	case size >= 1e-6 && size < 1e21:
		return strconv.FormatFloat(f, 'f', -1, 64)
	default:
		return strings.Replace(strconv.FormatFloat(f, 'e', -1, 64), "e-0", "e-", 1)
	}
}

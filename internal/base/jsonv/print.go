package jsonv

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"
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
	return string(v.AppendJSON(make([]byte, 0, len(v.text)+16)))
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

// special marks the bytes that a JSON string cannot hold as they are.
var special = func() (table [256]bool) {
	for c := range 0x20 {
		table[c] = true
	}
	table['"'], table['\\'] = true, true
	return table
}()

const (
	escapeLetters = `"\bfnrt/`
	escapedBytes  = "\"\\\b\f\n\r\t/"
)

// AppendQuoted appends s as a JSON string.
func AppendQuoted(b []byte, s string) []byte {
	const hex = "0123456789abcdef"
	b = append(b, '"')
	start := 0
	for i := range len(s) {
		c := s[i]
		if !special[c] {
			continue
		}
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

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
	if v.kind == Bool || v.kind == Number || (v.isText() && v.inner.outline.printed) {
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
	if v.text != "" || v.inner == nil {
		return size
	}
	for _, item := range v.inner.items {
		size += item.likelySize()
	}
	for _, m := range v.inner.members {
		size += len(m.Key) + m.Value.likelySize()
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
	case Absent, Null:
		return append(b, "null"...)
	}
	if v.isText() {
		return v.appendText(b)
	}
	if v.kind == Array {
		b = append(b, '[')
		for i, item := range v.inner.items {
			b = item.AppendJSON(appendComma(b, i))
		}
		return append(b, ']')
	}
	b = append(b, '{')
	for i, m := range indexesFirst(v.inner.members) {
		b = m.appendJSON(appendComma(b, i))
	}
	return append(b, '}')
}

// appendText prints a container that has stayed text, one element at a time.
func (v Value) appendText(b []byte) []byte {
	if v.inner.outline.printed {
		return append(b, v.text...)
	}
	r := v.reader()
	if v.kind == Array {
		b = append(b, '[')
		for i := 0; r.next(); i++ {
			b = r.readAlone().AppendJSON(appendComma(b, i))
		}
		return append(b, ']')
	}
	b = append(b, '{')
	for i, offset := range r.printOrder() {
		b = Member{r.keyAt(offset), r.readAlone()}.appendJSON(appendComma(b, i))
	}
	return append(b, '}')
}

// appendComma appends what comes before the element at a position.
func appendComma(b []byte, position int) []byte {
	if position == 0 {
		return b
	}
	return append(b, ',')
}

func (m Member) appendJSON(b []byte) []byte {
	return m.Value.AppendJSON(append(AppendQuoted(b, m.Key), ':'))
}

// indexesFirst orders members as JavaScript does: keys that are array indexes ascending, then the rest as they came.
func indexesFirst(members []Member) []Member {
	if !slices.ContainsFunc(members, func(m Member) bool { return arrayIndex(m.Key) != noIndex }) {
		return members
	}
	sorted := slices.Clone(members)
	slices.SortStableFunc(sorted, func(a, b Member) int { return cmp.Compare(arrayIndex(a.Key), arrayIndex(b.Key)) })
	return sorted
}

// noIndex is the first number that JavaScript does not take as an array index.
const noIndex = math.MaxUint32

// arrayIndex returns the index that key spells, or noIndex.
func arrayIndex(key string) uint64 {
	if key == "" || key[0] < '0' || key[0] > '9' || (key[0] == '0' && key != "0") {
		return noIndex
	}
	n, err := strconv.ParseUint(key, 10, 32)
	if err != nil {
		return noIndex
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

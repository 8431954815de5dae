package format

import (
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/tracefold/tracefold/internal/base/row"
)

const (
	// noLimit is above the length of any text or list that fits into a value.
	noLimit = MaxValueBytes * bytesPerItem
	// bytesPerItem turns the limit on a text's bytes into the limit on a list's items.
	bytesPerItem = 16
	// maxIDBytes is above the length of any id that the API takes for a span, trace or score, so those are never cut.
	maxIDBytes = 4 << 10
	// usualFieldBytes sizes a record's first buffer.
	usualFieldBytes = 32
)

// writer is one attempt to encode a record.
type writer struct {
	syntax  syntax
	groups  groupSet
	version int64
	// limit is the most bytes of one text.
	limit int

	out []byte
	// hasCut says that a part of the current field was left out, and truncated lists such fields.
	hasCut    bool
	truncated []string
}

// isFull reports that the attempt has failed, so that nothing large needs to be written any more.
func (w *writer) isFull() bool { return len(w.out) > MaxValueBytes }

// cut returns the start of s that has at most limit bytes and ends between two characters.
func (w *writer) cut(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	w.hasCut = true
	end := limit
	for end > 0 && end > limit-utf8.UTFMax && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end]
}

// keep returns how many of a list's items are written.
func (w *writer) keep(items int) int {
	kept := min(items, w.limit/bytesPerItem)
	w.hasCut = w.hasCut || kept < items
	return kept
}

// kind is a type of field: its schema in Avro, and how a value of it is written.
type kind[V any] struct {
	schema any
	write  func(*writer, V)
}

// object is a part of an Avro schema, and nullOr is the union of null and one other type.
type (
	object map[string]any
	nullOr [2]any
)

var (
	text = kind[string]{"string", func(w *writer, s string) {
		if !w.isFull() {
			s = w.cut(s, min(w.limit, MaxValueBytes))
			w.out = w.syntax.text(w.out, strings.ToValidUTF8(s, replacement))
		}
	}}
	// id is a text that tells things apart.
	id = kind[string]{"string", func(w *writer, s string) {
		w.out = w.syntax.text(w.out, distinct(w.cut(s, min(max(w.limit, maxIDBytes), MaxValueBytes))))
	}}
	texts = kind[[]string]{object{"type": "array", "items": "string"}, func(w *writer, items []string) {
		w.out = w.syntax.beginList(w.out)
		for i, item := range items[:w.keep(len(items))] {
			w.out = w.syntax.item(w.out, i)
			text.write(w, item)
		}
		w.out = w.syntax.endList(w.out)
	}}
	boolean = kind[bool]{"boolean", func(w *writer, b bool) { w.out = w.syntax.boolean(w.out, b) }}
	// count stops at the largest long, because Avro has no unsigned numbers.
	count = kind[uint64]{"long", func(w *writer, n uint64) {
		w.out = w.syntax.long(w.out, int64(min(n, math.MaxInt64)))
	}}
	smallCount = kind[uint16]{"int", func(w *writer, n uint16) { w.out = w.syntax.long(w.out, int64(n)) }}
	// finite is null for a number that JSON cannot hold.
	finite = kind[float64]{nullOr{"null", "double"}, func(w *writer, f float64) {
		if math.IsNaN(f) || math.IsInf(f, 0) {
			w.out = w.syntax.null(w.out)
			return
		}
		w.out = w.syntax.double(w.syntax.notNull(w.out), f)
	}}
	// moment has milliseconds, as clients' times do. Kafka Connect knows no finer timestamp.
	moment = kind[row.Time]{
		object{"type": "long", "logicalType": "timestamp-millis"},
		func(w *writer, t row.Time) { w.out = w.syntax.time(w.out, t) },
	}
	money = kind[row.Money]{
		object{"type": "bytes", "logicalType": "decimal", "precision": 18, "scale": row.MoneyScale},
		func(w *writer, m row.Money) { w.out = w.syntax.money(w.out, m) },
	}
)

func optional[V any](k kind[V]) kind[*V] {
	return kind[*V]{nullOr{"null", k.schema}, func(w *writer, value *V) {
		if value == nil {
			w.out = w.syntax.null(w.out)
			return
		}
		w.out = w.syntax.notNull(w.out)
		k.write(w, *value)
	}}
}

// mapOf keeps the first value of each key, as ClickHouse's lookups do. It leaves out an entry whose key is too long,
// because a part of that key could be another entry's.
func mapOf[V any](k kind[V]) kind[row.Map[V]] {
	return kind[row.Map[V]]{object{"type": "map", "values": k.schema}, func(w *writer, entries row.Map[V]) {
		seen := map[string]bool{}
		w.out = w.syntax.beginMap(w.out)
		for _, entry := range entries[:w.keep(len(entries))] {
			if len(entry.Key) > min(w.limit, MaxValueBytes) || w.isFull() {
				w.hasCut = true
			} else if !seen[entry.Key] {
				w.out = w.syntax.key(w.out, len(seen), distinct(entry.Key))
				k.write(w, entry.Value)
				seen[entry.Key] = true
			}
		}
		w.out = w.syntax.endMap(w.out)
	}}
}

// replacement is Unicode's character for bytes that are not text.
const replacement = string(utf8.RuneError)

// distinct returns valid UTF-8 that differs for different bytes. Each invalid byte becomes the replacement character
// and two hexadecimal digits, and so does each byte of a replacement character that was there.
func distinct(s string) string {
	if !strings.ContainsRune(s, utf8.RuneError) { // This also finds invalid bytes.
		return s
	}
	var valid []byte
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if r == utf8.RuneError {
			for _, b := range []byte(s[:size]) {
				valid = fmt.Appendf(valid, "%s%02x", replacement, b)
			}
		} else {
			valid = append(valid, s[:size]...)
		}
		s = s[size:]
	}
	return string(valid)
}

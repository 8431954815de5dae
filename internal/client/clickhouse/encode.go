package clickhouse

import (
	"database/sql"
	"encoding/binary"
	"fmt"
	"time"
	"unsafe"

	"github.com/ClickHouse/clickhouse-go/v2/lib/column"
	"github.com/shopspring/decimal"

	"github.com/tracefold/tracefold/internal/base/row"
)

// codec moves a column between struct fields and ClickHouse.
//
// Columns are written in ClickHouse's Native format here, because the driver's columns box every value, and need
// the table's types first. The type follows from the Go type alone, and the server converts it to the table's.
type codec struct {
	sqlType string
	// encode appends the field at offset in each of rows.
	encode func(out []byte, rows []unsafe.Pointer, offset uintptr) []byte
	// target gives what the driver must scan into to fill the field.
	target func(field unsafe.Pointer) any
}

// scalar is a type that can stand alone, or within Nullable, Array or Map.
type scalar[V any] struct {
	sqlType string
	append  func(out []byte, value *V) []byte
	// convert takes a value as the driver gives it.
	convert func(value any) (V, bool)
}

func at[V any](base unsafe.Pointer, offset uintptr) *V { return (*V)(unsafe.Add(base, offset)) }

func same[V any](value any) (V, bool) {
	v, ok := value.(V)
	return v, ok
}

// appendMemory appends a number as it lies in memory. The driver too supports only little-endian machines.
func appendMemory[V any](out []byte, value *V) []byte {
	return append(out, unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))...)
}

func appendText[V string | []byte](out []byte, text V) []byte {
	return append(binary.AppendUvarint(out, uint64(len(text))), text...)
}

func number[V any](sqlType string) scalar[V] { return scalar[V]{sqlType, appendMemory[V], same[V]} }

var (
	stringScalar = scalar[string]{"String", func(out []byte, s *string) []byte { return appendText(out, *s) }, same[string]}

	bytesScalar = scalar[[]byte]{"String", func(out []byte, b *[]byte) []byte { return appendText(out, *b) }, func(value any) ([]byte, bool) {
		text, ok := value.(string)
		return append([]byte(nil), text...), ok
	}}

	timeScalar = scalar[row.Time]{"DateTime64(6)", appendMemory[row.Time], func(value any) (row.Time, bool) {
		t, ok := value.(time.Time)
		return row.TimeOf(t), ok
	}}

	moneyScalar = scalar[row.Money]{"Decimal(18, 12)", appendMemory[row.Money], func(value any) (row.Money, bool) {
		amount, ok := value.(decimal.Decimal)
		if !ok {
			return 0, false
		}
		units := amount.Shift(row.MoneyScale).BigInt()
		return row.Money(units.Int64()), units.IsInt64()
	}}
)

// scanner is a function that the driver can scan into. NULL reaches it as nil.
type scanner func(value any) error

func (s scanner) Scan(value any) error { return s(value) }

func (s scalar[V]) scan(into *V, value any) error {
	var ok bool
	if *into, ok = s.convert(value); !ok {
		return fmt.Errorf("a %T does not fit a %T", value, *into)
	}
	return nil
}

func plain[V any](s scalar[V]) codec {
	return codec{
		sqlType: s.sqlType,
		encode: func(out []byte, rows []unsafe.Pointer, offset uintptr) []byte {
			for _, r := range rows {
				out = s.append(out, at[V](r, offset))
			}
			return out
		},
		target: func(field unsafe.Pointer) any {
			switch field := any((*V)(field)).(type) {
			case *row.Time, *row.Money, *[]byte:
				return s.scanner(field.(*V))
			default:
				return field
			}
		},
	}
}

func (s scalar[V]) scanner(into *V) sql.Scanner {
	return scanner(func(value any) error { return s.scan(into, value) })
}

// nullable is a byte a row that says whether it is NULL, and then a value for every row.
func nullable[V any](s scalar[V]) codec {
	zero := new(V)
	return codec{
		sqlType: "Nullable(" + s.sqlType + ")",
		encode: func(out []byte, rows []unsafe.Pointer, offset uintptr) []byte {
			nulls := len(out)
			out = append(out, make([]byte, len(rows))...)
			for i, r := range rows {
				value := *at[*V](r, offset)
				if value == nil {
					out[nulls+i], value = 1, zero
				}
				out = s.append(out, value)
			}
			return out
		},
		target: func(field unsafe.Pointer) any {
			switch any(zero).(type) {
			case *row.Time, *row.Money:
				return scanner(func(value any) error {
					if value == nil {
						return nil
					}
					*(**V)(field) = new(V)
					return s.scan(*(**V)(field), value)
				})
			default:
				return (**V)(field)
			}
		},
	}
}

// appendEnds appends the running total of the lengths of a column of slices.
func appendEnds[E any](out []byte, rows []unsafe.Pointer, offset uintptr) (_ []byte, total uint64) {
	for _, r := range rows {
		total += uint64(len(*at[[]E](r, offset)))
		out = binary.LittleEndian.AppendUint64(out, total)
	}
	return out, total
}

// appendParts appends one part, at partOffset, of every element of a column of slices.
func appendParts[E, V any](out []byte, rows []unsafe.Pointer, offset, partOffset uintptr, part scalar[V]) []byte {
	for _, r := range rows {
		elements := *at[[]E](r, offset)
		for i := range elements {
			out = part.append(out, at[V](unsafe.Pointer(&elements[i]), partOffset))
		}
	}
	return out
}

// array is where each row ends, and then all elements. An empty array is read as nil.
func array[V any](s scalar[V]) codec {
	return codec{
		sqlType: "Array(" + s.sqlType + ")",
		encode: func(out []byte, rows []unsafe.Pointer, offset uintptr) []byte {
			out, total := appendEnds[V](out, rows, offset)
			if total == 0 {
				return out
			}
			return appendParts[V](out, rows, offset, 0, s)
		},
		target: func(field unsafe.Pointer) any {
			return scanner(func(value any) error {
				elements, ok := value.([]V)
				if !ok {
					return fmt.Errorf("a %T does not fit a %T", value, elements)
				}
				if len(elements) > 0 {
					*(*[]V)(field) = elements
				}
				return nil
			})
		},
	}
}

// mapOf is where each row ends, then all keys, then all values.
func mapOf[V any](s scalar[V]) codec {
	var entry row.Entry[V]
	return codec{
		sqlType: "Map(String, " + s.sqlType + ")",
		encode: func(out []byte, rows []unsafe.Pointer, offset uintptr) []byte {
			out, total := appendEnds[row.Entry[V]](out, rows, offset)
			if total == 0 {
				return out
			}
			out = appendParts[row.Entry[V]](out, rows, offset, unsafe.Offsetof(entry.Key), stringScalar)
			return appendParts[row.Entry[V]](out, rows, offset, unsafe.Offsetof(entry.Value), s)
		},
		target: func(field unsafe.Pointer) any { return &mapTarget[V]{into: (*row.Map[V])(field), values: s} },
	}
}

// mapTarget receives a map's entries from the driver in their order.
type mapTarget[V any] struct {
	into   *row.Map[V]
	values scalar[V]
	err    error
}

func (m *mapTarget[V]) Put(key, value any) {
	var entry row.Entry[V]
	if m.err == nil {
		m.err = stringScalar.scan(&entry.Key, key)
	}
	if m.err == nil {
		m.err = m.values.scan(&entry.Value, value)
	}
	*m.into = append(*m.into, entry)
}

// Iterator completes the driver's interface. It is called only on maps that the driver writes.
func (*mapTarget[V]) Iterator() column.MapIterator { return nil }

// failure reports what Put could not, as it has no result.
func (m *mapTarget[V]) failure() error { return m.err }

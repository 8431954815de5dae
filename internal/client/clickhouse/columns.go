package clickhouse

import (
	"fmt"
	"reflect"
	"sync"

	"github.com/tracefold/tracefold/internal/base/row"
)

// field is a struct field that holds a column.
type field struct {
	name   string
	offset uintptr
	codec
}

// layout is the columns of a struct type, in the order of its fields.
type layout []field

var layouts sync.Map // reflect.Type to layout

// layoutOf panics if T is not a struct of supported columns, which no input can cause.
func layoutOf[T any]() layout {
	t := reflect.TypeFor[T]()
	if known, found := layouts.Load(t); found {
		return known.(layout)
	}
	l := appendFields(nil, t, 0)
	if len(l) == 0 {
		panic(fmt.Sprintf("clickhouse: %s has no field with a col tag", t))
	}
	layouts.Store(t, l)
	return l
}

func appendFields(l layout, t reflect.Type, base uintptr) layout {
	for f := range t.Fields() {
		switch name := f.Tag.Get("col"); {
		case name != "":
			l = append(l, field{name, base + f.Offset, codecOf(f.Type)})
		case f.Anonymous && f.Type.Kind() == reflect.Struct:
			l = appendFields(l, f.Type, base+f.Offset)
		}
	}
	return l
}

func (l layout) find(name string) (field, bool) {
	for _, f := range l {
		if f.name == name {
			return f, true
		}
	}
	return field{}, false
}

// Columns lists the `col` tags of T in the order of its fields.
func Columns[T any]() []string {
	var names []string
	for _, f := range layoutOf[T]() {
		names = append(names, f.name)
	}
	return names
}

// Types gives the type that each column of T is sent as.
func Types[T any]() map[string]string {
	types := map[string]string{}
	for _, f := range layoutOf[T]() {
		types[f.name] = f.sqlType
	}
	return types
}

var exactCodecs = map[reflect.Type]codec{
	reflect.TypeFor[row.Time]():           plain(timeScalar),
	reflect.TypeFor[*row.Time]():          nullable(timeScalar),
	reflect.TypeFor[row.Money]():          plain(moneyScalar),
	reflect.TypeFor[*row.Money]():         nullable(moneyScalar),
	reflect.TypeFor[[]byte]():             plain(bytesScalar),
	reflect.TypeFor[[]string]():           array(stringScalar),
	reflect.TypeFor[[]uint64]():           array(number[uint64]("UInt64")),
	reflect.TypeFor[row.Map[string]]():    mapOf(stringScalar),
	reflect.TypeFor[row.Map[uint64]]():    mapOf(number[uint64]("UInt64")),
	reflect.TypeFor[row.Map[row.Money]](): mapOf(moneyScalar),
}

// kindCodecs serve named types too. Each pair is for a value and for a pointer to one.
var kindCodecs = map[reflect.Kind][2]codec{
	reflect.String:  both(stringScalar),
	reflect.Bool:    both(number[bool]("Bool")),
	reflect.Uint8:   both(number[uint8]("UInt8")),
	reflect.Uint16:  both(number[uint16]("UInt16")),
	reflect.Uint32:  both(number[uint32]("UInt32")),
	reflect.Uint64:  both(number[uint64]("UInt64")),
	reflect.Int32:   both(number[int32]("Int32")),
	reflect.Int64:   both(number[int64]("Int64")),
	reflect.Float64: both(number[float64]("Float64")),
}

func both[V any](s scalar[V]) [2]codec { return [2]codec{plain(s), nullable(s)} }

func codecOf(t reflect.Type) codec {
	if c, found := exactCodecs[t]; found {
		return c
	}
	value, variant := t, 0
	if t.Kind() == reflect.Pointer {
		value, variant = t.Elem(), 1
	}
	pair, found := kindCodecs[value.Kind()]
	if !found {
		panic(fmt.Sprintf("clickhouse: no column type for %s", t))
	}
	return pair[variant]
}

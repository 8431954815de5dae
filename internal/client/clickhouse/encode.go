package clickhouse

import (
	"fmt"
	"reflect"
	"sync"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/tracefold/tracefold/internal/base/row"
)

// encoder writes a struct field as a column in ClickHouse's Native format.
//
// It uses the columns of ch-go, because those of the driver box every value and need the table's types first.
// The SQL type follows from the Go type alone, and the server converts the values to the table's type.
type encoder struct {
	sqlType string
	encode  func(out *proto.Buffer, rows []reflect.Value, fieldIndex []int)
}

// scalar is a type that can stand alone, or within Nullable, Array or Map.
type scalar[V any] struct {
	sqlType   string
	newColumn func() proto.ColumnOf[V]
	// get reads a field. The field may have a named type, such as row.Time.
	get func(field reflect.Value) V
}

var (
	stringScalar  = scalar[string]{"String", newColumn[string, proto.ColStr], reflect.Value.String}
	bytesScalar   = scalar[[]byte]{"String", newColumn[[]byte, proto.ColBytes], reflect.Value.Bytes}
	boolScalar    = scalar[bool]{"Bool", newColumn[bool, proto.ColBool], reflect.Value.Bool}
	uint8Scalar   = scalar[uint8]{"UInt8", newColumn[uint8, proto.ColUInt8], getUint[uint8]}
	uint16Scalar  = scalar[uint16]{"UInt16", newColumn[uint16, proto.ColUInt16], getUint[uint16]}
	uint32Scalar  = scalar[uint32]{"UInt32", newColumn[uint32, proto.ColUInt32], getUint[uint32]}
	uint64Scalar  = scalar[uint64]{"UInt64", newColumn[uint64, proto.ColUInt64], reflect.Value.Uint}
	int32Scalar   = scalar[int32]{"Int32", newColumn[int32, proto.ColInt32], getInt32}
	int64Scalar   = scalar[int64]{"Int64", newColumn[int64, proto.ColInt64], reflect.Value.Int}
	float64Scalar = scalar[float64]{"Float64", newColumn[float64, proto.ColFloat64], reflect.Value.Float}
	timeScalar    = scalar[int64]{"DateTime64(6)", newColumn[int64, proto.ColInt64], reflect.Value.Int}
	moneyScalar   = scalar[int64]{"Decimal(18, 12)", newColumn[int64, proto.ColInt64], reflect.Value.Int}
)

// newColumn returns an empty column of type C, which holds values of type V.
func newColumn[V, C any]() proto.ColumnOf[V] { return any(new(C)).(proto.ColumnOf[V]) }

func getUint[V uint8 | uint16 | uint32](field reflect.Value) V { return V(field.Uint()) }

func getInt32(field reflect.Value) int32 { return int32(field.Int()) }

// encoders has an entry for each type that a field may have.
var encoders = map[reflect.Type]encoder{
	reflect.TypeFor[[]byte]():             plain(bytesScalar),
	reflect.TypeFor[[]string]():           array(stringScalar),
	reflect.TypeFor[[]uint64]():           array(uint64Scalar),
	reflect.TypeFor[row.Map[string]]():    mapOf(stringScalar),
	reflect.TypeFor[row.Map[uint64]]():    mapOf(uint64Scalar),
	reflect.TypeFor[row.Map[row.Money]](): mapOf(moneyScalar),
}

// basicTypes gives the type that stands in for a named type of the same kind.
var basicTypes = map[reflect.Kind]reflect.Type{}

func init() {
	addBasic(stringScalar)
	addBasic(boolScalar)
	addBasic(uint8Scalar)
	addBasic(uint16Scalar)
	addBasic(uint32Scalar)
	addBasic(uint64Scalar)
	addBasic(int32Scalar)
	addBasic(int64Scalar)
	addBasic(float64Scalar)
	encoders[reflect.TypeFor[string]()] = encoder{stringScalar.sqlType, encodeStrings}
	addScalar(reflect.TypeFor[row.Time](), timeScalar)
	addScalar(reflect.TypeFor[row.Money](), moneyScalar)
}

func addBasic[V any](s scalar[V]) {
	goType := reflect.TypeFor[V]()
	basicTypes[goType.Kind()] = goType
	addScalar(goType, s)
}

func addScalar[V any](goType reflect.Type, s scalar[V]) {
	encoders[goType] = plain(s)
	encoders[reflect.PointerTo(goType)] = nullable(s)
}

// encoderOf panics if no column can hold the type, which no input can cause.
func encoderOf(goType reflect.Type) encoder {
	known, found := encoders[goType]
	if !found {
		known, found = encoders[basicTypes[goType.Kind()]]
	}
	if !found {
		panic(fmt.Sprintf("clickhouse: no column type for %s", goType))
	}
	return known
}

// newEncoder returns an encoder that adds the field of each row to a column, and then writes the column.
func newEncoder[C proto.Column](sqlType string, newColumn func() C, add func(C, reflect.Value)) encoder {
	emptyColumns := sync.Pool{New: func() any { return newColumn() }}
	encode := func(out *proto.Buffer, rows []reflect.Value, fieldIndex []int) {
		column := emptyColumns.Get().(C)
		for _, value := range rows {
			add(column, value.FieldByIndex(fieldIndex))
		}
		column.EncodeColumn(out)
		column.Reset()
		emptyColumns.Put(column)
	}
	return encoder{sqlType, encode}
}

// encodeStrings needs no column, which would copy every input and output once more.
func encodeStrings(out *proto.Buffer, rows []reflect.Value, fieldIndex []int) {
	for _, value := range rows {
		out.PutString(value.FieldByIndex(fieldIndex).String())
	}
}

func plain[V any](s scalar[V]) encoder {
	return newEncoder(s.sqlType, s.newColumn, func(column proto.ColumnOf[V], field reflect.Value) {
		column.Append(s.get(field))
	})
}

func nullable[V any](s scalar[V]) encoder {
	newColumn := func() *proto.ColNullable[V] { return proto.NewColNullable(s.newColumn()) }
	return newEncoder("Nullable("+s.sqlType+")", newColumn, func(column *proto.ColNullable[V], field reflect.Value) {
		if field.IsNil() {
			column.Append(proto.Null[V]())
		} else {
			column.Append(proto.NewNullable(s.get(field.Elem())))
		}
	})
}

func array[V any](s scalar[V]) encoder {
	newColumn := func() *proto.ColArr[V] { return proto.NewArray(s.newColumn()) }
	return newEncoder("Array("+s.sqlType+")", newColumn, func(column *proto.ColArr[V], field reflect.Value) {
		elements, _ := reflect.TypeAssert[[]V](field)
		column.Append(elements)
	})
}

// mapOf encodes a row.Map. The fields of each entry are its key and its value.
func mapOf[V any](s scalar[V]) encoder {
	newColumn := func() *proto.ColMap[string, V] { return proto.NewMap(new(proto.ColStr), s.newColumn()) }
	sqlType := "Map(String, " + s.sqlType + ")"
	return newEncoder(sqlType, newColumn, func(column *proto.ColMap[string, V], field reflect.Value) {
		for i := range field.Len() {
			entry := field.Index(i)
			column.Keys.Append(entry.Field(0).String())
			column.Values.Append(s.get(entry.Field(1)))
		}
		column.Offsets.Append(uint64(column.Keys.Rows()))
	})
}

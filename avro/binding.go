package avro

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
)

type kind uint8

const (
	kindBoolean kind = iota
	// kindLong is a 64-bit integer, signed or not. An Avro long holds its bits unchanged.
	kindLong
	// kindNarrow is an integer of fewer bits.
	kindNarrow
	kindDouble
	kindString
	kindBytes
	kindOptional // ["null", X]
	kindArray
	kindRecord
)

// binding ties one Avro type to one Go type.
type binding struct {
	kind kind
	// goType is nil for a value that the struct has no field for. Such a value is skipped.
	goType reflect.Type
	// elem is the binding of an array's items, or of an optional value.
	elem   *binding
	fields []boundField
}

type boundField struct {
	*binding
	offset uintptr
}

// binder makes the bindings of one schema.
type binder struct {
	// records holds the record types that the schema has defined so far, by name.
	records map[string]map[string]any
	// exact demands that the schema and the struct have the same fields. Writing needs that.
	exact bool
}

func bindSchema(schema string, t reflect.Type, exact bool) *binding {
	var parsed any
	if err := json.Unmarshal([]byte(schema), &parsed); err != nil {
		panic(err)
	}
	b := binder{records: map[string]map[string]any{}, exact: exact}
	return b.bind(parsed, t)
}

// bind returns the binding of a parsed schema to t. If t is nil, the binding only skips the value.
func (b *binder) bind(schema any, t reflect.Type) *binding {
	switch s := schema.(type) {
	case []any:
		if len(s) == 2 && s[0] == "null" {
			return &binding{kind: kindOptional, goType: t, elem: b.bind(s[1], elem(t, reflect.Pointer))}
		}
	case map[string]any:
		switch s["type"] {
		case "array":
			return &binding{kind: kindArray, goType: t, elem: b.bind(s["items"], elem(t, reflect.Slice))}
		case "record":
			b.records[fmt.Sprint(s["name"])] = s
			return b.bindRecord(s, t)
		default:
			return b.bind(s["type"], t)
		}
	case string:
		if record, named := b.records[s]; named {
			return b.bindRecord(record, t)
		}
		if k, ok := primitive(s, t); ok {
			return &binding{kind: k, goType: t}
		}
	}
	panic(fmt.Sprintf("Avro type %v does not fit %v", schema, t))
}

// elem returns what t points to or holds. It panics unless t is of the wanted kind.
func elem(t reflect.Type, want reflect.Kind) reflect.Type {
	if t == nil {
		return nil
	}
	if t.Kind() != want {
		panic(fmt.Sprintf("%v is not a %v", t, want))
	}
	return t.Elem()
}

// primitive returns the kind of a primitive Avro type, and whether t can hold it.
func primitive(name string, t reflect.Type) (kind, bool) {
	is := func(k reflect.Kind) bool { return t == nil || t.Kind() == k }
	switch name {
	case "boolean":
		return kindBoolean, is(reflect.Bool)
	case "double":
		return kindDouble, is(reflect.Float64)
	case "string":
		return kindString, is(reflect.String)
	case "bytes":
		return kindBytes, t == nil || t == reflect.TypeFor[[]byte]()
	case "int", "long":
		isInteger := t == nil || reflect.Zero(t).CanInt() || reflect.Zero(t).CanUint()
		if t == nil || t.Size() == 8 {
			return kindLong, isInteger
		}
		return kindNarrow, isInteger
	default:
		return 0, false
	}
}

func (b *binder) bindRecord(schema map[string]any, t reflect.Type) *binding {
	unbound := taggedFields(t)
	record := &binding{kind: kindRecord, goType: t}
	for _, item := range schema["fields"].([]any) {
		field := item.(map[string]any)
		name := field["name"].(string)
		target, found := unbound[name]
		if !found && b.exact {
			panic(fmt.Sprintf("%v has no field for %s", t, name))
		}
		delete(unbound, name)
		record.fields = append(record.fields, boundField{b.bind(field["type"], target.Type), offsetOf(t, target.Index)})
	}
	if b.exact && len(unbound) > 0 {
		panic(fmt.Sprintf("schema %v has no field for %v of %v", schema["name"], slices.Sorted(maps.Keys(unbound)), t))
	}
	return record
}

// taggedFields returns the fields of a struct by their `col` tags. It includes the fields of embedded structs.
func taggedFields(t reflect.Type) map[string]reflect.StructField {
	if t == nil {
		return nil
	}
	fields := map[string]reflect.StructField{}
	for _, field := range reflect.VisibleFields(t) {
		if name := field.Tag.Get("col"); name != "" {
			fields[name] = field
		}
	}
	return fields
}

// offsetOf returns the offset of a field in a struct. The field may belong to an embedded struct.
func offsetOf(t reflect.Type, index []int) (offset uintptr) {
	for _, i := range index {
		offset += t.Field(i).Offset
		t = t.Field(i).Type
	}
	return offset
}

package avro

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
)

type kind uint8

const (
	kindBoolean kind = iota
	// kindLong is any integer of 64 bits, whose bits a long holds as they are. kindNarrow is any other.
	kindLong
	kindNarrow
	kindDouble
	kindString
	kindBytes
	kindOptional // ["null", X]
	kindArray
	kindRecord
)

// binding ties one Avro type to one Go type. goavro goes through maps, which costs ten times as much.
type binding struct {
	kind kind
	// goType is nil for a value that is only skipped, because only an older schema has it.
	goType reflect.Type
	elem   *binding
	fields []boundField
}

type boundField struct {
	*binding
	offset uintptr
}

type binder struct {
	records map[string]map[string]any
	// exact demands that schema and struct have the same fields, as the schema that we write must.
	exact bool
}

func bindSchema(schema string, t reflect.Type, exact bool) *binding {
	var parsed any
	if err := json.Unmarshal([]byte(schema), &parsed); err != nil {
		panic(err)
	}
	return (&binder{records: map[string]map[string]any{}, exact: exact}).bind(parsed, t)
}

// bind takes a nil t for a value that is only skipped.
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

func elem(t reflect.Type, want reflect.Kind) reflect.Type {
	if t == nil {
		return nil
	}
	if t.Kind() != want {
		panic(fmt.Sprintf("%v is not a %v", t, want))
	}
	return t.Elem()
}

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
	var unbound []reflect.StructField
	if t != nil {
		unbound = slices.DeleteFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool { return f.Tag.Get("col") == "" })
	}
	record := &binding{kind: kindRecord, goType: t}
	for _, item := range schema["fields"].([]any) {
		field := item.(map[string]any)
		var target reflect.StructField
		if at := slices.IndexFunc(unbound, func(f reflect.StructField) bool { return f.Tag.Get("col") == field["name"] }); at >= 0 {
			target = unbound[at]
			unbound = slices.Delete(unbound, at, at+1)
		} else if b.exact {
			panic(fmt.Sprintf("%v has no field for %v", t, field["name"]))
		}
		record.fields = append(record.fields, boundField{b.bind(field["type"], target.Type), offsetOf(t, target.Index)})
	}
	if b.exact && len(unbound) > 0 {
		panic(fmt.Sprintf("schema %v has no field for %v.%s", schema["name"], t, unbound[0].Name))
	}
	return record
}

// offsetOf returns where a field lies in a struct, also if it is that of an embedded one.
func offsetOf(t reflect.Type, index []int) (offset uintptr) {
	for _, i := range index {
		offset, t = offset+t.Field(i).Offset, t.Field(i).Type
	}
	return offset
}

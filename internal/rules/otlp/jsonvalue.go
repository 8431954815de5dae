package otlp

import (
	"math"
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
)

// attributes writes a list of KeyValue. depth counts the lists around it.
func (t *transcoder) attributes(f tag, pairs jsonv.Value, depth int) {
	for pair := range pairs.EachItem {
		key := pair.Get("key")
		if !key.IsSet() {
			continue
		}
		start := t.open(f)
		t.text(pairKey, key.Text())
		if value := pair.Get("value"); value.IsSet() {
			t.anyValue(pairValue, value, depth)
		}
		t.close(start)
	}
}

// anyValue writes an AnyValue. No value is a defect: one that does not suit its wrapper keeps its own type.
func (t *transcoder) anyValue(f tag, v jsonv.Value, depth int) {
	start := t.open(f)
	if v.Kind() == jsonv.Object {
		t.wrapped(v, depth)
	} else {
		t.bare(v)
	}
	t.close(start)
}

func (t *transcoder) wrapped(v jsonv.Value, depth int) {
	if s := field(v, "stringValue", "string_value"); s.IsSet() {
		t.bare(s)
	} else if d := field(v, "doubleValue", "double_value"); d.IsSet() {
		t.double(numeric(d))
	} else if b := field(v, "boolValue", "bool_value"); b.IsSet() {
		t.boolean(b)
	} else if array := field(v, "arrayValue", "array_value"); array.IsSet() {
		t.values(valueArray, array, depth+1)
	} else if n := field(v, "intValue", "int_value"); n.IsSet() {
		t.integer(n)
	} else if pairs := field(v, "kvlistValue", "kvlist_value"); pairs.IsSet() {
		t.values(valuePairs, pairs, depth+1)
	} else if data := field(v, "bytesValue", "bytes_value"); data.IsSet() {
		t.data(data)
	} else if anySet(v) {
		t.bare(v)
	}
}

func anySet(object jsonv.Value) bool {
	for m := range object.EachMember {
		if m.Value.IsSet() {
			return true
		}
	}
	return false
}

// bare writes a value by its JSON type. An array or object becomes its JSON text.
func (t *transcoder) bare(v jsonv.Value) {
	switch v.Kind() {
	case jsonv.Absent, jsonv.Null:
	case jsonv.Bool:
		t.boolean(v)
	case jsonv.Number:
		if n, ok := v.Int(); ok {
			t.number(valueInt, uint64(n))
		} else {
			t.double(v)
		}
	default:
		t.text(valueString, v.Text())
	}
}

// numeric returns the number that a string spells, and any other value as it is.
func numeric(v jsonv.Value) jsonv.Value {
	if n, ok := Number(v); ok {
		return n
	}
	return v
}

func (t *transcoder) integer(v jsonv.Value) {
	if v.Kind() == jsonv.Number {
		t.split.export.bareIntegers = true
	}
	if n, ok := long(v); ok {
		t.number(valueInt, n)
		return
	}
	t.bare(numeric(v))
}

func (t *transcoder) double(v jsonv.Value) {
	switch f, ok := v.Float(); {
	case !ok:
		t.bare(v)
	case jsonv.NewFloat(f).Text() == v.Text():
		t.number(valueDouble, math.Float64bits(f))
	default:
		t.text(valueIntText, v.Text())
	}
}

func (t *transcoder) boolean(v jsonv.Value) {
	switch s := v.Text(); {
	case strings.EqualFold(s, "true"):
		t.number(valueBool, 1)
	case strings.EqualFold(s, "false"):
		t.number(valueBool, 0)
	default:
		t.bare(v)
	}
}

func (t *transcoder) data(v jsonv.Value) {
	b, ok := byteArray(v)
	if v.Kind() == jsonv.String {
		b, ok = fromBase64(v.Str())
	}
	if ok {
		t.bytes(valueBytes, b)
	} else {
		t.bare(v)
	}
}

// values writes an ArrayValue or a KeyValueList.
func (t *transcoder) values(f tag, v jsonv.Value, depth int) {
	if depth > MaxDepth {
		t.tooDeep = true
		return
	}
	list := v
	if v.Kind() == jsonv.Object {
		list = v.Get("values")
	}
	if list.Kind() != jsonv.Array && (list.IsSet() || anySet(v)) {
		t.bare(v)
		return
	}
	start := t.open(f)
	if f == valuePairs {
		t.attributes(listItem, list, depth)
	} else {
		for item := range list.EachItem {
			t.anyValue(listItem, item, depth)
		}
	}
	t.close(start)
}

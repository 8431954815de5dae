package format

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
)

// record is a key or a value that is made from a row of type R.
type record[R any] struct {
	name   string
	fields []field[R]
}

// field is one field of a record.
type field[R any] struct {
	name string
	// group is empty for a field that is always there.
	group   string
	columns []string
	// schema is the field's type in Avro.
	schema any
	write  func(*writer, *R)
}

// computed returns the field whose value get works out from some columns.
// Like the functions below, it returns a list so that all can be joined.
func computed[R, V any](k kind[V], name string, columns []string, get func(*R, groupSet) V) []field[R] {
	write := func(w *writer, r *R) { k.write(w, get(r, w.groups)) }
	return []field[R]{{name: name, columns: columns, schema: k.schema, write: write}}
}

// renamed returns the field that holds a column of another name.
func renamed[R, V any](k kind[V], name, column string) []field[R] {
	get := getter[R, V](column)
	return computed(k, name, []string{column}, func(r *R, _ groupSet) V { return get(r) })
}

// stored returns the fields that hold the columns of their names.
func stored[R, V any](k kind[V], columns ...string) (fields []field[R]) {
	for _, column := range columns {
		fields = append(fields, renamed[R](k, column, column)...)
	}
	return fields
}

// getter returns the function that reads a column. It panics if R has no such column of type V.
func getter[R, V any](column string) func(*R) V {
	for _, f := range reflect.VisibleFields(reflect.TypeFor[R]()) {
		if f.Tag.Get("col") == column && f.Type == reflect.TypeFor[V]() {
			return func(r *R) V { return *reflect.ValueOf(r).Elem().FieldByIndex(f.Index).Addr().Interface().(*V) }
		}
	}
	panic(fmt.Sprintf("format: %s has no column %s of type %s", reflect.TypeFor[R](), column, reflect.TypeFor[V]()))
}

// inGroup puts fields into a group, which makes them optional.
func inGroup[R any](group string, lists ...[]field[R]) []field[R] {
	fields := slices.Concat(lists...)
	for i, f := range fields {
		fields[i].group = group
		if _, isOptional := f.schema.(nullOr); !isOptional {
			fields[i].schema = nullOr{"null", f.schema}
			fields[i].write = func(w *writer, r *R) {
				w.out = w.syntax.notNull(w.out)
				f.write(w, r)
			}
		}
	}
	return fields
}

func versionField[R any]() []field[R] {
	write := func(w *writer, _ *R) { w.out = w.syntax.long(w.out, w.version) }
	return []field[R]{{name: VersionName, schema: "long", write: write}}
}

// truncatedField names the fields before it that were cut.
func truncatedField[R any]() []field[R] {
	write := func(w *writer, _ *R) {
		w.limit = MaxValueBytes // These names are never cut.
		texts.write(w, w.truncated)
	}
	return []field[R]{{name: "truncated", schema: texts.schema, write: write}}
}

// columns lists, once each, the columns that the record needs with these groups.
func (r record[R]) columns(groups groupSet) (columns []string) {
	for _, f := range r.fields {
		if groups.has(f.group) {
			columns = append(columns, f.columns...)
		}
	}
	slices.Sort(columns)
	return slices.Compact(columns)
}

// schema returns the record's Avro schema.
func (r record[R]) schema() string {
	var fields []object
	for _, f := range r.fields {
		described := object{"name": f.name, "type": f.schema}
		if _, isOptional := f.schema.(nullOr); isOptional {
			described["default"] = nil
		}
		fields = append(fields, described)
	}
	// Maps, lists and strings always marshal.
	schema, _ := json.Marshal(object{"type": "record", "namespace": "tracefold.feed", "name": r.name, "fields": fields})
	return string(schema)
}

// encode writes the row whole if that fits into a value. Otherwise it halves a limit on all texts and lists until the
// row fits, so that only the largest are cut.
func (r record[R]) encode(e *Encoder, prefix []byte, source *R, version int64) []byte {
	out := make([]byte, 0, usualFieldBytes*len(r.fields))
	for limit := noLimit; ; limit = min(limit, MaxValueBytes) / 2 {
		w := writer{syntax: e.syntax, groups: e.groups, version: version, limit: limit, out: append(out[:0], prefix...)}
		r.write(&w, source)
		out = w.out
		if !w.isFull() || limit == 0 {
			return out
		}
	}
}

func (r record[R]) write(w *writer, source *R) {
	w.out = w.syntax.beginRecord(w.out)
	for i, f := range r.fields {
		if !w.groups.has(f.group) {
			w.out = w.syntax.leftOut(w.out)
			continue
		}
		w.out = w.syntax.field(w.out, i, f.name)
		w.hasCut = false
		f.write(w, source)
		if w.hasCut {
			w.truncated = append(w.truncated, f.name)
		}
	}
	w.out = w.syntax.endRecord(w.out)
}

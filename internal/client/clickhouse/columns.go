package clickhouse

import (
	"fmt"
	"reflect"
	"slices"
	"sync"
)

// column is a struct field that has a `col` tag.
type column struct {
	name       string
	fieldIndex []int
	encoder
}

var columnsByType sync.Map // reflect.Type to []column

// columnsOf returns the columns of T in the order of its fields. It panics if T is not a struct whose tagged fields
// are exported and have supported types, which no input can cause.
func columnsOf[T any]() []column {
	goType := reflect.TypeFor[T]()
	if known, found := columnsByType.Load(goType); found {
		return known.([]column)
	}
	columns := findColumns(goType, nil)
	if len(columns) == 0 {
		panic(fmt.Sprintf("clickhouse: %s has no field with a col tag", goType))
	}
	columnsByType.Store(goType, columns)
	return columns
}

func findColumns(structType reflect.Type, structIndex []int) []column {
	var columns []column
	for field := range structType.Fields() {
		name := field.Tag.Get("col")
		index := slices.Concat(structIndex, field.Index)
		switch {
		case name != "" && !field.IsExported():
			panic(fmt.Sprintf("clickhouse: %s.%s has a col tag, but is not exported", structType, field.Name))
		case name != "":
			columns = append(columns, column{name, index, encoderOf(field.Type)})
		case field.Anonymous && field.Type.Kind() == reflect.Struct:
			columns = append(columns, findColumns(field.Type, index)...)
		}
	}
	return columns
}

func columnNamed(columns []column, name string) (column, bool) {
	i := slices.IndexFunc(columns, func(c column) bool { return c.name == name })
	if i < 0 {
		return column{}, false
	}
	return columns[i], true
}

// Columns lists the `col` tags of T in the order of its fields.
func Columns[T any]() []string {
	var names []string
	for _, c := range columnsOf[T]() {
		names = append(names, c.name)
	}
	return names
}

// Types gives the SQL type that each column of T is sent as.
func Types[T any]() map[string]string {
	types := map[string]string{}
	for _, c := range columnsOf[T]() {
		types[c.name] = c.sqlType
	}
	return types
}

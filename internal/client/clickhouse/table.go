package clickhouse

import (
	"fmt"
	"reflect"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2/ext"
	drivercolumn "github.com/ClickHouse/clickhouse-go/v2/lib/column"
)

// Table is an external table: rows that are sent along with a statement, which reads them by the table's name.
// A DELETE can read one under lightweight_delete_mode = 'lightweight_update_force'. A mutation cannot, because it runs
// after its statement has ended.
type Table struct {
	name    string
	columns []column
	rows    []reflect.Value
}

// NewTable makes an external table with the columns of T. The rows must not change while a statement uses it.
// The name must be a plain identifier, and not that of a column.
func NewTable[T any](name string, rows []T) Table {
	values := make([]reflect.Value, len(rows))
	for i := range rows {
		values[i] = reflect.ValueOf(&rows[i]).Elem()
	}
	return Table{name, columnsOf[T](), values}
}

// forDriver returns the table in the form that the driver sends.
func (t Table) forDriver() (*ext.Table, error) {
	var definitions []func(*ext.Table) error
	for _, c := range t.columns {
		definitions = append(definitions, ext.Column(c.name, drivercolumn.Type(c.sqlType)))
	}
	external, err := ext.NewTable(t.name, definitions...)
	if err != nil {
		return nil, fmt.Errorf("make external table %s: %w", t.name, err)
	}
	block := external.Block()
	for i, c := range t.columns {
		block.Columns[i] = encodedColumn{block.Columns[i], c, t.rows}
	}
	return external, nil
}

// encodedColumn stands in for an empty column of the driver. It encodes the rows when the driver sends the column.
type encodedColumn struct {
	drivercolumn.Interface
	column column
	rows   []reflect.Value
}

func (c encodedColumn) Rows() int { return len(c.rows) }

func (c encodedColumn) Encode(out *proto.Buffer) { c.column.encode(out, c.rows, c.column.fieldIndex) }

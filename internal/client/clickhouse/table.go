package clickhouse

import (
	"fmt"
	"unsafe"

	chproto "github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2/ext"
	"github.com/ClickHouse/clickhouse-go/v2/lib/column"
)

// Table is an external table: rows that are sent along with a statement, which reads them by the table's name.
// A DELETE can read one under lightweight_delete_mode = 'lightweight_update_force'. A mutation, which runs later, cannot.
type Table struct {
	name   string
	layout layout
	rows   []unsafe.Pointer
}

// NewTable makes an external table with the columns of T. The rows must not change while a statement uses it.
// The name must be a plain identifier, and not that of a column.
func NewTable[T any](name string, rows []T) Table {
	pointers := make([]unsafe.Pointer, len(rows))
	for i := range rows {
		pointers[i] = unsafe.Pointer(&rows[i])
	}
	return Table{name, layoutOf[T](), pointers}
}

func externalTables(tables []Table) ([]*ext.Table, error) {
	external := make([]*ext.Table, len(tables))
	for i, t := range tables {
		var columns []func(*ext.Table) error
		for _, f := range t.layout {
			columns = append(columns, ext.Column(f.name, column.Type(f.sqlType)))
		}
		var err error
		if external[i], err = ext.NewTable(t.name, columns...); err != nil {
			return nil, fmt.Errorf("make external table %s: %w", t.name, err)
		}
		block := external[i].Block()
		for j, f := range t.layout {
			block.Columns[j] = encodedColumn{block.Columns[j], f, t.rows}
		}
	}
	return external, nil
}

// encodedColumn stands in for an empty column of the driver, and writes a field of rows when that is sent.
type encodedColumn struct {
	column.Interface
	field field
	rows  []unsafe.Pointer
}

func (c encodedColumn) Rows() int { return len(c.rows) }

func (c encodedColumn) Encode(buffer *chproto.Buffer) {
	buffer.Buf = c.field.encode(buffer.Buf, c.rows, c.field.offset)
}

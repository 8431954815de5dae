package export

import (
	"fmt"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go"

	"github.com/tracefold/tracefold/internal/base/row"
)

// rowGroupBytes bounds the values that wait in memory, before compression.
const rowGroupBytes = 64 << 20

type parquetEncoder struct {
	out *parquet.GenericWriter[any]
	// optional is 1 for each column that may be null, which is the definition level of its values.
	optional []int
	row      parquet.Row
	// leaf is the row's next leaf column. A map has two, and every other column one.
	leaf int
	// waiting is about the bytes of the values that have not been flushed.
	waiting int
}

// orderedGroup is a parquet.Group that does not sort its fields by name.
type orderedGroup struct {
	parquet.Group
	order []string
}

func (g orderedGroup) Fields() []parquet.Field {
	return slices.SortedFunc(slices.Values(g.Group.Fields()), func(a, b parquet.Field) int {
		return slices.Index(g.order, a.Name()) - slices.Index(g.order, b.Name())
	})
}

func newParquetEncoder(out io.Writer, columns []column) *parquetEncoder {
	e := &parquetEncoder{optional: make([]int, len(columns))}
	group := orderedGroup{Group: parquet.Group{}}
	for i, c := range columns {
		group.Group[c.name] = parquetType(c.cell())
		group.order = append(group.order, c.name)
		if group.Group[c.name].Optional() {
			e.optional[i] = 1
		}
	}
	schema := parquet.NewSchema("row", group)
	// Plain values in first-version pages are what every reader knows.
	options := []parquet.WriterOption{
		schema, parquet.Compression(&parquet.Zstd), parquet.DataPageVersion(1),
		parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.Plain),
	}
	for _, path := range schema.Columns() {
		// The least and greatest text of each page would be kept until the file ends, and text has no bound.
		if leaf, _ := schema.Lookup(path...); leaf.Node.Type().Kind() == parquet.ByteArray {
			options = append(options, parquet.SkipPageBounds(path...), parquet.SkipPageStatistics(path...))
		}
	}
	e.out = parquet.NewGenericWriter[any](out, options...)
	return e
}

func parquetType(cell any) parquet.Node {
	text := parquet.String()
	timestamp := parquet.Timestamp(parquet.Microsecond)
	money := parquet.Decimal(row.MoneyScale, 18, parquet.Int64Type)
	switch cell.(type) {
	case *string:
		return text
	case **string:
		return parquet.Optional(text)
	case *bool:
		return parquet.Leaf(parquet.BooleanType)
	case **uint16:
		return parquet.Optional(parquet.Uint(16))
	case **float64:
		return parquet.Optional(parquet.Leaf(parquet.DoubleType))
	case *row.Time:
		return timestamp
	case **row.Time:
		return parquet.Optional(timestamp)
	case *row.Money:
		return money
	case **row.Money, *price:
		return parquet.Optional(money)
	case *[]string:
		return parquet.List(text)
	case *row.Map[string]:
		return parquet.Map(text, text)
	case *row.Map[uint64]:
		return parquet.Map(text, parquet.Uint(64))
	case *row.Map[row.Money]:
		return parquet.Map(text, money)
	}
	panic(fmt.Sprintf("export: no Parquet type for a %T", cell))
}

func (e *parquetEncoder) write(values []any) error {
	clear(e.row)
	e.row = e.row[:0]
	e.leaf = 0
	for i, value := range values {
		switch value := value.(type) {
		case nil:
			e.repeat(0, nil)
		case []string:
			e.repeat(len(value), func(i int) any { return value[i] })
		case row.Map[string]:
			repeatEntries(e, value)
		case row.Map[uint64]:
			repeatEntries(e, value)
		case row.Map[row.Money]:
			repeatEntries(e, value)
		default:
			e.add(value, 0, e.optional[i])
			e.leaf++
		}
	}
	if _, err := e.out.WriteRows([]parquet.Row{e.row}); err != nil || e.waiting < rowGroupBytes {
		return err
	}
	e.waiting = 0
	return e.out.Flush()
}

func repeatEntries[V any](e *parquetEncoder, entries row.Map[V]) {
	e.repeat(len(entries), func(i int) any { return entries[i].Key })
	e.repeat(len(entries), func(i int) any { return entries[i].Value })
}

// repeat fills the next leaf with the items of a list. An empty list and a null are both one undefined value.
func (e *parquetEncoder) repeat(count int, item func(int) any) {
	if count == 0 {
		e.add(nil, 0, 0)
	}
	for i := range count {
		e.add(item(i), min(i, 1), 1)
	}
	e.leaf++
}

func (e *parquetEncoder) add(value any, repetition, definition int) {
	e.waiting += 8
	switch typed := value.(type) {
	case string:
		e.waiting += len(typed)
	case row.Time:
		value = int64(typed)
	case row.Money:
		value = int64(typed)
	case price:
		value = int64(*typed.Money)
	}
	e.row = append(e.row, parquet.ValueOf(value).Level(repetition, definition, e.leaf))
}

func (e *parquetEncoder) finish() error { return e.out.Close() }

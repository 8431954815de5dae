package clickhouse

import (
	"io"
	"reflect"

	chgo "github.com/ClickHouse/clickhouse-go/v2"
)

// Compress makes a new client act as it does towards another machine.
func Compress(c *Client) *Client {
	c.options.Compression = &chgo.Compression{Method: chgo.CompressionLZ4}
	return c
}

// BlockSizes gives the number of rows in each block that Insert would send.
func BlockSizes[T any](table string, rows []T) (sizes []int) {
	for _, block := range splitByPartition(table, columnsOf[T](), NewTable(table, rows).rows) {
		sizes = append(sizes, len(block))
	}
	return sizes
}

// Encode does Insert's encoding and drops the result.
func Encode[T any](rows []*T) error {
	r := &nativeReader{columns: columnsOf[T]()}
	for _, pointer := range rows {
		r.rows = append(r.rows, reflect.ValueOf(pointer).Elem())
	}
	defer r.release()
	_, err := io.Copy(io.Discard, r)
	return err
}

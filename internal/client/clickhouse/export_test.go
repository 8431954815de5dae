package clickhouse

import (
	"io"
	"unsafe"

	chgo "github.com/ClickHouse/clickhouse-go/v2"
)

// Compress makes a new client act as it does towards another machine.
func Compress(c *Client) *Client {
	c.options.Compression = &chgo.Compression{Method: chgo.CompressionLZ4}
	return c
}

// BlockSizes gives the number of rows in each block that Insert would send.
func BlockSizes[T any](table string, rows []T) (sizes []int) {
	for _, block := range splitByPartition(table, layoutOf[T](), NewTable(table, rows).rows) {
		sizes = append(sizes, len(block))
	}
	return sizes
}

// Encode does Insert's encoding and drops the result.
func Encode[T any](rows []*T) error {
	r := &nativeReader{layout: layoutOf[T](), rows: unsafe.Slice((*unsafe.Pointer)(unsafe.Pointer(&rows[0])), len(rows))}
	defer r.release()
	_, err := io.Copy(io.Discard, r)
	return err
}

package clickhouse

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"strings"
	"sync"
	"unsafe"

	"github.com/ClickHouse/ch-go/compress"
)

// Insert writes rows to table and returns once they are stored, on a cluster by a majority of the replicas.
// Rows that are sent again are stored again. After an error, any of the rows may have been stored.
//
// A time loses its microseconds in a column that holds milliseconds.
func Insert[T any](ctx context.Context, c *Client, table string, rows []*T) error {
	if len(rows) == 0 {
		return nil
	}
	l := layoutOf[T]()
	names := make([]string, len(l))
	for i, f := range l {
		names[i] = identifier(f.name)
	}
	statement := "INSERT INTO " + identifier(table) + " (" + strings.Join(names, ", ") + ")"
	pointers := unsafe.Slice((*unsafe.Pointer)(unsafe.Pointer(&rows[0])), len(rows))
	for _, block := range splitByPartition(table, l, pointers) {
		err := c.use(func(s *session) error { return s.insert(ctx, statement, Table{"tracefold_block", l, block}) })
		if err != nil {
			return fmt.Errorf("insert into %s: %w", table, err)
		}
	}
	return nil
}

func (s *session) insert(ctx context.Context, statement string, block Table) error {
	if !s.overHTTP() {
		// An external table is the only way to hand the driver encoded columns over the native protocol.
		return s.Exec(ctx, statement+" SELECT * FROM "+block.name, block)
	}
	body := &nativeReader{layout: block.layout, rows: block.rows}
	defer body.release()
	settings := s.writeSettings()
	settings["input_format_native_allow_types_conversion"] = 1
	if s.options.Compression != nil {
		settings["decompress"] = 1
		body.compressor = compress.NewWriter(compress.LevelZero, compress.LZ4)
	}
	return s.run(ctx, settings, nil, func(ctx context.Context) error {
		return s.conn.InsertFormat(ctx, "Native", statement, body)
	})
}

// chunkRows is few enough for the rows to stay in the processor's cache from one column to the next.
// The server joins the chunks of an insert into one block again.
const chunkRows = 512

var chunkBuffers = sync.Pool{New: func() any { return new([]byte) }}

// nativeReader gives rows in the Native format, encoding them a chunk at a time as they are read.
type nativeReader struct {
	layout     layout
	compressor *compress.Writer // nil for no compression

	mu       sync.Mutex
	rows     []unsafe.Pointer // those not yet encoded
	buffer   *[]byte
	unread   []byte
	released bool
}

func (r *nativeReader) Read(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.released {
		return 0, io.ErrClosedPipe
	}
	if len(r.unread) == 0 {
		if err := r.encodeChunk(); err != nil {
			return 0, err
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

func (r *nativeReader) encodeChunk() error {
	if len(r.rows) == 0 {
		return io.EOF
	}
	if r.buffer == nil {
		r.buffer = chunkBuffers.Get().(*[]byte)
	}
	chunk := r.rows[:min(len(r.rows), chunkRows)]
	r.rows = r.rows[len(chunk):]
	out := binary.AppendUvarint((*r.buffer)[:0], uint64(len(r.layout)))
	out = binary.AppendUvarint(out, uint64(len(chunk)))
	for _, f := range r.layout {
		out = f.encode(appendText(appendText(out, f.name), f.sqlType), chunk, f.offset)
	}
	*r.buffer, r.unread = out, out
	if r.compressor == nil {
		return nil
	}
	err := r.compressor.Compress(out)
	r.unread = r.compressor.Data
	return err
}

// release gives the rows back to the caller. net/http may still be reading a request that the server has refused.
func (r *nativeReader) release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.released = true
	if r.buffer != nil {
		chunkBuffers.Put(r.buffer)
	}
}

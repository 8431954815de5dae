package clickhouse

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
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
	body := newBody()
	defer body.release()
	settings := s.writeSettings()
	settings["input_format_native_allow_types_conversion"] = 1
	body.fill(block)
	if s.options.Compression != nil {
		settings["decompress"] = 1
		if err := body.compress(); err != nil {
			return err
		}
	}
	return s.run(ctx, settings, nil, func(ctx context.Context) error {
		return s.conn.InsertFormat(ctx, "Native", statement, body)
	})
}

// body is a block in the Native format, in a buffer that later inserts use again.
type body struct {
	mu     sync.Mutex
	buffer *[]byte
	unread bytes.Reader
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

func newBody() *body { return &body{buffer: buffers.Get().(*[]byte)} }

func (b *body) fill(block Table) {
	out := binary.AppendUvarint((*b.buffer)[:0], uint64(len(block.layout)))
	out = binary.AppendUvarint(out, uint64(len(block.rows)))
	for _, f := range block.layout {
		out = f.encode(appendText(appendText(out, f.name), f.sqlType), block.rows, f.offset)
	}
	*b.buffer = out
	b.unread.Reset(out)
}

// compress wraps the block in ClickHouse's own LZ4 frames.
func (b *body) compress() error {
	const frameSize = 1 << 20
	frames := buffers.Get().(*[]byte)
	*frames = (*frames)[:0]
	compressor := compress.NewWriter(compress.LevelZero, compress.LZ4)
	for plain := range slices.Chunk(*b.buffer, frameSize) {
		if err := compressor.Compress(plain); err != nil {
			return fmt.Errorf("compress: %w", err)
		}
		*frames = append(*frames, compressor.Data...)
	}
	buffers.Put(b.buffer)
	b.buffer = frames
	b.unread.Reset(*frames)
	return nil
}

// Read fails after release: net/http may still be sending a request that the server has already refused.
func (b *body) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.buffer == nil {
		return 0, io.ErrClosedPipe
	}
	return b.unread.Read(p)
}

func (b *body) release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	buffers.Put(b.buffer)
	b.buffer = nil
}

package main

import (
	"bytes"
	"encoding/binary"
	"io"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// A compressed block of ClickHouse's has a checksum of 16 bytes, a byte for the method, its size without the
// checksum, and the size of its content.
const (
	checksumBytes    = 16
	blockHeaderBytes = 25

	methodNone = 0x02
	methodLZ4  = 0x82
	methodZstd = 0x90

	maxBlockBytes = 1 << 30
)

const zstdMagic = "\x28\xb5\x2f\xfd"

// zstdDecoder cannot fail to be made without options.
var zstdDecoder, _ = zstd.NewReader(nil)

// unpackBlocks writes the content of the compressed blocks that a file of ClickHouse's starts with. Other files start
// with none. If ClickHouse changes the format, the search misses its controls, and the round fails.
func unpackBlocks(file []byte, to io.Writer) error {
	for len(file) >= blockHeaderBytes {
		method := file[checksumBytes]
		end := checksumBytes + int(binary.LittleEndian.Uint32(file[checksumBytes+1:]))
		contentBytes := int(binary.LittleEndian.Uint32(file[checksumBytes+5:]))
		if end < blockHeaderBytes || end > len(file) || contentBytes > maxBlockBytes {
			return nil
		}
		if _, err := to.Write(unpackBlock(method, file[blockHeaderBytes:end], contentBytes)); err != nil {
			return err
		}
		file = file[end:]
	}
	return nil
}

// unpackBlock returns as much as it can decode.
func unpackBlock(method byte, packed []byte, contentBytes int) []byte {
	switch method {
	case methodNone:
		return packed
	case methodLZ4:
		content := make([]byte, contentBytes)
		_, _ = lz4.UncompressBlock(packed, content)
		return content
	case methodZstd:
		content, _ := zstdDecoder.DecodeAll(packed, nil)
		return content
	default:
		return nil
	}
}

// scanWithFrames scans bytes as they are, and also every zstd frame in them, wherever it lies: a raw object's index is
// a frame within a skippable one, and a frame that no pointer names holds its events all the same.
func scanWithFrames(found *findings, place string, data []byte) {
	found.scan(place, data)
	var starts []int
	for from := 0; ; {
		at := bytes.Index(data[from:], []byte(zstdMagic))
		if at < 0 {
			break
		}
		starts = append(starts, from+at)
		from += at + 1
	}
	for i, start := range starts {
		// The next start may be four bytes of this frame that only look like one.
		end := len(data)
		if i+2 < len(starts) {
			end = starts[i+2]
		}
		// What follows a frame may end the decoding with an error, but the frame's content is returned.
		content, _ := zstdDecoder.DecodeAll(data[start:end], nil)
		found.scan(place, content)
	}
}

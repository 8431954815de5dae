package kafka

import (
	"bytes"

	"github.com/twmb/franz-go/pkg/kgo"
)

// maxRatio is how many times smaller compression may make a batch. A fetch is bounded by its compressed bytes, so a
// consumer would otherwise take gigabytes to read a few megabytes of rows that repeat themselves.
const maxRatio = 16

// boundedCompressor leaves a batch as it is if it would shrink by more than maxRatio.
type boundedCompressor struct{ kgo.Compressor }

func newCompressor() (kgo.Compressor, error) {
	lz4, err := kgo.DefaultCompressor(kgo.Lz4Compression())
	return boundedCompressor{lz4}, err
}

func (c boundedCompressor) Compress(
	buffer *bytes.Buffer, batch []byte, flags ...kgo.CompressFlag,
) ([]byte, kgo.CompressionCodecType) {
	compressed, codec := c.Compressor.Compress(buffer, batch, flags...)
	if maxRatio*len(compressed) < len(batch) {
		return batch, kgo.CodecNone
	}
	return compressed, codec
}

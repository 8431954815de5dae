package kafka

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestABatchThatRepeatsItselfIsNotCompressed(t *testing.T) {
	compressor, err := newCompressor()
	if err != nil {
		t.Fatal(err)
	}
	var ordinary []byte
	for i := range 10_000 {
		ordinary = fmt.Appendf(ordinary, "row %d,", i)
	}
	if _, codec := compressor.Compress(new(bytes.Buffer), ordinary); codec != kgo.CodecLz4 {
		t.Errorf("an ordinary batch has the codec %d", codec)
	}
	zeros := make([]byte, 100_000)
	if got, codec := compressor.Compress(new(bytes.Buffer), zeros); codec != kgo.CodecNone || !bytes.Equal(got, zeros) {
		t.Errorf("a batch of zeros has the codec %d and %d bytes", codec, len(got))
	}
}

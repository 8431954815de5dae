package raw

import (
	"encoding/binary"
	"runtime"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/time/rate"
)

// quickBytesPerCore is how much a quick store compresses in a second, for each core. That takes about 3% of the CPU.
const quickBytesPerCore = 4 << 20

const (
	// maxBlockBytes is the size of zstd's blocks.
	maxBlockBytes = 128 << 10
	// largeBytes is the size of a buffer that the shared encoders and decoders must not keep alive.
	largeBytes = 8 << 20
)

var (
	encoder      = newEncoder()
	quickEncoder = newEncoder(zstd.WithNoEntropyCompression(true))
	// quickBudget is shared like the cores that it stands for.
	quickBudget = newQuickBudget()
)

func newEncoder(options ...zstd.EOption) *zstd.Encoder {
	options = append(options,
		zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithLowerEncoderMem(true), zstd.WithWindowSize(1<<20))
	encoder, _ := zstd.NewWriter(nil, options...) // This fails only on a bad option.
	return encoder
}

func newQuickBudget() *rate.Limiter {
	bytesPerSecond := quickBytesPerCore * runtime.GOMAXPROCS(0)
	return rate.NewLimiter(rate.Limit(bytesPerSecond), 2*bytesPerSecond)
}

// appendFrame appends a payload as one zstd frame. See Store.Quick.
func appendFrame(data, payload []byte, quick bool) []byte {
	switch {
	case !quick:
		return appendEncoded(encoder, data, payload)
	case quickBudget.AllowN(time.Now(), min(len(payload), quickBudget.Burst())):
		return appendEncoded(quickEncoder, data, payload)
	default:
		return appendUncompressed(data, payload)
	}
}

// appendEncoded keeps a large object from staying in memory. An encoder writes a payload of one block straight into its
// destination, and refers to that until its next use.
func appendEncoded(with *zstd.Encoder, data, payload []byte) []byte {
	if cap(data) > largeBytes && len(payload) <= maxBlockBytes {
		return append(data, with.EncodeAll(payload, nil)...)
	}
	return with.EncodeAll(payload, data)
}

// appendUncompressed appends a frame of raw blocks, as RFC 8878 defines them. The encoder has no such level.
func appendUncompressed(data, payload []byte) []byte {
	header := zstd.Header{WindowSize: maxBlockBytes, HasCheckSum: true}
	data, _ = header.AppendTo(data) // This never fails.
	for rest, isLast := payload, false; !isLast; {
		block := rest[:min(len(rest), maxBlockBytes)]
		rest = rest[len(block):]
		isLast = len(rest) == 0
		// A block's header has three bytes: a bit for the last block, two for the type, which is 0, and the size.
		blockHeader := len(block) << 3
		if isLast {
			blockHeader |= 1
		}
		data = append(data, byte(blockHeader), byte(blockHeader>>8), byte(blockHeader>>16))
		data = append(data, block...)
	}
	return binary.LittleEndian.AppendUint32(data, uint32(xxhash.Sum64(payload)))
}

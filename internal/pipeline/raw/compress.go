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
		return encoder.EncodeAll(payload, data)
	case quickBudget.AllowN(time.Now(), min(len(payload), quickBudget.Burst())):
		return quickEncoder.EncodeAll(payload, data)
	default:
		return appendUncompressed(data, payload)
	}
}

// appendUncompressed appends a frame of raw blocks, as RFC 8878 defines them. The encoder has no such level.
func appendUncompressed(data, payload []byte) []byte {
	const maxBlockBytes = 128 << 10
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

package raw

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/tracefold/tracefold/avro"
)

func TestAnUncompressedFrameIsReadAndCheckedLikeAnyOther(t *testing.T) {
	random := rand.NewChaCha8([32]byte{1})
	for _, size := range []int{0, 1, 255, 128<<10 - 1, 128 << 10, 128<<10 + 1, 1<<20 + 7} {
		payload := make([]byte, size)
		_, _ = random.Read(payload)
		frame := Frame(appendUncompressed(nil, payload))
		pointer := &avro.Pointer{Size: int64(size), Length: int64(len(frame))}
		if got, err := frame.Payload(pointer); err != nil || !bytes.Equal(got, payload) {
			t.Errorf("%d bytes are read as %d, %v", size, len(got), err)
		}
		frame[len(frame)-5] ^= 0x10
		if _, err := frame.Payload(pointer); !errors.Is(err, ErrGone) {
			t.Errorf("a damaged frame of %d bytes gives %v", size, err)
		}
		if !blank(frame, []*avro.Pointer{pointer}) || !frame.Blanked() {
			t.Errorf("a frame of %d bytes cannot be erased", size)
		}
	}
}

package jsonv

import (
	"strings"
	"testing"
)

func TestEverySpecialByteIsFoundAtEveryPlace(t *testing.T) {
	for _, filler := range []string{"a", " ", "#", "]", "\xff", "\x80"} {
		for c := range 256 {
			isSpecial := c < ' ' || c == '"' || c == '\\'
			for at := range 20 {
				text := strings.Repeat(filler, at) + string([]byte{byte(c)}) + strings.Repeat(filler, 19-at)
				want := len(text)
				if isSpecial {
					want = at
				}
				if got := nextSpecial(text, 0); got != want {
					t.Fatalf("in %q the first special byte is at %d, not %d", text, want, got)
				}
			}
		}
	}
}

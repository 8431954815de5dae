package jsonv

import (
	"encoding/binary"
	"math/bits"

	"github.com/tracefold/tracefold/internal/base/nocopy"
)

// nextSpecial returns the index of the first byte from start on that a JSON string cannot hold as it is: a quote, a
// backslash or a control character. It returns at least len(text) if there is none.
//
// Most of a payload is prose, so it looks at eight bytes at a time.
func nextSpecial(text string, start int) int {
	const ones, highBits = 0x0101010101010101, 0x8080808080808080
	data := nocopy.Bytes(text)
	i := start
	for ; i+8 <= len(data); i += 8 {
		word := binary.LittleEndian.Uint64(data[i:])
		// A subtraction sets the high bit of each byte that was below what is subtracted, and perhaps of later bytes.
		quotes := (word ^ ones*'"') - ones
		backslashes := (word ^ ones*'\\') - ones
		controls := word - ones*' '
		if found := (quotes | backslashes | controls) &^ word & highBits; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(data) && data[i] >= ' ' && data[i] != '"' && data[i] != '\\' {
		i++
	}
	return i
}

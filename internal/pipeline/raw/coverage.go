package raw

import (
	"hash/maphash"

	"github.com/tracefold/tracefold/avro"
)

// Coverage tells whether some pointers lead to all of an object's ranges, in eight bytes and without a read.
//
// It sums a hash of each range's end less that of its start. If the ranges follow one another from the first byte to
// the index, each once, all but the two outer hashes cancel out.
type Coverage uint64

var coverageSeed = maphash.MakeSeed()

func coverageOf(start, end int64) Coverage {
	return Coverage(maphash.Comparable(coverageSeed, end) - maphash.Comparable(coverageSeed, start))
}

// With adds a pointer's range. A replay's pointer only repeats another, and is left out.
func (c Coverage) With(p *avro.Pointer) Coverage {
	if p.Force {
		return c
	}
	return c + coverageOf(p.Offset, p.Offset+p.Length)
}

// Spans reports whether the pointers are known to cover the object with that key. It is false if one was repeated.
func (c Coverage) Spans(key string) bool {
	end, indexed := indexOffset(key)
	return indexed && c == coverageOf(0, end)
}

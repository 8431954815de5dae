package jsonv

import (
	"hash/maphash"
	"iter"
	"math/bits"
	"slices"

	"github.com/tracefold/tracefold/internal/base/nocopy"
)

// A value takes 30 to 100 bytes however short it is written, so one parse holds only so many. An array or object that
// would take it past that number is checked, and then stays text. It is read again each time someone looks inside,
// one element at a time, and nothing of that is kept.
const (
	// A parse holds leastHeld values, and one more for each bytesPerHeld of its text, up to mostHeld.
	leastHeld    = 256
	bytesPerHeld = 8
	mostHeld     = 1 << 16
	// longContainer is how many bytes a container must have, outside the long ones in it, to be in an outline.
	longContainer = 4 << 10
)

func heldFor(text string) int { return min(leastHeld+len(text)/bytesPerHeld, mostHeld) }

// outline is what is known of a valid text. The containers that stay text share it, and it never changes.
type outline struct {
	// lengths has the length of each long container, by its first byte. A reader jumps over those, since it would
	// otherwise read the innermost bytes once for each level around them.
	lengths map[*byte]int
	// depth is at least the number of levels in the text.
	depth int
	// printed says that the text is as JSON would print it.
	printed bool
}

func byteAt(text string, offset int) *byte { return &nocopy.Bytes(text)[offset] }

// ArrayOf returns an array that holds its items as text, for when they may be very many.
func ArrayOf(items iter.Seq[Value]) Value {
	text := []byte{'['}
	for item := range items {
		text = append(item.AppendJSON(text), ',')
	}
	if len(text) == 1 {
		return NewArray()
	}
	text[len(text)-1] = ']'
	known := &outline{depth: MaxDepth, printed: true}
	return Value{kind: Array, text: nocopy.String(text), inner: &contents{outline: known}}
}

// isText reports whether v is a container that has stayed text. Such a container is never empty.
func (v Value) isText() bool { return v.inner != nil && v.inner.outline != nil }

// reader reads a container that has stayed text. That text is valid, so no step can fail.
type reader struct{ parser }

func (v Value) reader() reader {
	return reader{parser{text: v.text, offset: 1, mayHold: heldFor(v.text), asText: v.inner, rereads: true}}
}

// next moves to the next element, and reports whether there is one.
func (r *reader) next() bool {
	more, _ := r.more(r.offset == 1, r.text[len(r.text)-1])
	return more
}

func (r *reader) readKey() string {
	key, _ := r.key()
	return key
}

func (r *reader) keyAt(offset int32) string {
	r.offset = int(offset)
	return r.readKey()
}

// read returns the next value. All that one reader returns so shares one allowance of held values.
func (r *reader) read() Value {
	value, _ := r.value(0)
	return value
}

// readAlone is read for a value that is dropped before the next is read.
func (r *reader) readAlone() Value {
	r.held = 0
	return r.read()
}

func (r *reader) skipValue() {
	r.skipping = true
	r.read()
	r.skipping = false
}

// count returns the number of elements. It counts a repeated key each time.
func (r reader) count() (elements int) {
	for ; r.next(); elements++ {
		if r.text[0] == '{' {
			r.readKey()
		}
		r.skipValue()
	}
	return elements
}

// get returns the last value of a key.
func (r reader) get(key string) Value {
	found := 0
	for r.next() {
		if r.readKey() == key {
			found = r.offset
		}
		r.skipValue()
	}
	if found == 0 {
		return Value{}
	}
	r.offset = found
	return r.read()
}

// memberOffsets returns where each member of an object begins. As in NewObject, a repeated key keeps its first place
// and takes its last value. A map of the keys would take ten times the memory.
func (r reader) memberOffsets() []int32 {
	count := r.count()
	offsets := make([]int32, 0, count)
	// places is a hash table that is at most half full. Each entry is an index of offsets plus one, or 0 if it is free.
	places := make([]int32, 2<<bits.Len(uint(count)))
	mask := uint64(len(places) - 1)
	seed := maphash.MakeSeed()
	earlier := r
	for r.next() {
		offset := int32(r.offset)
		key := r.readKey()
		r.skipValue()
		slot := maphash.String(seed, key) & mask
		for places[slot] != 0 && earlier.keyAt(offsets[places[slot]-1]) != key {
			slot = (slot + 1) & mask
		}
		if places[slot] == 0 {
			offsets = append(offsets, 0)
			places[slot] = int32(len(offsets))
		}
		offsets[places[slot]-1] = offset
	}
	return offsets
}

// printOrder is memberOffsets in the order of indexesFirst.
func (r reader) printOrder() []int32 {
	offsets := r.memberOffsets()
	// Each of these has an index in its high half, and the member's offset in its low half.
	var indexed []uint64
	others := len(offsets)
	for _, offset := range slices.Backward(offsets) {
		if index := arrayIndex(r.keyAt(offset)); index != noIndex {
			indexed = append(indexed, index<<32|uint64(offset))
		} else {
			others--
			offsets[others] = offset
		}
	}
	slices.Sort(indexed)
	for i, both := range indexed {
		offsets[i] = int32(uint32(both))
	}
	return offsets
}

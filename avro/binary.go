package avro

import (
	"encoding/binary"
	"reflect"
	"unsafe"

	"github.com/tracefold/tracefold/internal/base/nocopy"
)

// This file reads and writes values through their addresses, because reflect.Value would double the cost of a row.
// The binder has checked every type, so each conversion below is to the type that is really at that address.

// sliceHeader is the representation of any slice in memory.
type sliceHeader struct {
	items     unsafe.Pointer
	length, _ int
}

// valueAt returns the value at p, for the rarer cases that use reflection.
func (b *binding) valueAt(p unsafe.Pointer) reflect.Value { return reflect.NewAt(b.goType, p).Elem() }

func appendLong(dst []byte, n int64) []byte {
	if uint64(n) < 64 {
		return append(dst, byte(n<<1))
	}
	return binary.AppendVarint(dst, n)
}

// write appends the encoding of the value at p.
func (b *binding) write(dst []byte, p unsafe.Pointer) []byte {
	switch b.kind {
	case kindBoolean:
		return append(dst, *(*byte)(p))
	case kindLong:
		return appendLong(dst, *(*int64)(p))
	case kindNarrow:
		number := b.valueAt(p)
		if number.CanInt() {
			return appendLong(dst, number.Int())
		}
		return appendLong(dst, int64(number.Uint()))
	case kindDouble:
		return binary.LittleEndian.AppendUint64(dst, *(*uint64)(p))
	case kindString:
		text := *(*string)(p)
		return append(appendLong(dst, int64(len(text))), text...)
	case kindBytes:
		data := *(*[]byte)(p)
		return append(appendLong(dst, int64(len(data))), data...)
	case kindOptional:
		if value := *(*unsafe.Pointer)(p); value != nil {
			return b.elem.write(appendLong(dst, 1), value)
		}
		return appendLong(dst, 0)
	case kindArray:
		// An array is one block of items, and then an empty block.
		slice := (*sliceHeader)(p)
		if slice.length > 0 {
			dst = appendLong(dst, int64(slice.length))
			itemSize := int(b.elem.goType.Size())
			for i := range slice.length {
				dst = b.elem.write(dst, unsafe.Add(slice.items, i*itemSize))
			}
		}
		return appendLong(dst, 0)
	default:
		for _, f := range b.fields {
			dst = f.write(dst, unsafe.Add(p, f.offset))
		}
		return dst
	}
}

// decoder consumes data from position on. Once it has failed, it has no data left and yields zeros.
type decoder struct {
	data     []byte
	position int
	failed   bool
}

func (d *decoder) fail() {
	d.position = len(d.data)
	d.failed = true
}
func (d *decoder) left() int { return len(d.data) - d.position }

func (d *decoder) long() int64 {
	// Most numbers are one byte without a sign bit or a continuation bit.
	if d.left() > 0 && d.data[d.position]&0x81 == 0 {
		d.position++
		return int64(d.data[d.position-1] >> 1)
	}
	n, size := binary.Varint(d.data[d.position:])
	if size <= 0 {
		d.fail()
		return 0
	}
	d.position += size
	return n
}

// take returns the next n bytes without copying them. It returns nil for none.
func (d *decoder) take(n int64) []byte {
	if n < 0 || n > int64(d.left()) {
		d.fail()
	}
	if n == 0 || d.failed {
		return nil
	}
	d.position += int(n)
	return d.data[d.position-int(n) : d.position : d.position]
}

// The bytes that encode true, and the branch of an optional value that is set.
const (
	trueByte = 1
	setByte  = 2
)

// flag reads a byte that must be either 0 or yes, and reports whether it is yes.
func (d *decoder) flag(yes byte) bool {
	b := d.take(1)
	if b != nil && b[0] != 0 && b[0] != yes {
		d.fail()
	}
	return !d.failed && b[0] == yes
}

// block returns the number of items in an array's next block. Each item takes at least one byte, which bounds
// the memory that a corrupt count can claim.
func (d *decoder) block() int {
	count := d.long()
	if count < 0 {
		count = -count
		d.long() // the block's size in bytes
	}
	if count < 0 || count > int64(d.left()) {
		d.fail()
		return 0
	}
	return int(count)
}

// read decodes into the value at p, which must be zero. An empty string, array or optional value stays zero.
func (b *binding) read(d *decoder, p unsafe.Pointer) {
	switch b.kind {
	case kindBoolean:
		*(*bool)(p) = d.flag(trueByte)
	case kindLong:
		*(*int64)(p) = d.long()
	case kindNarrow:
		number := b.valueAt(p)
		if number.CanInt() {
			number.SetInt(d.long())
		} else {
			number.SetUint(uint64(d.long()))
		}
	case kindDouble:
		if bits := d.take(8); bits != nil {
			*(*uint64)(p) = binary.LittleEndian.Uint64(bits)
		}
	case kindString:
		if text := d.take(d.long()); text != nil {
			*(*string)(p) = nocopy.String(text)
		}
	case kindBytes:
		*(*[]byte)(p) = d.take(d.long())
	case kindOptional:
		if d.flag(setByte) {
			value := reflect.New(b.elem.goType).UnsafePointer()
			*(*unsafe.Pointer)(p) = value
			b.elem.read(d, value)
		}
	case kindArray:
		for count := d.block(); count > 0; count = d.block() {
			b.valueAt(p).Grow(count)
			slice := (*sliceHeader)(p)
			itemSize := int(b.elem.goType.Size())
			for range count {
				b.elem.read(d, unsafe.Add(slice.items, slice.length*itemSize))
				slice.length++
			}
		}
	default:
		for _, f := range b.fields {
			if f.goType == nil {
				f.skip(d)
			} else {
				f.read(d, unsafe.Add(p, f.offset))
			}
		}
	}
}

func (b *binding) skip(d *decoder) {
	switch b.kind {
	case kindBoolean, kindLong, kindNarrow:
		d.long()
	case kindDouble:
		d.take(8)
	case kindString, kindBytes:
		d.take(d.long())
	case kindOptional:
		if d.flag(setByte) {
			b.elem.skip(d)
		}
	case kindArray:
		for count := d.block(); count > 0; count = d.block() {
			for range count {
				b.elem.skip(d)
			}
		}
	default:
		for _, f := range b.fields {
			f.skip(d)
		}
	}
}

package avro

import (
	"encoding/binary"
	"reflect"
	"unsafe"

	"github.com/tracefold/tracefold/internal/base/nocopy"
)

// Values are reached by address: through reflect.Value, a row of seventy columns costs twice as much.
// The binding has checked every type, so each conversion below is to the type that lies there.

// sliceHeader is how any slice lies in memory.
type sliceHeader struct {
	items     unsafe.Pointer
	length, _ int
}

func (b *binding) at(p unsafe.Pointer) reflect.Value { return reflect.NewAt(b.goType, p).Elem() }

func appendLong(dst []byte, n int64) []byte {
	if uint64(n) < 64 {
		return append(dst, byte(n<<1))
	}
	return binary.AppendVarint(dst, n)
}

func (b *binding) write(dst []byte, p unsafe.Pointer) []byte {
	switch b.kind {
	case kindBoolean:
		return append(dst, *(*byte)(p))
	case kindLong:
		return appendLong(dst, *(*int64)(p))
	case kindNarrow:
		if v := b.at(p); v.CanInt() {
			return appendLong(dst, v.Int())
		}
		return appendLong(dst, int64(b.at(p).Uint()))
	case kindDouble:
		return binary.LittleEndian.AppendUint64(dst, *(*uint64)(p))
	case kindString:
		return append(appendLong(dst, int64(len(*(*string)(p)))), *(*string)(p)...)
	case kindBytes:
		return append(appendLong(dst, int64(len(*(*[]byte)(p)))), *(*[]byte)(p)...)
	case kindOptional:
		if value := *(*unsafe.Pointer)(p); value != nil {
			return b.elem.write(appendLong(dst, 1), value)
		}
		return appendLong(dst, 0)
	case kindArray:
		if slice := (*sliceHeader)(p); slice.length > 0 {
			dst = appendLong(dst, int64(slice.length))
			for i, size := 0, int(b.elem.goType.Size()); i < slice.length; i++ {
				dst = b.elem.write(dst, unsafe.Add(slice.items, i*size))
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

// reader consumes data from position on. Once it has failed, it has no data left and yields zeros.
type reader struct {
	data     []byte
	position int
	failed   bool
}

func (r *reader) fail()     { r.position, r.failed = len(r.data), true }
func (r *reader) left() int { return len(r.data) - r.position }

func (r *reader) long() int64 {
	if r.left() > 0 && r.data[r.position]&0x81 == 0 {
		r.position++
		return int64(r.data[r.position-1] >> 1)
	}
	n, size := binary.Varint(r.data[r.position:])
	if size <= 0 {
		r.fail()
		return 0
	}
	r.position += size
	return n
}

func (r *reader) take(n int64) []byte {
	if n < 0 || n > int64(r.left()) {
		r.fail()
	}
	if n == 0 || r.failed {
		return nil
	}
	r.position += int(n)
	return r.data[r.position-int(n) : r.position : r.position]
}

// flag reads a boolean, or the branch of an optional value, whose byte for "yes" is given.
func (r *reader) flag(yes byte) bool {
	b := r.take(1)
	if b != nil && b[0] != 0 && b[0] != yes {
		r.fail()
	}
	return !r.failed && b[0] == yes
}

// block returns the number of items in an array's next block. Each takes a byte at least, which bounds what a
// corrupt count can allocate.
func (r *reader) block() int {
	count := r.long()
	if count < 0 {
		count = -count
		r.long() // the block's size in bytes
	}
	if count < 0 || count > int64(r.left()) {
		r.fail()
		return 0
	}
	return int(count)
}

// read leaves what is empty as it is, which is zero.
func (b *binding) read(r *reader, p unsafe.Pointer) {
	switch b.kind {
	case kindBoolean:
		*(*bool)(p) = r.flag(1)
	case kindLong:
		*(*int64)(p) = r.long()
	case kindNarrow:
		if v := b.at(p); v.CanInt() {
			v.SetInt(r.long())
		} else {
			v.SetUint(uint64(r.long()))
		}
	case kindDouble:
		if bits := r.take(8); bits != nil {
			*(*uint64)(p) = binary.LittleEndian.Uint64(bits)
		}
	case kindString:
		if text := r.take(r.long()); text != nil {
			*(*string)(p) = nocopy.String(text)
		}
	case kindBytes:
		*(*[]byte)(p) = r.take(r.long())
	case kindOptional:
		if r.flag(2) {
			*(*unsafe.Pointer)(p) = reflect.New(b.elem.goType).UnsafePointer()
			b.elem.read(r, *(*unsafe.Pointer)(p))
		}
	case kindArray:
		for count := r.block(); count > 0; count = r.block() {
			b.at(p).Grow(count)
			for slice, size := (*sliceHeader)(p), int(b.elem.goType.Size()); count > 0; count-- {
				b.elem.read(r, unsafe.Add(slice.items, slice.length*size))
				slice.length++
			}
		}
	default:
		for _, f := range b.fields {
			if f.goType == nil {
				f.skip(r)
			} else {
				f.read(r, unsafe.Add(p, f.offset))
			}
		}
	}
}

func (b *binding) skip(r *reader) {
	switch b.kind {
	case kindBoolean, kindLong, kindNarrow:
		r.long()
	case kindDouble:
		r.take(8)
	case kindString, kindBytes:
		r.take(r.long())
	case kindOptional:
		if r.flag(2) {
			b.elem.skip(r)
		}
	case kindArray:
		for count := r.block(); count > 0; count = r.block() {
			for range count {
				b.elem.skip(r)
			}
		}
	default:
		for _, f := range b.fields {
			f.skip(r)
		}
	}
}

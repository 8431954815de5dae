package avro

import (
	"encoding/binary"
	"math"
	"reflect"
	"unsafe"
)

func (b *binding) write(dst []byte, v reflect.Value) []byte {
	switch b.kind {
	case kindBoolean:
		if v.Bool() {
			return append(dst, 1)
		}
		return append(dst, 0)
	case kindSigned:
		return binary.AppendVarint(dst, v.Int())
	case kindUnsigned:
		return binary.AppendVarint(dst, int64(v.Uint()))
	case kindDouble:
		return binary.LittleEndian.AppendUint64(dst, math.Float64bits(v.Float()))
	case kindString:
		return append(binary.AppendVarint(dst, int64(v.Len())), v.String()...)
	case kindBytes:
		return append(binary.AppendVarint(dst, int64(v.Len())), v.Bytes()...)
	case kindOptional:
		if v.IsNil() {
			return binary.AppendVarint(dst, 0)
		}
		return b.elem.write(binary.AppendVarint(dst, 1), v.Elem())
	case kindArray:
		if v.Len() > 0 {
			dst = binary.AppendVarint(dst, int64(v.Len()))
		}
		for i := range v.Len() {
			dst = b.elem.write(dst, v.Index(i))
		}
		return binary.AppendVarint(dst, 0)
	default:
		for _, f := range b.fields {
			dst = f.write(dst, v.FieldByIndex(f.index))
		}
		return dst
	}
}

// reader consumes data. Once it has failed, it has no data left and yields zeros.
type reader struct {
	data   []byte
	failed bool
}

func (r *reader) fail() { r.data, r.failed = nil, true }

func (r *reader) long() int64 {
	n, size := binary.Varint(r.data)
	if size <= 0 {
		r.fail()
		return 0
	}
	r.data = r.data[size:]
	return n
}

func (r *reader) take(n int64) []byte {
	if n < 0 || n > int64(len(r.data)) {
		r.fail()
	}
	if n == 0 || r.failed {
		return nil
	}
	taken := r.data[:n:n]
	r.data = r.data[n:]
	return taken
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
	if count < 0 || count > int64(len(r.data)) {
		r.fail()
		return 0
	}
	return int(count)
}

func (b *binding) read(r *reader, v reflect.Value) {
	switch b.kind {
	case kindBoolean:
		v.SetBool(r.flag(1))
	case kindSigned:
		v.SetInt(r.long())
	case kindUnsigned:
		v.SetUint(uint64(r.long()))
	case kindDouble:
		if bits := r.take(8); bits != nil {
			v.SetFloat(math.Float64frombits(binary.LittleEndian.Uint64(bits)))
		}
	case kindString:
		text := r.take(r.long())
		v.SetString(unsafe.String(unsafe.SliceData(text), len(text)))
	case kindBytes:
		v.SetBytes(r.take(r.long()))
	case kindOptional:
		if r.flag(2) {
			v.Set(reflect.New(v.Type().Elem()))
			b.elem.read(r, v.Elem())
		}
	case kindArray:
		for count := r.block(); count > 0; count = r.block() {
			start := v.Len()
			v.Grow(count)
			v.SetLen(start + count)
			for i := range count {
				b.elem.read(r, v.Index(start+i))
			}
		}
	default:
		for _, f := range b.fields {
			if f.index == nil {
				f.skip(r)
			} else {
				f.read(r, v.FieldByIndex(f.index))
			}
		}
	}
}

func (b *binding) skip(r *reader) {
	switch b.kind {
	case kindBoolean, kindSigned, kindUnsigned:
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

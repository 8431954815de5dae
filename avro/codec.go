// Package avro is the contract between the roles: the schemas of every Kafka record, and their codecs.
//
// Values use Avro's single-object encoding, so each names its schema by fingerprint. A reader binds that schema's
// fields to a struct by name: a field that the struct lacks is skipped, and one that the schema lacks stays zero.
package avro

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"unsafe"

	"github.com/linkedin/goavro/v2"
)

// ErrUnknownSchema means that a newer release wrote the value. It must wait for an upgrade and never be skipped.
var ErrUnknownSchema = errors.New("the record has a schema that this release does not know: upgrade this process")

// ErrCorrupt means that no release can read the value.
var ErrCorrupt = errors.New("the record is not valid Avro")

const (
	marker     = "\xc3\x01"
	headerSize = len(marker) + 8
)

// Codec writes and reads values of T. It is safe for concurrent use.
type Codec[T any] struct {
	fingerprint uint64
	current     *binding
	readers     map[uint64]*binding
}

// MustCodec returns a codec that writes the first schema and reads all of them. It panics if one does not fit T.
func MustCodec[T any](schemas ...string) *Codec[T] {
	c := &Codec[T]{readers: map[uint64]*binding{}}
	for i, schema := range schemas {
		checked, err := goavro.NewCodec(schema)
		if err != nil {
			panic(fmt.Errorf("schema of %v: %w", reflect.TypeFor[T](), err))
		}
		bound := bindSchema(schema, reflect.TypeFor[T](), i == 0)
		c.readers[checked.Rabin] = bound
		if i == 0 {
			c.fingerprint, c.current = checked.Rabin, bound
		}
	}
	return c
}

// Append appends the encoding of v.
func (c *Codec[T]) Append(dst []byte, v *T) []byte {
	dst = binary.LittleEndian.AppendUint64(append(dst, marker...), c.fingerprint)
	return c.current.write(dst, unsafe.Pointer(v))
}

// Decode reads data into v, which must be zero. Strings and bytes in v share the memory of data,
// so data must not change afterwards.
func (c *Codec[T]) Decode(data []byte, v *T) error {
	if len(data) < headerSize || string(data[:len(marker)]) != marker {
		return ErrCorrupt
	}
	fingerprint := binary.LittleEndian.Uint64(data[len(marker):])
	bound, known := c.readers[fingerprint]
	if !known {
		return fmt.Errorf("%w (fingerprint %016x)", ErrUnknownSchema, fingerprint)
	}
	r := reader{data: data[headerSize:]}
	bound.read(&r, unsafe.Pointer(v))
	if r.failed || r.left() > 0 {
		return ErrCorrupt
	}
	return nil
}

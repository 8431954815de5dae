// Package otlp reads OTLP exports of traces and logs. The API splits a request, in either encoding, into one protobuf
// payload per trace; the processor decodes a payload into spans or log records.
//
// A payload is a TracesData message. What JSON can say and protobuf cannot is kept in string fields numbered from
// 1001, which other readers skip. A time of 0 that was really sent is written out, and a missing time is not.
package otlp

import (
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// MaxDepth is how deeply the arrays and key-value lists of one attribute may nest. The JSON form of such a value
// stays within jsonv.MaxDepth.
const MaxDepth = 100

// The errors that refuse a whole request. None of them quotes it.
var (
	ErrMalformed = errors.New("not an OTLP export")
	ErrTooDeep   = fmt.Errorf("a value is nested more than %d levels deep", MaxDepth)
	ErrTooLarge  = errors.New(
		"the export is too large once each span has its resource and scope; send fewer spans in a request")
)

var errWire = fmt.Errorf("%w: invalid protobuf", ErrMalformed)

// tag is a field's number and wire type. As in protobuf, a known number with another wire type is an unknown field.
type tag uint64

const (
	varint    = tag(protowire.VarintType)
	fixed64   = tag(protowire.Fixed64Type)
	delimited = tag(protowire.BytesType)
	fixed32   = tag(protowire.Fixed32Type)
)

// The fields of opentelemetry.proto.trace.v1 and common.v1.
const (
	exportResourceSpans = 1<<3 | delimited

	// ResourceSpans and ScopeSpans have the same fields: the resource or scope, the list, and a schema URL.
	groupOwner     = 1<<3 | delimited
	groupItem      = 2<<3 | delimited
	groupSchemaURL = 3<<3 | delimited

	resourceAttribute = 1<<3 | delimited
	resourceDropped   = 2<<3 | varint

	scopeName      = 1<<3 | delimited
	scopeVersion   = 2<<3 | delimited
	scopeAttribute = 3<<3 | delimited
	scopeDropped   = 4<<3 | varint

	spanTraceID           = 1<<3 | delimited
	spanID                = 2<<3 | delimited
	spanTraceState        = 3<<3 | delimited
	spanParentID          = 4<<3 | delimited
	spanName              = 5<<3 | delimited
	spanKind              = 6<<3 | varint
	spanStart             = 7<<3 | fixed64
	spanEnd               = 8<<3 | fixed64
	spanAttribute         = 9<<3 | delimited
	spanDroppedAttributes = 10<<3 | varint
	spanEvent             = 11<<3 | delimited
	spanDroppedEvents     = 12<<3 | varint
	spanLink              = 13<<3 | delimited
	spanDroppedLinks      = 14<<3 | varint
	spanStatus            = 15<<3 | delimited
	spanFlags             = 16<<3 | fixed32

	eventTime      = 1<<3 | fixed64
	eventName      = 2<<3 | delimited
	eventAttribute = 3<<3 | delimited
	eventDropped   = 4<<3 | varint

	// A link begins as a span does, with the ids and the trace state.
	linkAttribute = 4<<3 | delimited
	linkDropped   = 5<<3 | varint
	linkFlags     = 6<<3 | fixed32

	statusMessage = 2<<3 | delimited
	statusCode    = 3<<3 | varint

	pairKey   = 1<<3 | delimited
	pairValue = 2<<3 | delimited
	listItem  = 1<<3 | delimited

	valueString = 1<<3 | delimited
	valueBool   = 2<<3 | varint
	valueInt    = 3<<3 | varint
	valueDouble = 4<<3 | fixed64
	valueArray  = 5<<3 | delimited
	valuePairs  = 6<<3 | delimited
	valueBytes  = 7<<3 | delimited
)

// The fields of a LogRecord. The messages around a record have the same fields as those around a span.
const (
	logTime         = 1<<3 | fixed64
	logSeverity     = 2<<3 | varint
	logBody         = 5<<3 | delimited
	logAttribute    = 6<<3 | delimited
	logTraceID      = 9<<3 | delimited
	logSpanID       = 10<<3 | delimited
	logObservedTime = 11<<3 | fixed64
	logEventName    = 12<<3 | delimited

	// logRecordID is a private field of the span that stands for a record. See Export.IdentifyLogs.
	logRecordID = 1100<<3 | fixed64
)

// The private fields. Each holds, as text, a value that does not fit the field whose number is 1000 less.
const (
	spanTraceIDText  = 1001<<3 | delimited
	spanIDText       = 1002<<3 | delimited
	spanParentIDText = 1004<<3 | delimited
	spanStartText    = 1007<<3 | delimited
	spanEndText      = 1008<<3 | delimited
	valueIntText     = 1003<<3 | delimited
)

// asText returns the private field that stands in for t.
func (t tag) asText() tag { return (t>>3+1000)<<3 | delimited }

// reader steps through the fields of one message.
type reader struct {
	rest   []byte
	broken bool

	tag    tag
	number uint64 // the value of a field that is not delimited
	bytes  []byte // the content of a delimited field
}

// next moves to the next field. It returns false at the end, and at a field that cannot be read.
func (r *reader) next() bool {
	b := r.rest
	if len(b) == 0 {
		return false
	}
	// Nearly all fields are short strings or messages, with one byte each for tag and length.
	if len(b) >= 2 && tag(b[0]&0x87) == delimited && b[0] >= 8 && b[1] < 0x80 && int(b[1]) <= len(b)-2 {
		end := 2 + int(b[1])
		r.tag = tag(b[0])
		r.bytes, r.rest = b[2:end], b[end:]
		return true
	}
	number, kind, n := protowire.ConsumeTag(b)
	if n < 0 || number > protowire.MaxValidNumber {
		r.broken = true
		return false
	}
	b = b[n:]
	switch kind {
	case protowire.BytesType:
		r.bytes, n = protowire.ConsumeBytes(b)
	case protowire.VarintType:
		r.number, n = protowire.ConsumeVarint(b)
	case protowire.Fixed64Type:
		r.number, n = protowire.ConsumeFixed64(b)
	case protowire.Fixed32Type:
		var small uint32
		small, n = protowire.ConsumeFixed32(b)
		r.number = uint64(small)
	default:
		n = protowire.ConsumeFieldValue(number, kind, b)
	}
	if n < 0 {
		r.broken = true
		return false
	}
	r.tag = tag(protowire.EncodeTag(number, kind))
	r.rest = b[n:]
	return true
}

func (r *reader) err() error {
	if r.broken {
		return errWire
	}
	return nil
}

// writer appends fields to a message.
type writer struct{ b []byte }

func (w *writer) tag(t tag) { w.b = protowire.AppendVarint(w.b, uint64(t)) }

// number writes n in the wire type of t.
func (w *writer) number(t tag, n uint64) {
	w.tag(t)
	switch t & 7 {
	case fixed64:
		w.b = protowire.AppendFixed64(w.b, n)
	case fixed32:
		w.b = protowire.AppendFixed32(w.b, uint32(n))
	default:
		w.b = protowire.AppendVarint(w.b, n)
	}
}

func (w *writer) text(t tag, s string) {
	w.tag(t)
	w.b = protowire.AppendString(w.b, s)
}

func (w *writer) bytes(t tag, b []byte) {
	w.tag(t)
	w.b = protowire.AppendBytes(w.b, b)
}

// open begins a nested message whose size is not yet known. Its result goes to close.
func (w *writer) open(t tag) int {
	w.tag(t)
	w.b = append(w.b, 0)
	return len(w.b)
}

func (w *writer) close(start int) {
	var room [10]byte
	size := protowire.AppendVarint(room[:0], uint64(len(w.b)-start))
	w.b[start-1] = size[0]
	w.b = slices.Insert(w.b, start, size[1:]...)
}

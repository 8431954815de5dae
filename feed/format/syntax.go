package format

import (
	"encoding/binary"
	"math"
	"strconv"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
)

// syntax is an encoding. Each method appends one piece to b, and a position counts from 0 within its record, list or
// map. Texts are valid UTF-8.
type syntax interface {
	beginRecord(b []byte) []byte
	field(b []byte, position int, name string) []byte
	// leftOut stands for the whole field of a group that is not chosen.
	leftOut(b []byte) []byte
	endRecord(b []byte) []byte

	beginList(b []byte) []byte
	item(b []byte, position int) []byte
	endList(b []byte) []byte

	beginMap(b []byte) []byte
	key(b []byte, position int, name string) []byte
	endMap(b []byte) []byte

	null(b []byte) []byte
	// notNull comes before the value of an optional field.
	notNull(b []byte) []byte
	text(b []byte, s string) []byte
	boolean(b []byte, value bool) []byte
	long(b []byte, n int64) []byte
	double(b []byte, f float64) []byte
	time(b []byte, t row.Time) []byte
	money(b []byte, m row.Money) []byte
}

type jsonSyntax struct{}

func (jsonSyntax) beginRecord(b []byte) []byte         { return append(b, '{') }
func (jsonSyntax) leftOut(b []byte) []byte             { return b }
func (jsonSyntax) endRecord(b []byte) []byte           { return append(b, '}') }
func (jsonSyntax) beginList(b []byte) []byte           { return append(b, '[') }
func (jsonSyntax) endList(b []byte) []byte             { return append(b, ']') }
func (jsonSyntax) beginMap(b []byte) []byte            { return append(b, '{') }
func (jsonSyntax) endMap(b []byte) []byte              { return append(b, '}') }
func (jsonSyntax) null(b []byte) []byte                { return append(b, "null"...) }
func (jsonSyntax) notNull(b []byte) []byte             { return b }
func (jsonSyntax) text(b []byte, s string) []byte      { return jsonv.AppendQuoted(b, s) }
func (jsonSyntax) boolean(b []byte, value bool) []byte { return strconv.AppendBool(b, value) }
func (jsonSyntax) long(b []byte, n int64) []byte       { return strconv.AppendInt(b, n, 10) }
func (jsonSyntax) double(b []byte, f float64) []byte   { return jsonv.NewFloat(f).AppendJSON(b) }

func (j jsonSyntax) field(b []byte, position int, name string) []byte {
	return j.key(b, position, name)
}

func (jsonSyntax) item(b []byte, position int) []byte {
	if position > 0 {
		return append(b, ',')
	}
	return b
}

func (j jsonSyntax) key(b []byte, position int, name string) []byte {
	return append(j.text(j.item(b, position), name), ':')
}

func (jsonSyntax) time(b []byte, t row.Time) []byte {
	return t.Std().AppendFormat(b, `"2006-01-02T15:04:05.000Z"`)
}

// money is a string, because most readers would round a number to a float.
func (j jsonSyntax) money(b []byte, m row.Money) []byte { return j.text(b, m.Dollars()) }

// avroSyntax is Avro's binary encoding, in which a record is only its fields' values. A list or a map is a series of
// blocks that each begin with their count, here 1, and it ends with an empty block. A union begins with the number of
// its branch.
type avroSyntax struct{}

func (avroSyntax) beginRecord(b []byte) []byte            { return b }
func (avroSyntax) field(b []byte, _ int, _ string) []byte { return b }
func (a avroSyntax) leftOut(b []byte) []byte              { return a.null(b) }
func (avroSyntax) endRecord(b []byte) []byte              { return b }
func (avroSyntax) beginList(b []byte) []byte              { return b }
func (a avroSyntax) item(b []byte, _ int) []byte          { return a.long(b, 1) }
func (a avroSyntax) endList(b []byte) []byte              { return a.long(b, 0) }
func (avroSyntax) beginMap(b []byte) []byte               { return b }
func (a avroSyntax) endMap(b []byte) []byte               { return a.long(b, 0) }
func (a avroSyntax) null(b []byte) []byte                 { return a.long(b, 0) }
func (a avroSyntax) notNull(b []byte) []byte              { return a.long(b, 1) }
func (avroSyntax) long(b []byte, n int64) []byte          { return binary.AppendVarint(b, n) }
func (a avroSyntax) time(b []byte, t row.Time) []byte     { return a.long(b, t.Std().UnixMilli()) }

func (a avroSyntax) key(b []byte, position int, name string) []byte {
	return a.text(a.item(b, position), name)
}

func (a avroSyntax) text(b []byte, s string) []byte { return append(a.long(b, int64(len(s))), s...) }

func (avroSyntax) boolean(b []byte, value bool) []byte {
	if value {
		return append(b, 1)
	}
	return append(b, 0)
}

func (avroSyntax) double(b []byte, f float64) []byte {
	return binary.LittleEndian.AppendUint64(b, math.Float64bits(f))
}

// money is the unscaled amount in two's complement.
func (a avroSyntax) money(b []byte, m row.Money) []byte {
	const size = 8
	return binary.BigEndian.AppendUint64(a.long(b, size), uint64(m))
}

package otlp

import (
	"cmp"
	"encoding/base64"
	"encoding/binary"
	"iter"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"

	"github.com/tracefold/tracefold/internal/base/nocopy"

	"github.com/tracefold/tracefold/internal/base/isotime"
	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
)

// Decode returns the spans of a Trace's payload, in order. They share its memory, so it must never change.
func Decode(payload []byte) ([]Span, error) {
	var d decoder
	var spans []Span
	for group := range d.each(payload, exportResourceSpans) {
		resource := d.resource(group)
		resourceDigest := d.digest(0, group)
		for scoped := range d.each(group, groupItem) {
			o := &Origin{Resource: resource, Scope: d.scope(scoped)}
			digest := d.digest(resourceDigest, scoped)
			spans = slices.Grow(spans, count(scoped, groupItem))
			for b := range d.each(scoped, groupItem) {
				spans = append(spans, Span{Origin: o, Digest: chain(digest, b)})
				d.span(&spans[len(spans)-1], b)
			}
		}
	}
	if d.err != nil {
		return nil, d.err
	}
	return spans, nil
}

// decoder notes an error and reads on, so that its caller needs only one check at the end.
type decoder struct{ err error }

func (d *decoder) end(r *reader) {
	if r.broken {
		d.err = errWire
	}
}

// each yields the content of every occurrence of a delimited field.
func (d *decoder) each(b []byte, f tag) func(yield func([]byte) bool) {
	return func(yield func([]byte) bool) {
		r := reader{rest: b}
		for r.next() {
			if r.tag == f && !yield(r.bytes) {
				return
			}
		}
		d.end(&r)
	}
}

// items yields the spans or log records of an export, up to a field that cannot be read.
func items(export []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		var d decoder
		for group := range d.each(export, exportResourceSpans) {
			for scoped := range d.each(group, groupItem) {
				for item := range d.each(scoped, groupItem) {
					if !yield(item) {
						return
					}
				}
			}
		}
	}
}

// idsOf reads only the ids of a span.
func idsOf(span []byte) (ids spanIDs) {
	for r := (reader{rest: span}); r.next(); {
		ids.read(&r)
	}
	return ids
}

func count(b []byte, f tag) (n int) {
	for r := (reader{rest: b}); r.next(); {
		if r.tag == f {
			n++
		}
	}
	return n
}

// digest extends a hash by the resource of a ResourceSpans or the scope of a ScopeSpans.
func (d *decoder) digest(hash uint64, group []byte) uint64 {
	for owner := range d.each(group, groupOwner) {
		if len(owner) > 0 {
			hash = chain(hash, owner)
		}
	}
	return chain(hash, nil)
}

func chain(hash uint64, b []byte) uint64 {
	var both [16]byte
	binary.LittleEndian.PutUint64(both[:], hash)
	binary.LittleEndian.PutUint64(both[8:], xxhash.Sum64(b))
	return xxhash.Sum64(both[:])
}

// text returns b as a string, without a copy if it is valid UTF-8.
func text(b []byte) string {
	s := nocopy.String(b)
	if utf8.ValidString(s) {
		return s
	}
	return strings.ToValidUTF8(s, "\uFFFD")
}

// resource reads the attributes of a ResourceSpans.
func (d *decoder) resource(group []byte) jsonv.Value {
	var members []jsonv.Member
	for resource := range d.each(group, groupOwner) {
		members = d.pairs(members, resource, resourceAttribute, 0)
	}
	return jsonv.NewObject(members...)
}

// scope reads the scope of a ScopeSpans.
func (d *decoder) scope(group []byte) Scope {
	var name, version, dropped jsonv.Value
	var attributes []jsonv.Member
	for scope := range d.each(group, groupOwner) {
		attributes = d.pairs(attributes, scope, scopeAttribute, 0)
		for r := (reader{rest: scope}); r.next(); {
			switch r.tag {
			case scopeName:
				name = jsonv.NewString(text(r.bytes))
			case scopeVersion:
				version = jsonv.NewString(text(r.bytes))
			case scopeDropped:
				dropped = jsonv.NewInt(int64(uint32(r.number)))
			}
		}
	}
	return Scope{Name: name.Str(), Version: version.Str(), Fields: jsonv.NewObject(
		jsonv.Member{Key: "name", Value: name},
		jsonv.Member{Key: "version", Value: version},
		jsonv.Member{Key: "attributes", Value: jsonv.NewObject(attributes...)},
		jsonv.Member{Key: "droppedAttributesCount", Value: dropped},
	)}
}

func (d *decoder) span(s *Span, b []byte) {
	var ids spanIDs
	attributes := make([]jsonv.Member, 0, count(b, spanAttribute))
	r := reader{rest: b}
	for r.next() {
		switch r.tag {
		case spanAttribute:
			attributes = append(attributes, d.pair(r.bytes, 0))
		case spanName:
			s.Name = text(r.bytes)
		case spanStart, spanStartText:
			s.Start, s.HasStart = timeOf(&r, &s.Adjusted)
		case spanEnd, spanEndText:
			s.End, s.HasEnd = timeOf(&r, &s.Adjusted)
		case spanEvent:
			s.Events = append(s.Events, d.event(r.bytes))
		case spanStatus:
			d.status(s, r.bytes)
		default:
			ids.read(&r)
		}
	}
	d.end(&r)
	s.Attributes = jsonv.NewObject(attributes...)

	// The three ids share one allocation.
	var room [64]byte
	trace := ids.trace.append(room[:0])
	span := ids.span.append(trace)
	all := string(ids.parent.append(span))
	s.TraceID, s.SpanID, s.ParentSpanID = all[:len(trace)], all[len(trace):len(span)], all[len(span):]
}

// timeOf reads the current field as a time. Text is a number of nanoseconds in any spelling, or a date.
func timeOf(r *reader, adjusted *row.Adjustments) (_ row.Time, ok bool) {
	if r.tag&7 == fixed64 {
		return row.Time(r.number / 1000).Floor(row.Millisecond).Clamp(adjusted), true
	}
	if n, ok := Number(jsonv.NewString(text(r.bytes))); ok {
		if nanos, ok := n.Int(); ok {
			return row.Time(nanos / 1000).Floor(row.Millisecond).Clamp(adjusted), true
		}
		nanos, _ := n.Float()
		return Millis(math.Floor(nanos/1e6), adjusted), true
	}
	t, err := isotime.Parse(text(r.bytes), adjusted)
	if err != nil {
		adjusted.Add(row.TimeDropped)
	}
	return t, err == nil
}

// Millis converts milliseconds since the epoch, however many, to a time that the columns hold.
func Millis(ms float64, adjusted *row.Adjustments) row.Time {
	const beyond = 1e15 // far outside the columns, and safe to multiply
	return (row.Time(min(max(ms, -beyond), beyond)) * row.Millisecond).Clamp(adjusted)
}

func (d *decoder) status(s *Span, b []byte) {
	const codeError = 2
	r := reader{rest: b}
	for r.next() {
		switch r.tag {
		case statusMessage:
			s.StatusMessage = text(r.bytes)
		case statusCode:
			s.Failed = r.number == codeError
		}
	}
	d.end(&r)
}

func (d *decoder) event(b []byte) Event {
	event := Event{Attributes: jsonv.NewObject(d.pairs(nil, b, eventAttribute, 0)...)}
	r := reader{rest: b}
	for r.next() {
		switch r.tag {
		case eventName:
			event.Name = text(r.bytes)
		case eventTime, eventTime.asText():
			event.Time, _ = timeOf(&r, new(row.Adjustments))
		}
	}
	d.end(&r)
	return event
}

// pairs appends the KeyValues that b has in field f. depth counts the lists around them.
func (d *decoder) pairs(members []jsonv.Member, b []byte, f tag, depth int) []jsonv.Member {
	members = slices.Grow(members, count(b, f))
	for pair := range d.each(b, f) {
		members = append(members, d.pair(pair, depth))
	}
	return members
}

func (d *decoder) pair(b []byte, depth int) jsonv.Member {
	var key, value []byte
	r := reader{rest: b}
	for r.next() {
		switch r.tag {
		case pairKey:
			key = r.bytes
		case pairValue:
			value = r.bytes
		}
	}
	d.end(&r)
	return jsonv.Member{Key: text(key), Value: d.value(value, depth)}
}

func (d *decoder) value(b []byte, depth int) jsonv.Value {
	v := jsonv.NewNull()
	r := reader{rest: b}
	for r.next() {
		switch r.tag {
		case valueString:
			v = jsonv.NewString(text(r.bytes))
		case valueBool:
			v = jsonv.NewBool(r.number != 0)
		case valueInt:
			v = jsonv.NewInt(int64(r.number))
		case valueIntText:
			v = numeric(jsonv.NewString(text(r.bytes)))
		case valueDouble:
			v = double(math.Float64frombits(r.number))
		case valueBytes:
			v = jsonv.NewString(base64.StdEncoding.EncodeToString(r.bytes))
		case valueArray, valuePairs:
			v = d.list(r.tag, r.bytes, depth+1)
		}
	}
	d.end(&r)
	return v
}

func (d *decoder) list(f tag, b []byte, depth int) jsonv.Value {
	if depth > MaxDepth {
		d.err = ErrTooDeep
		return jsonv.NewNull()
	}
	if f == valuePairs {
		return jsonv.NewObject(d.pairs(nil, b, listItem, depth)...)
	}
	length := count(b, listItem)
	if length > longArray {
		return d.longList(b, depth)
	}
	items := make([]jsonv.Value, 0, length)
	for item := range d.each(b, listItem) {
		items = append(items, d.value(item, depth))
	}
	return jsonv.NewArray(items...)
}

// longArray is the length past which an array is held as text, which is what its column holds anyway.
const longArray = 4096

func (d *decoder) longList(b []byte, depth int) jsonv.Value {
	// The items have a decoder of their own, so that d need not live on the heap.
	var inner decoder
	array := jsonv.ArrayOf(func(yield func(jsonv.Value) bool) {
		for item := range inner.each(b, listItem) {
			if !yield(inner.value(item, depth)) {
				return
			}
		}
	})
	d.err = cmp.Or(d.err, inner.err)
	return array
}

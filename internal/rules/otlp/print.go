package otlp

import (
	"encoding/base64"
	"fmt"
	"math"
	"strconv"

	"github.com/tracefold/tracefold/internal/base/jsonv"
)

// maxExactInteger is the largest integer that JavaScript reads without rounding.
const maxExactInteger = 1<<53 - 1

var errTooLargeAsJSON = fmt.Errorf("%w; for masking it is written as JSON, which may hold %d values",
	ErrTooLarge, jsonv.MaxValues)

// JSON prints the accepted spans as a bare resourceSpans array, grouped and ordered as they were sent.
//
// Ids and bytes are Node.js Buffers for a protobuf request, and hex and base64 for a JSON request. Whatever
// JavaScript would round is a string. The error is ErrTooLarge if Revise could not read that much back.
func (e *Export) JSON(maxBytes int) ([]byte, error) {
	spans := e.inOrder()
	size := 0
	for _, s := range spans {
		size += len(s.span)
	}
	p := printer{Export: e, b: make([]byte, 0, 2*size)}
	p.open('[')
	for group := range runs(e.origins, spans, sameResource) {
		p.open('{')
		p.fields(e.origins[group[0].origin].resource, resourceHeader)
		p.key("scopeSpans").open('[')
		for scoped := range runs(e.origins, group, sameScope) {
			p.open('{')
			p.fields(e.origins[scoped[0].origin].scope, scopeHeader)
			p.key("spans").open('[')
			for _, s := range scoped {
				p.message(s.span, spanMessage)
				if len(p.b) > maxBytes || p.values > jsonv.MaxValues {
					return nil, errTooLargeAsJSON
				}
			}
			p.b = append(p.b, "]}"...)
		}
		p.b = append(p.b, "]}"...)
	}
	return append(p.b, ']'), nil
}

// inOrder returns the accepted spans as the request had them.
func (e *Export) inOrder() []placed {
	total := 0
	for _, spans := range e.spans {
		total += len(spans)
	}
	all := make([]placed, total)
	for _, spans := range e.spans {
		for _, s := range spans {
			all[s.position] = s
		}
	}
	return all
}

// printer writes payloads as JSON.
type printer struct {
	*Export
	b []byte
	// values counts the JSON values, of which jsonv reads only so many.
	values int
}

// next returns the text so far, ready for a value.
func (p *printer) next() []byte {
	p.values++
	return p.separated()
}

// separated returns the text so far, with a comma if another item comes before the next.
func (p *printer) separated() []byte {
	if n := len(p.b); n == 0 || p.b[n-1] == '[' || p.b[n-1] == '{' || p.b[n-1] == ':' {
		return p.b
	}
	return append(p.b, ',')
}

func (p *printer) key(name string) *printer {
	p.b = append(jsonv.AppendQuoted(p.separated(), name), ':')
	return p
}

func (p *printer) open(bracket byte) { p.b = append(p.next(), bracket) }
func (p *printer) quoted(s string)   { p.b = jsonv.AppendQuoted(p.next(), s) }

func (p *printer) message(b []byte, m message) {
	p.open('{')
	switch m {
	case pairMessage:
		key, value := pairOf(b)
		p.key("key").quoted(text(key.bytes))
		if value.tag != 0 {
			p.key("value").message(value.bytes, valueMessage)
		}
	case valueMessage:
		p.value(valueOf(b))
	default:
		p.fields(b, m)
	}
	p.b = append(p.b, '}')
}

// fields follows protobuf for a field that occurs twice: messages merge, and of other values the last counts.
func (p *printer) fields(b []byte, m message) {
	for _, f := range schemas[m] {
		var last reader
		var merged []byte
		for r := (reader{rest: b}); r.next(); {
			if !f.matches(r.tag) {
				continue
			}
			switch f.holds {
			case listField:
				if last.tag == 0 {
					p.key(f.jsonName).open('[')
				}
				p.message(r.bytes, f.inner)
			case messageField:
				merged = append(merged, r.bytes...)
			}
			last = r
		}
		switch {
		case last.tag == 0:
		case f.holds == listField:
			p.b = append(p.b, ']')
		case f.holds == messageField:
			p.key(f.jsonName).message(merged, f.inner)
		case f.holds == textField || last.tag != f.tag:
			p.key(f.jsonName).quoted(text(last.bytes))
		case f.holds == timeField:
			p.key(f.jsonName).quoted(strconv.FormatUint(last.number, 10))
		case f.holds == countField:
			p.b = strconv.AppendUint(p.key(f.jsonName).next(), uint64(uint32(last.number)), 10)
		case p.sentAsJSON:
			p.key(f.jsonName).quoted(string(id{bytes: last.bytes}.append(nil)))
		default:
			p.key(f.jsonName).buffer(last.bytes)
		}
	}
}

func (p *printer) value(v reader) {
	switch v.tag {
	case valueString:
		p.key("stringValue").quoted(text(v.bytes))
	case valueBool:
		p.b = strconv.AppendBool(p.key("boolValue").next(), v.number != 0)
	case valueInt:
		n := int64(v.number)
		if p.bareIntegers && -maxExactInteger <= n && n <= maxExactInteger {
			p.b = strconv.AppendInt(p.key("intValue").next(), n, 10)
		} else {
			p.key("intValue").quoted(strconv.FormatInt(n, 10))
		}
	case valueIntText:
		if n, ok := Number(jsonv.NewString(text(v.bytes))); ok {
			p.key("intValue").quoted(n.Text())
		} else {
			p.key("stringValue").quoted(text(v.bytes))
		}
	case valueDouble:
		p.b = double(math.Float64frombits(v.number)).AppendJSON(p.key("doubleValue").next())
	case valueBytes:
		p.key("bytesValue")
		if p.sentAsJSON {
			p.quoted(base64.StdEncoding.EncodeToString(v.bytes))
		} else {
			p.buffer(v.bytes)
		}
	case valueArray:
		p.key("arrayValue").message(v.bytes, arrayMessage)
	case valuePairs:
		p.key("kvlistValue").message(v.bytes, pairsMessage)
	}
}

func (p *printer) buffer(data []byte) {
	p.open('{')
	p.key("type").quoted("Buffer")
	p.key("data").open('[')
	for i := 0; i < len(data) && p.values <= jsonv.MaxValues; i++ {
		p.b = strconv.AppendUint(p.next(), uint64(data[i]), 10)
	}
	p.b = append(p.b, "]}"...)
}

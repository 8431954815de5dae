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

// JSON prints the accepted spans as a bare resourceSpans array, grouped and ordered as they were sent.
//
// Ids and bytes are Node.js Buffers for a protobuf request, and hex and base64 for a JSON request. Whatever
// JavaScript would round is a string. The error is ErrTooLarge if Revise could not read that much back.
func (e *Export) JSON(maxBytes int) ([]byte, error) {
	spans, size := e.inOrder(), 0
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
					return nil, fmt.Errorf("%w; for masking it is written as JSON, which may hold %d values", ErrTooLarge, jsonv.MaxValues)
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
			all[s.order] = s
		}
	}
	return all
}

type printer struct {
	*Export
	b      []byte
	values int
}

// next returns the text so far, ready for a value.
func (p *printer) next() []byte {
	p.values++
	return p.separated()
}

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
		key, value, hasValue := pairOf(b)
		p.key("key").quoted(text(key))
		if hasValue {
			p.key("value").message(value, valueMessage)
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
	for _, f := range layouts[m] {
		var last reader
		var merged []byte
		for r := (reader{rest: b}); r.next(); {
			if !f.holds(r.tag) {
				continue
			}
			switch f.form {
			case formList:
				if last.tag == 0 {
					p.key(f.name).open('[')
				}
				p.message(r.bytes, f.inner)
			case formMessage:
				merged = append(merged, r.bytes...)
			}
			last = r
		}
		switch {
		case last.tag == 0:
		case f.form == formList:
			p.b = append(p.b, ']')
		case f.form == formMessage:
			p.key(f.name).message(merged, f.inner)
		case f.form == formText || last.tag != f.tag:
			p.key(f.name).quoted(text(last.bytes))
		case f.form == formTime:
			p.key(f.name).quoted(strconv.FormatUint(last.number, 10))
		case f.form == formCount:
			p.b = strconv.AppendUint(p.key(f.name).next(), uint64(uint32(last.number)), 10)
		case p.sentAsJSON:
			p.key(f.name).quoted(string(id{bytes: last.bytes}.append(nil)))
		default:
			p.key(f.name).buffer(last.bytes)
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
		if n := int64(v.number); p.bareIntegers && -maxExactInteger <= n && n <= maxExactInteger {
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
		if p.key("bytesValue"); p.sentAsJSON {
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

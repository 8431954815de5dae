package otlp

import (
	"encoding/base64"
	"encoding/hex"
	"strings"

	"github.com/tracefold/tracefold/internal/base/jsonv"
)

// The sizes in bytes that OTLP gives its ids.
const (
	traceIDSize = 16
	spanIDSize  = 8
)

// id is an id as a payload holds it: bytes, or text if it spells no bytes.
type id struct {
	bytes  []byte
	isText bool
}

// append appends the id as the tables have it.
func (i id) append(b []byte) []byte {
	if i.isText {
		return append(b, text(i.bytes)...)
	}
	return hex.AppendEncode(b, i.bytes)
}

func (i id) size() int {
	if i.isText {
		return len(text(i.bytes))
	}
	return hex.EncodedLen(len(i.bytes))
}

type spanIDs struct{ trace, span, parent id }

// read takes the current field of a span if it is an id.
func (ids *spanIDs) read(r *reader) {
	switch r.tag {
	case spanTraceID, spanTraceIDText:
		ids.trace = id{r.bytes, r.tag == spanTraceIDText}
	case spanID, spanIDText:
		ids.span = id{r.bytes, r.tag == spanIDText}
	case spanParentID, spanParentIDText:
		ids.parent = id{r.bytes, r.tag == spanParentIDText}
	}
}

// defects lists what is wrong with the ids. An empty id is absent: protobuf cannot tell the two apart.
func (ids *spanIDs) defects() (found []string) {
	checkID := func(name string, i id, required bool) {
		switch size := i.size(); {
		case size == 0 && required:
			found = append(found, name+":absent")
		case size > MaxIDBytes:
			found = append(found, name+":too_long")
		}
	}
	checkID("traceId", ids.trace, true)
	checkID("spanId", ids.span, true)
	checkID("parentSpanId", ids.parent, false)
	return found
}

// jsonID reads an id of size bytes in any of its JSON spellings.
func jsonID(v jsonv.Value, size int) (_ id, ok bool) {
	if v.Kind() != jsonv.String {
		b, ok := byteArray(v)
		return id{bytes: b}, ok
	}
	s := v.Str()
	if b, err := hex.DecodeString(s); err == nil {
		return id{bytes: b}, true
	}
	if strings.Trim(s, "0123456789abcdefABCDEF") == "" {
		return id{[]byte(strings.ToLower(s)), true}, true
	}
	// Only padded base64 counts: without the padding, any word of 11 or 22 letters would pass for it.
	if len(s) == base64.StdEncoding.EncodedLen(size) {
		if b, ok := fromBase64(s); ok && len(b) == size {
			return id{bytes: b}, true
		}
	}
	return id{[]byte(s), true}, true
}

// fromBase64 reads either alphabet, as protobuf's JSON form allows.
func fromBase64(s string) ([]byte, bool) {
	encoding := base64.StdEncoding
	if strings.ContainsAny(s, "-_") {
		encoding = base64.URLEncoding
	}
	b, err := encoding.DecodeString(s)
	return b, err == nil
}

// byteArray reads an array of bytes, bare or as Node.js prints a Buffer.
func byteArray(v jsonv.Value) ([]byte, bool) {
	if v.Get("type").Str() == "Buffer" {
		v = v.Get("data")
	}
	b := make([]byte, 0, v.Len())
	for item := range v.EachItem {
		// Java's bytes are signed.
		n, ok := item.Int()
		if !ok || n < -128 || n > 255 {
			return nil, false
		}
		b = append(b, byte(n))
	}
	return b, v.Kind() == jsonv.Array
}

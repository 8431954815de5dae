package otlp

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// locator is a reader that knows where in the payload its current field lies.
type locator struct {
	reader
	// start and end enclose the field with its tag. After the last field, both are at the message's end.
	start, end int
	messageEnd int
}

// locate returns a locator for a message that ends at the offset end of the payload.
func locate(message []byte, end int) locator {
	return locator{reader: reader{rest: message}, end: end - len(message), messageEnd: end}
}

func (l *locator) next() bool {
	l.start = l.end
	found := l.reader.next()
	l.end = l.messageEnd - len(l.rest)
	return found
}

// isAt reports whether another reader of the same message stands at the current field.
func (l *locator) isAt(other *reader) bool {
	return l.tag == other.tag && len(l.rest) == len(other.rest)
}

// patch replaces the bytes from start to end by a tag, a length and text. Without a tag it removes them.
type patch struct {
	start, end int
	tag        tag
	// length is that of text, unless the patch only rewrites the length before a message.
	length int
	text   string
}

// patches are changes to a payload, in the order of their offsets. They cost nothing for a payload that stays as it
// is, and otherwise one copy, however deep the changes lie.
type patches struct {
	list []patch
	// growth is the number of bytes by which the list makes the payload longer.
	growth int
}

func (p *patches) insert(index int, change patch) {
	p.list = slices.Insert(p.list, index, change)
	p.growth += len(change.text) - (change.end - change.start)
	if change.tag != 0 {
		p.growth += protowire.SizeVarint(uint64(change.tag)) + protowire.SizeVarint(uint64(change.length))
	}
}

// replace puts a delimited field in the place of a range.
func (p *patches) replace(start, end int, t tag, content string) {
	p.insert(len(p.list), patch{start: start, end: end, tag: t, length: len(content), text: content})
}

func (p *patches) remove(f *locator) { p.insert(len(p.list), patch{start: f.start, end: f.end}) }

// mark is the state of the patches before a message is walked.
type mark struct{ count, growth int }

func (p *patches) mark() mark { return mark{len(p.list), p.growth} }

// resize corrects the length of the message in the current field, for the patches since the mark.
func (p *patches) resize(f *locator, before mark) {
	if growth := p.growth - before.growth; growth != 0 {
		contentStart := f.end - len(f.bytes)
		p.insert(before.count, patch{start: f.start, end: contentStart, tag: f.tag, length: len(f.bytes) + growth})
	}
}

// apply returns the patched payload, and empties the list for the next payload.
func (p *patches) apply(payload []byte) (patched []byte, changed bool) {
	if len(p.list) == 0 {
		return payload, false
	}
	w := writer{make([]byte, 0, len(payload)+p.growth)}
	copied := 0
	for _, change := range p.list {
		w.b = append(w.b, payload[copied:change.start]...)
		if change.tag != 0 {
			w.number(change.tag, uint64(change.length))
			w.b = append(w.b, change.text...)
		}
		copied = change.end
	}
	*p = patches{list: p.list[:0]}
	return append(w.b, payload[copied:]...), true
}

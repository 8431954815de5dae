package otlp

import (
	"math"
	"strconv"

	"github.com/tracefold/tracefold/internal/base/nocopy"
	"github.com/tracefold/tracefold/internal/base/row"
)

// Editor decides what becomes of attributes. It is called in the order of the payload, for an attribute before
// anything inside that attribute's value. It must not keep the cursor.
type Editor interface {
	// Attribute returns the key for the attribute at the cursor. If it also returns a replacement, that string takes
	// the place of the whole value. Otherwise the walk goes on into the value.
	Attribute(at *Cursor) (key, replacement string)
	// Text returns a string as it is to be stored.
	Text(at *Cursor, text string) string
}

// Redactor is an Editor that sees everything but ids, times and counts. So its Text also gets names, messages and
// bytes, which need not be UTF-8.
type Redactor interface {
	Editor
	// Number returns the text that stands in for a number, or "" to keep the number.
	Number(decimal string) (replacement string)
}

// Cursor is at the innermost attribute that a walk has entered.
type Cursor struct {
	// Depth is 1 in an attribute, 2 in a key-value list within that attribute, and so on. Outside of any it is 0.
	Depth int
	Key   string
	// Parent is the key whose value is this attribute's list. It is empty at the top, and if the list is in an array.
	Parent string
	// Renamed is for the editor, to remember the keys that it has changed. It is nil at the start of each list.
	Renamed map[string]string

	// value is the attribute's AnyValue.
	value []byte
	// list is the message that holds the attribute and its siblings, each under listTag.
	list    []byte
	listTag tag
	// siblings has the string values of the list, by key, once Sibling has been called.
	siblings map[string]string
}

// Value returns the attribute's value if that is a string or bytes.
func (c *Cursor) Value() (text string, data []byte) {
	value := valueOf(c.value)
	switch value.tag {
	case valueString:
		return nocopy.String(value.bytes), nil
	case valueBytes:
		return "", value.bytes
	default:
		return "", nil
	}
}

// Sibling returns the string that another attribute of the same list has, or "".
func (c *Cursor) Sibling(key string) string {
	if c.siblings == nil {
		c.siblings = map[string]string{}
		for pair := range new(decoder).each(c.list, c.listTag) {
			key, value := pairOf(pair)
			sibling := Cursor{value: value.bytes}
			c.siblings[nocopy.String(key.bytes)], _ = sibling.Value()
		}
	}
	return c.siblings[key]
}

// Redact passes the payloads through a redactor. It removes unknown fields, and values that a later one overrides,
// because the redactor has not seen them. The error is ErrTooLarge.
func (e *Export) Redact(redactor Redactor, maxBytes int) error {
	w := walker{editor: redactor, redactor: redactor}
	for i := range e.Traces {
		payload, _ := w.edit(e.Traces[i].Payload)
		maxBytes -= len(payload)
		if maxBytes < 0 {
			return ErrTooLarge
		}
		e.Traces[i].Payload = payload
	}
	return nil
}

// EditSpans returns the payload after an editor has seen the attributes of its spans and of their events. It skips
// each span whose encoded bytes are not wanted. All that the editor does not change stays, byte for byte.
func (t Trace) EditSpans(editor Editor, wanted func(span []byte) bool) (payload []byte, changed bool) {
	w := walker{editor: editor, wanted: wanted}
	return w.edit(t.Payload)
}

// walker takes an editor through a payload that has been checked, and collects the changes as patches.
type walker struct {
	editor Editor
	// redactor is the same as editor for Redact. It is nil for EditSpans, which sets wanted.
	redactor Redactor
	wanted   func(span []byte) bool
	at       Cursor
	patches
}

func (w *walker) edit(payload []byte) (edited []byte, changed bool) {
	w.fields(locate(payload, len(payload)), tracesMessage)
	return w.apply(payload)
}

// message walks the message in the current field.
func (w *walker) message(f *locator, m message) {
	before := w.mark()
	content := locate(f.bytes, f.end)
	switch m {
	case pairMessage:
		w.pair(content)
	case valueMessage:
		w.value(content)
	default:
		w.fields(content, m)
	}
	w.resize(f, before)
}

func (w *walker) fields(f locator, m message) {
	outer := w.at
	w.at = Cursor{Depth: outer.Depth, list: f.rest}
	if m == pairsMessage {
		w.at.Parent = outer.Key
	}
	for f.next() {
		field := m.fieldOf(f.tag)
		switch {
		case field == nil:
			w.removeUnseen(&f)
		case field.inner == pairMessage:
			w.at.listTag = f.tag
			w.message(&f, pairMessage)
		case field.inner != opaque:
			if w.enters(field.inner, f.bytes) {
				w.message(&f, field.inner)
			}
		case w.redactor != nil && isFreeText(field, &f.reader):
			w.text(&f)
		}
	}
	w.at = outer
}

func (w *walker) enters(m message, content []byte) bool {
	switch {
	case w.redactor != nil:
		return true
	case m == spanMessage:
		return w.wanted(content)
	default:
		return m != resourceMessage && m != scopeMessage && m != linkMessage
	}
}

// isFreeText is also true of a time that was sent as text and cannot be read as a time.
func isFreeText(field *schemaField, r *reader) bool {
	if field.holds != timeField {
		return field.holds == textField
	}
	_, isTime := timeOf(r, new(row.Adjustments))
	return !isTime
}

func (w *walker) pair(f locator) {
	key, value := pairOf(f.rest)
	w.at.Depth++
	w.at.Key = nocopy.String(key.bytes)
	w.at.value = value.bytes
	newKey, replacement := w.editor.Attribute(&w.at)
	for f.next() {
		switch {
		case f.isAt(&key):
			w.setText(&f, newKey)
		case !f.isAt(&value):
			w.removeUnseen(&f)
		case replacement == "":
			w.message(&f, valueMessage)
		default:
			w.replace(f.start, f.end, pairValue, stringValue(replacement))
		}
	}
	if value.tag == 0 && replacement != "" {
		w.replace(f.end, f.end, pairValue, stringValue(replacement))
	}
	w.at.Depth--
}

// stringValue returns an encoded AnyValue.
func stringValue(text string) string {
	var w writer
	w.text(valueString, text)
	return nocopy.String(w.b)
}

func (w *walker) value(f locator) {
	last := valueOf(f.rest)
	for f.next() {
		switch {
		case !f.isAt(&last):
			w.removeUnseen(&f)
		case f.tag == valueString:
			w.text(&f)
		case f.tag == valueArray:
			w.message(&f, arrayMessage)
		case f.tag == valuePairs:
			w.message(&f, pairsMessage)
		case w.redactor == nil:
		case f.tag == valueBytes || f.tag == valueIntText:
			w.text(&f)
		case f.tag == valueInt:
			w.number(&f, strconv.FormatInt(int64(f.number), 10))
		case f.tag == valueDouble:
			w.number(&f, double(math.Float64frombits(f.number)).Text())
		}
	}
}

func (w *walker) text(f *locator) { w.setText(f, w.editor.Text(&w.at, nocopy.String(f.bytes))) }

func (w *walker) setText(f *locator, text string) {
	if text != nocopy.String(f.bytes) {
		w.replace(f.start, f.end, f.tag, text)
	}
}

func (w *walker) number(f *locator, decimal string) {
	if replacement := w.redactor.Number(decimal); replacement != "" {
		w.replace(f.start, f.end, valueString, replacement)
	}
}

// removeUnseen is for a field that the editor is not shown. Under a redactor such a field must not be stored.
func (w *walker) removeUnseen(f *locator) {
	if w.redactor != nil {
		w.remove(f)
	}
}

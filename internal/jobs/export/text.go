package export

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tracefold/tracefold/internal/base/jsonv"
	"github.com/tracefold/tracefold/internal/base/row"
)

// encoder writes rows in one file type. A row is a value for each column, of the column's type or nil.
type encoder interface {
	write(values []any) error
	// finish ends the file.
	finish() error
}

// textEncoder writes JSON, JSONL or CSV.
type textEncoder struct {
	out        io.Writer
	fileType   string
	columns    []column
	timeLayout string
	started    bool
	buffer     []byte
}

const textBufferBytes = 64 << 10

func newTextEncoder(out io.Writer, fileType string, d *directory, columns []column) *textEncoder {
	e := &textEncoder{out: out, fileType: fileType, columns: columns, timeLayout: "2006-01-02 15:04:05.000"}
	if d == events {
		e.timeLayout += "000"
	}
	switch fileType {
	case typeJSON:
		e.buffer = append(e.buffer, '[')
	case typeCSV:
		var names []any
		for _, c := range columns {
			names = append(names, c.name)
		}
		e.appendLine(names)
	}
	return e
}

func (e *textEncoder) write(values []any) error {
	switch e.fileType {
	case typeCSV:
		e.appendLine(values)
	case typeJSONL:
		e.appendObject(values)
		e.buffer = append(e.buffer, '\n')
	default:
		if e.started {
			e.buffer = append(e.buffer, ',')
		}
		e.appendObject(values)
	}
	e.started = true
	if len(e.buffer) < textBufferBytes {
		return nil
	}
	return e.flush()
}

func (e *textEncoder) finish() error {
	if e.fileType == typeJSON {
		e.buffer = append(e.buffer, ']')
	}
	return e.flush()
}

func (e *textEncoder) flush() error {
	_, err := e.out.Write(e.buffer)
	e.buffer = e.buffer[:0]
	return err
}

func (e *textEncoder) appendObject(values []any) {
	separator := byte('{')
	for i, value := range values {
		e.buffer = append(jsonv.AppendQuoted(append(e.buffer, separator), e.columns[i].name), ':')
		e.buffer = e.appendJSON(e.buffer, value)
		separator = ','
	}
	e.buffer = append(e.buffer, '}')
}

func (e *textEncoder) appendLine(values []any) {
	for i, value := range values {
		if i > 0 {
			e.buffer = append(e.buffer, ',')
		}
		var text string
		switch value := value.(type) {
		case nil:
		case string:
			text = escapeFormula(value)
		case row.Time:
			text = value.Std().Format(e.timeLayout)
		case price:
			text = value.Dollars()
		default:
			text = string(e.appendJSON(nil, value))
		}
		e.buffer = append(append(append(e.buffer, '"'), strings.ReplaceAll(text, `"`, `""`)...), '"')
	}
	e.buffer = append(e.buffer, '\n')
}

// escapeFormula puts an apostrophe before text that a spreadsheet could take for a formula. Text that starts with
// an apostrophe gets one too, so that a reader has the original back by dropping the first, if there is one.
func escapeFormula(text string) string {
	first, _ := utf8.DecodeRuneInString(text)
	isInvisible := func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsGraphic(r) }
	visible, _ := utf8.DecodeRuneInString(strings.TrimLeftFunc(text, isInvisible))
	if strings.ContainsRune("'\t\r\n", first) || strings.ContainsRune("=+-@＝＋－＠", visible) {
		return "'" + text
	}
	return text
}

func (e *textEncoder) appendJSON(b []byte, value any) []byte {
	switch value := value.(type) {
	case nil:
		return append(b, "null"...)
	case string:
		return jsonv.AppendQuoted(b, value)
	case bool:
		return strconv.AppendBool(b, value)
	case uint16:
		return strconv.AppendUint(b, uint64(value), 10)
	case uint64:
		return strconv.AppendUint(b, value, 10)
	case float64:
		return strconv.AppendFloat(b, value, 'f', -1, 64)
	case row.Money:
		return append(b, value.Dollars()...)
	case price:
		return jsonv.AppendQuoted(b, value.Dollars())
	case row.Time:
		return append(value.Std().AppendFormat(append(b, '"'), e.timeLayout), '"')
	case []string:
		b = append(b, '[')
		for i, item := range value {
			if i > 0 {
				b = append(b, ',')
			}
			b = jsonv.AppendQuoted(b, item)
		}
		return append(b, ']')
	case row.Map[string]:
		return appendMap(e, b, value)
	case row.Map[uint64]:
		return appendMap(e, b, value)
	case row.Map[row.Money]:
		return appendMap(e, b, value)
	}
	panic(fmt.Sprintf("export: no text for a %T", value))
}

func appendMap[V any](e *textEncoder, b []byte, entries row.Map[V]) []byte {
	b = append(b, '{')
	for i, entry := range entries {
		if i > 0 {
			b = append(b, ',')
		}
		b = e.appendJSON(append(jsonv.AppendQuoted(b, entry.Key), ':'), entry.Value)
	}
	return append(b, '}')
}

package entity

import "github.com/tracefold/tracefold/internal/base/row"

// extent says how large a trace's rows are, and when they start.
type extent struct {
	Spans int `col:"spans"`
	// RowBytes is roughly the size of all the rows.
	RowBytes int `col:"row_bytes"`
	// Earliest and Latest enclose every start that a span has had.
	Earliest row.Time `col:"earliest"`
	Latest   row.Time `col:"latest"`
}

// add counts a stored span.
func (e *extent) add(s *span) {
	e.count()
	e.include(s.StartTime)
	e.RowBytes += s.Size
}

// count counts a span that has no text and no start yet.
func (e *extent) count() {
	e.Spans++
	e.RowBytes += rowOverhead
}

func (e *extent) include(start row.Time) {
	if e.Earliest == 0 && e.Latest == 0 {
		e.Earliest, e.Latest = start, start
	}
	e.Earliest = min(e.Earliest, start)
	e.Latest = max(e.Latest, start)
}

// resize notes the bytes of text in a span's row.
func (t *otlpTrace) resize(s *span, size int) {
	t.extent.RowBytes += size - s.Size
	s.Size = size
}

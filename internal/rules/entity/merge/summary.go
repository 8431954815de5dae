package merge

import (
	_ "embed" // for the schema
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
)

var (
	//go:embed summary.avsc
	summarySchema string
	//go:embed summary_v1.avsc
	summarySchemaV1 string
)

var summaries = avro.MustCodec[summary](summarySchema, summarySchemaV1)

// maxInline is the longest string that a summary repeats from its row.
const maxInline = 128

// layout pairs the cells of a state with the columns of a row. A summary lists cells in this order, so a new one
// goes last.
type layout struct {
	texts   []textColumn
	numbers []*number
	// notes are numbers that no column shows. A summary lists them after the others.
	notes    []*number
	metadata row.Map[string]
}

type textColumn struct {
	cell   *text
	stored *string
	use    use
}

// use says what a string is for.
type use bool

const (
	// label is a name or an id. A short one is in the summary too, and outlives its row.
	label use = false
	// content is what users and models wrote. It is in the summary only if the row has something else, and never
	// outlives its row.
	content use = true
)

// summary is described in summary.avsc. A stampRef counts into Stamps from 1, and 0 is nil.
type summary struct {
	Rank      rank     `col:"rank"`
	Earliest  row.Time `col:"earliest"`
	CreatedAt row.Time `col:"created_at"`
	Sender    stampRef `col:"sender_stamp"`
	row.Attribution
	Stamps   []stamp        `col:"stamps"`
	Texts    []textRecord   `col:"texts"`
	Numbers  []numberRecord `col:"numbers"`
	Usage    stampRef       `col:"usage_stamp"`
	Costs    stampRef       `col:"cost_stamp"`
	Metadata []keyRecord    `col:"metadata"`
}

type stampRef int

type textRecord struct {
	Stamp   stampRef `col:"stamp"`
	Cleared bool     `col:"cleared"`
	Value   *string  `col:"value"`
}

type numberRecord struct {
	Stamp stampRef `col:"stamp"`
	Value int64    `col:"value"`
}

// summaryWriter builds a summary.
type summaryWriter struct {
	summary
	// refs is built once there are too many stamps to scan.
	refs map[stamp]stampRef
}

func (w *summaryWriter) ref(at *stamp) stampRef {
	switch {
	case at == nil:
		return 0
	case len(w.Stamps) <= scanLimit:
		if i := slices.Index(w.Stamps, *at); i >= 0 {
			return stampRef(i + 1)
		}
	case w.refs[*at] != 0:
		return w.refs[*at]
	}
	if w.Stamps = append(w.Stamps, *at); len(w.Stamps) > scanLimit {
		if w.refs == nil {
			w.refs = map[stamp]stampRef{}
		}
		for i := len(w.refs); i < len(w.Stamps); i++ {
			w.refs[w.Stamps[i]] = stampRef(i + 1)
		}
	}
	return stampRef(len(w.Stamps))
}

func (s *entity) summarize(l layout) *summaryWriter {
	w := &summaryWriter{summary: summary{
		Rank: s.rank, Earliest: s.earliest, CreatedAt: s.createdAt, Attribution: s.sender.value,
		Texts: make([]textRecord, len(l.texts)), Numbers: make([]numberRecord, 0, len(l.numbers)+len(l.notes)),
	}}
	w.Sender = w.ref(s.sender.at)
	for i, column := range l.texts {
		t := column.cell
		w.Texts[i] = textRecord{Stamp: w.ref(t.at), Cleared: t.null}
		inRow := column.stored != nil && *column.stored == t.value
		if t.isSet() && (!inRow || (column.use == label && len(t.value) <= maxInline)) {
			w.Texts[i].Value = &t.value
		}
	}
	for _, numbers := range [...][]*number{l.numbers, l.notes} {
		for _, n := range numbers {
			w.Numbers = append(w.Numbers, numberRecord{w.ref(n.at), n.value})
		}
	}
	w.addMetadata(&s.metadata, l.metadata)
	return w
}

func (w *summaryWriter) bytes() []byte { return summaries.Append(make([]byte, 0, 384), &w.summary) }

var errDamaged = errors.New("it refers to something that it does not hold")

// summaryReader reads a summary back.
type summaryReader struct {
	summary
	damaged bool
}

func (r *summaryReader) stamp(ref stampRef) *stamp {
	if ref < 0 || int(ref) > len(r.Stamps) {
		r.damaged = true
	}
	if ref == 0 || r.damaged {
		return nil
	}
	return &r.Stamps[ref-1]
}

// restore fills an empty state. A value that neither the summary nor the row has is left unset, without a stamp.
// It returns the stamps of the usage and cost columns.
func (s *entity) restore(data []byte, l layout, hasRow bool) (usage, costs *stamp, err error) {
	var r summaryReader
	if err := summaries.Decode(data, &r.summary); err != nil {
		return nil, nil, fmt.Errorf("read summary: %w", err)
	}
	s.rank, s.earliest, s.createdAt = r.Rank, r.Earliest, r.CreatedAt
	s.setSender(r.stamp(r.Sender), r.Attribution)
	for i, record := range r.Texts[:min(len(r.Texts), len(l.texts))] {
		column, at := l.texts[i], r.stamp(record.Stamp)
		switch {
		case at == nil:
		case record.Cleared:
			*column.cell = text{at: at, null: true}
		case record.Value != nil && (hasRow || column.use == label):
			*column.cell = text{at: at, value: strings.Clone(*record.Value)}
		case hasRow && column.stored != nil:
			*column.cell = text{at: at, value: strings.Clone(*column.stored)}
		}
	}
	l.numbers = append(l.numbers, l.notes...)
	for i, record := range r.Numbers[:min(len(r.Numbers), len(l.numbers))] {
		l.numbers[i].at, l.numbers[i].value = r.stamp(record.Stamp), record.Value
	}
	if hasRow {
		r.restoreMetadata(&s.metadata, l.metadata)
	}
	if usage, costs = r.stamp(r.Usage), r.stamp(r.Costs); r.damaged || r.Rank > full {
		return nil, nil, fmt.Errorf("read summary: %w", errDamaged)
	}
	return usage, costs, nil
}

// orZero returns r, or an empty row if r is nil.
func orZero[R any](r *R) *R {
	if r == nil {
		return new(R)
	}
	return r
}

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

// columns pairs the cells of a state with the columns of a row. A summary lists cells in this order, so a new
// cell goes last.
type columns struct {
	texts   []textColumn
	numbers []*number
	// internalNumbers are the cells that no column shows. A summary lists them after the others.
	internalNumbers []*number
	// immutable names again those of the texts and numbers that keep the first event's value.
	immutable []editable
	metadata  row.Map[string]
}

type textColumn struct {
	cell   *text
	stored *string
	use    textUse
}

// textUse says what a string is for, which decides whether a summary repeats it.
type textUse bool

const (
	// label is a name or an id. The summary repeats a short label, so that the label outlives its row.
	label textUse = false
	// content is what users and models wrote. The summary holds content only if the row holds a different text.
	// Content is never restored once its row has gone.
	content textUse = true
)

// summary is described in summary.avsc.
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

// stampRef is an index into a summary's Stamps that counts from 1. It is 0 for no stamp.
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

// ref returns the reference to a stamp, and adds the stamp to the summary if it is new.
func (w *summaryWriter) ref(s *stamp) stampRef {
	if s == nil {
		return 0
	}
	if known := w.findRef(*s); known != 0 {
		return known
	}
	w.Stamps = append(w.Stamps, *s)
	return stampRef(len(w.Stamps))
}

func (w *summaryWriter) findRef(s stamp) stampRef {
	if len(w.Stamps) <= scanLimit {
		return stampRef(slices.Index(w.Stamps, s) + 1)
	}
	if w.refs == nil {
		w.refs = map[stamp]stampRef{}
	}
	for i := len(w.refs); i < len(w.Stamps); i++ {
		w.refs[w.Stamps[i]] = stampRef(i + 1)
	}
	return w.refs[s]
}

func (state *entity) summarize(bound columns) *summaryWriter {
	w := &summaryWriter{summary: summary{
		Rank:        state.rank,
		Earliest:    state.earliest,
		CreatedAt:   state.createdAt,
		Attribution: state.sender.value,
		Texts:       make([]textRecord, len(bound.texts)),
		Numbers:     make([]numberRecord, 0, len(bound.numbers)+len(bound.internalNumbers)),
	}}
	w.Sender = w.ref(state.sender.setBy)
	for i, column := range bound.texts {
		cell := column.cell
		w.Texts[i] = textRecord{Stamp: w.ref(cell.setBy), Cleared: cell.null}
		inRow := column.stored != nil && *column.stored == cell.value
		isShortLabel := column.use == label && len(cell.value) <= maxInline
		if cell.isSet() && (!inRow || isShortLabel) {
			w.Texts[i].Value = &cell.value
		}
	}
	for _, cells := range [...][]*number{bound.numbers, bound.internalNumbers} {
		for _, cell := range cells {
			w.Numbers = append(w.Numbers, numberRecord{w.ref(cell.setBy), cell.value})
		}
	}
	w.addMetadata(&state.metadata, bound.metadata)
	return w
}

func (w *summaryWriter) bytes() []byte { return summaries.Append(make([]byte, 0, 384), &w.summary) }

var errDamaged = errors.New("the summary refers to a stamp or a key that it does not hold")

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
func (state *entity) restore(data []byte, bound columns, hasRow bool) (usage, costs *stamp, err error) {
	var r summaryReader
	if err := summaries.Decode(data, &r.summary); err != nil {
		return nil, nil, fmt.Errorf("read summary: %w", err)
	}
	state.rank = r.Rank
	state.earliest = r.Earliest
	state.createdAt = r.CreatedAt
	state.setSender(r.stamp(r.Sender), r.Attribution)
	// Another release may have written fewer or more cells than this one has.
	for i := range min(len(r.Texts), len(bound.texts)) {
		r.restoreText(bound.texts[i], r.Texts[i], hasRow)
	}
	numbers := slices.Concat(bound.numbers, bound.internalNumbers)
	for i := range min(len(r.Numbers), len(numbers)) {
		numbers[i].cell = cell[int64]{r.stamp(r.Numbers[i].Stamp), r.Numbers[i].Value}
	}
	if hasRow {
		r.restoreMetadata(&state.metadata, bound.metadata)
	}
	usage = r.stamp(r.Usage)
	costs = r.stamp(r.Costs)
	if r.damaged || r.Rank > full {
		return nil, nil, fmt.Errorf("read summary: %w", errDamaged)
	}
	return usage, costs, nil
}

func (r *summaryReader) restoreText(column textColumn, record textRecord, hasRow bool) {
	setBy := r.stamp(record.Stamp)
	if setBy == nil {
		return
	}
	switch {
	case record.Cleared:
		*column.cell = text{setBy: setBy, null: true}
	case record.Value != nil && (hasRow || column.use == label):
		*column.cell = text{setBy: setBy, value: strings.Clone(*record.Value)}
	case hasRow && column.stored != nil:
		*column.cell = text{setBy: setBy, value: strings.Clone(*column.stored)}
	}
}

// orZero returns r, or an empty row if r is nil.
func orZero[R any](r *R) *R {
	if r == nil {
		return new(R)
	}
	return r
}

package spanlogs

import (
	"bytes"
	"cmp"
	_ "embed" // for the schemas

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
)

// Index is what is known of a span's log records without reading them.
type Index struct {
	// TraceID is the trace under which the records are stored.
	TraceID string `col:"trace_id"`
	// IDs are those of the records, in ascending order, and Bytes is their size.
	IDs   []uint64 `col:"ids"`
	Bytes int      `col:"bytes"`
	// First and Newest are the earliest and the latest arrival among the records.
	First  row.Time `col:"first"`
	Newest row.Time `col:"newest"`
}

// Record is an otlp.LogRecord, with the place at which it was first sent.
type Record struct {
	ID       uint64   `col:"id"`
	Time     uint64   `col:"time"`
	Observed uint64   `col:"observed"`
	Arrival  row.Time `col:"arrival"`
	Position int      `col:"position"`
	Data     []byte   `col:"data"`
}

// RecordList is all log records of a span, in order.
type RecordList struct {
	Records []Record `col:"records"`
}

var (
	//go:embed index.avsc
	indexSchema string
	//go:embed records.avsc
	recordsSchema string
)

// The codecs of the two summaries.
var (
	Indexes     = avro.MustCodec[Index](indexSchema)
	RecordLists = avro.MustCodec[RecordList](recordsSchema)
)

// nanoseconds is the time of a record. One without a time counts as made when it arrived.
func (r *Record) nanoseconds() uint64 { return cmp.Or(r.Time, uint64(r.Arrival)*1000) }

// byArrival orders records as they were sent. It is a total order, also if two requests arrive in one microsecond.
func byArrival(a, b Record) int {
	order := cmp.Or(cmp.Compare(a.Arrival, b.Arrival), cmp.Compare(a.Position, b.Position), cmp.Compare(a.ID, b.ID))
	if order != 0 {
		return order
	}
	return bytes.Compare(a.Data, b.Data)
}

// byTime is the order of a conversation.
func byTime(a, b Record) int {
	return cmp.Or(cmp.Compare(a.nanoseconds(), b.nanoseconds()), cmp.Compare(a.Observed, b.Observed), byArrival(a, b))
}

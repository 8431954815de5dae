package entity

import (
	"bytes"
	_ "embed"
	"maps"
	"slices"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/modelcall"
)

// headOverhead is roughly the memory of a large trace without its spans, its calls and the text of its fields.
const headOverhead = 2000

// head is the summary of a large trace. The fields are those of otlpTrace and largeTrace.
type head struct {
	extent
	Fields  SpanFields    `col:"fields"`
	Sources []fieldSource `col:"sources"`
	HasRoot bool          `col:"has_root"`
	Linked  bool          `col:"linked"`
	Newest  row.Time      `col:"newest"`
	// NewestLogs is the last arrival of log records.
	NewestLogs row.Time `col:"newest_logs"`
	// FirstPublic is the id of the span that first said "public", if any, and PublicSince is when.
	FirstPublic string   `col:"first_public"`
	PublicSince row.Time `col:"public_since"`

	// The rest is the work that is under way.
	Converting   bool              `col:"converting"`
	StaleSources bool              `col:"stale_sources"`
	Checked      uint64            `col:"checked"`
	Calls        modelcall.Backlog `col:"calls"`
	Verdicts     []verdict         `col:"verdicts"`
}

// verdict is the Repeats that a span's row must get.
type verdict struct {
	SpanID string `col:"span_id"`
	modelcall.Repeats
}

//go:embed head.avsc
var headSchema string

var heads = avro.MustCodec[head](headSchema)

// HeadKey returns the key at which a large trace's head can be looked up alone.
func HeadKey(trace Key) SummaryKey { return SummaryKey{Key: trace, Spread: true} }

// UnconvertedHead stands for the head of a trace that an earlier release has stored, and whose summaries are too many
// to read at once. The times are the first and the last of those summaries.
func UnconvertedHead(trace Key, summaries int, earliest, latest row.Time) row.Summary {
	const beforeEveryArrival = 1
	estimate := extent{Spans: summaries, RowBytes: summaries * rowOverhead, Earliest: earliest, Latest: latest}
	data := heads.Append(nil, &head{extent: estimate, Newest: beforeEveryArrival, Converting: true})
	return HeadOf(trace).summary("", 0, latest, data)
}

// FirstPage returns the first page of the spans of the large trace that has the head. The caller sets its limit.
func FirstPage(summary row.Summary) (Page, error) {
	var h head
	err := decodeSummary(heads, summary, &h)
	return Page{Trace: SummaryKeyOf(&summary).Owner(), Spread: !h.Converting}, err
}

func restoreLargeTrace(key Key, summary row.Summary) (State, error) {
	var h head
	if err := decodeSummary(heads, summary, &h); err != nil {
		return nil, err
	}
	t := newOTLPTrace(key)
	t.extent = h.extent
	t.fieldSources.fields = h.Fields
	// A damaged head has no sources, and a survey finds them again.
	isComplete := copy(t.fieldSources.sources[:], h.Sources) == len(inheritable)
	t.fieldSources.stale = h.StaleSources || !isComplete
	t.hasRoot, t.linked = h.HasRoot, h.Linked
	t.newest, t.newestLogs = h.Newest, h.NewestLogs
	if h.FirstPublic != "" {
		t.firstPublic = publicSpan(h.FirstPublic, h.PublicSince)
	}
	t.large = &largeTrace{
		calls:      modelcall.RestoreIndex(h.Calls),
		verdicts:   map[string]modelcall.Repeats{},
		converting: h.Converting,
		checked:    h.Checked,
		sequence:   summary.Sequence,
		time:       summary.Time,
		written:    summary.Data,
	}
	for _, v := range h.Verdicts {
		t.large.verdicts[v.SpanID] = v.Repeats
	}
	return t, nil
}

func (t *otlpTrace) encodeHead() []byte {
	l := t.large
	h := head{
		extent:       t.extent,
		Fields:       t.fieldSources.fields,
		Sources:      t.fieldSources.sources[:],
		HasRoot:      t.hasRoot,
		Linked:       t.linked,
		Newest:       t.newest,
		NewestLogs:   t.newestLogs,
		Converting:   l.converting,
		StaleSources: t.fieldSources.stale,
		Checked:      l.checked,
		Calls:        l.calls.Backlog(),
	}
	if first := t.firstPublic; first != nil {
		h.FirstPublic, h.PublicSince = first.id, first.PublicSince
	}
	for _, id := range slices.Sorted(maps.Keys(l.verdicts)) {
		h.Verdicts = append(h.Verdicts, verdict{id, l.verdicts[id]})
	}
	return heads.Append(nil, &h)
}

// draftHead returns one write of the head, the copies and the changes of the index, unless none of them has changed.
func (t *otlpTrace) draftHead() []Draft {
	l := t.large
	summaries := l.copies
	l.copies = nil
	l.calls.TakeChanges(func(name string, entry *modelcall.Entry) {
		data := modelcall.Entries.Append(nil, entry)
		summaries = append(summaries, callsOf(t.key).summary(name, l.sequence+1, entry.Time, data))
	})
	t.spreadOut(summaries)
	t.outlast(t.extent.Latest)
	data := t.encodeHead()
	if len(summaries) == 0 && bytes.Equal(data, l.written) {
		return nil
	}
	l.sequence++
	l.written = data

	// The head is filed under the hash that is looked up anyway, so a small trace costs no further lookup. It is also
	// filed apart, for a trace that has very many summaries of an earlier release under that hash.
	// It comes last, because a writer decides by a write's last summary whether the write has expired.
	summary := HeadOf(t.key).summary("", l.sequence, l.time, data)
	for _, hash := range []uint64{HeadKey(t.key).FiledUnder(), t.key.Hash()} {
		summary.Key = hash
		summaries = append(summaries, summary)
	}
	t.inFlight = true
	draft := Draft{Table: row.EventsFull, write: avro.Write{Summaries: summaries}}
	if t.lastPointer != nil {
		draft.Sources = []*avro.Pointer{t.lastPointer}
	}
	return []Draft{draft}
}

// spreadOut files summaries as those of a large trace.
func (t *otlpTrace) spreadOut(summaries []row.Summary) {
	for i := range summaries {
		summary := &summaries[i]
		summary.Key = spread(summary.Key, summary.SubKey)
		t.outlast(summary.Time)
	}
}

// outlast has the head expire no sooner than a summary of the given time.
func (t *otlpTrace) outlast(time row.Time) {
	if time > t.large.time {
		t.large.time = time
		t.large.written = nil
	}
}

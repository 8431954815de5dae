package query

import (
	"cmp"
	"context"
	"slices"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
)

// traceContent is a trace's input, output and metadata.
type traceContent struct {
	input, output string
	metadata      []metadataEntry
}

// sourceColumns are what a trace's content needs of a span.
const sourceColumns = spanKeyColumns + ", parent_span_id, " + contentColumns

// readSources gives each trace the spans that its content comes from.
func (set traceSet) readSources(ctx context.Context, r *request, table string) error {
	type source struct {
		TraceID string `col:"source_trace"`
		SpanID  string `col:"source_span"`
	}
	var sources []source
	for i := range set {
		t := &set[i]
		sources = append(sources, source{t.ID, t.TopID})
		for _, id := range t.SourceIDs {
			sources = append(sources, source{t.ID, id})
		}
	}
	return set.readSpans(ctx, r, table, sourceColumns,
		"(trace_id, span_id) IN sources", clickhouse.NewTable("sources", sources))
}

// content takes what any span set for the trace, and then what the top span has itself. Further spans without a
// parent fill what is still missing.
func (t *trace) content() (content traceContent) {
	byID := make(map[string]*row.Event, len(t.spans))
	for i := range t.spans {
		byID[t.spans[i].SpanID] = &t.spans[i]
	}
	// A span may have been deleted since its id was read.
	var sources, tops []*row.Event
	if top := byID[t.TopID]; top != nil {
		tops = append(tops, top)
	}
	for _, id := range t.SourceIDs {
		if e := byID[id]; e != nil {
			sources = append(sources, e)
		}
	}

	for _, e := range sources {
		content.fill(setForTrace(e))
		if e.ParentSpanID == "" && e.SpanID != t.TopID {
			tops = append(tops, e)
		}
	}
	for _, e := range tops {
		metadata, _ := metadataOf(e)
		content.fill(traceContent{e.Input, e.Output, metadata})
	}
	return content
}

// fill adds what is missing. Of the entries of metadata with one name, the first is shown.
func (c *traceContent) fill(other traceContent) {
	c.input = cmp.Or(c.input, other.input)
	c.output = cmp.Or(c.output, other.output)
	c.metadata = append(c.metadata, other.metadata...)
}

// setForTrace returns a span's langfuse.trace.input, .output and .metadata.
func setForTrace(e *row.Event) (content traceContent) {
	// A span that has an input or output of its own keeps the trace's in its metadata.
	side := func(name, own string) string {
		i := slices.Index(e.MetadataNames, name)
		if i < 0 || i >= len(e.MetadataValues) {
			return own
		}
		return e.MetadataValues[i]
	}
	marks := e.Marks()
	if marks.Input {
		content.input = side(row.TraceInputName, e.Input)
	}
	if marks.Output {
		content.output = side(row.TraceOutputName, e.Output)
	}
	_, content.metadata = metadataOf(e)
	return content
}

package propagation

import (
	"context"
	"slices"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/bisect"
	"github.com/tracefold/tracefold/internal/base/chunk"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/entity"
	"github.com/tracefold/tracefold/propagation/experiment"
)

// linkedTrace is a trace that has dataset run items.
type linkedTrace struct {
	traceID
	links []entity.Link
	// spans are the keys at which its spans are.
	spans []row.SpanKey
}

// sizedLink is a link to write, with about the size that its row will have.
type sizedLink struct {
	SpanLink
	bytes int
}

// linkExperiments gives the spans of each trace that has dataset run items their experiment columns. It decides from
// what is stored, so spans and items may arrive in any order. It writes only the rows whose columns are wrong.
func (h *handler) linkExperiments(ctx context.Context, w *work) error {
	traces, err := h.lookUpLinked(ctx, w)
	if err != nil || len(traces) == 0 {
		return err
	}
	if err := h.dropRemovedLinks(ctx, traces); err != nil {
		return err
	}
	var keys []row.SpanKey
	for _, trace := range traces {
		keys = append(keys, trace.spans...)
	}
	w.linked = keys
	full, err := h.liveRows(ctx, w, row.EventsFull, keys)
	if err != nil {
		return err
	}
	// An insert that failed may have reached events_full and not events_core.
	core, err := h.liveRows(ctx, w, row.EventsCore, keys)
	if err != nil {
		return err
	}
	var links []sizedLink
	for _, trace := range traces {
		links = append(links, trace.linksToWrite(full, core)...)
	}
	for links := range chunk.ByWeight(links, maxStatementBytes, func(link sizedLink) int { return link.bytes }) {
		if err := h.insertLinks(ctx, w, links); err != nil {
			return err
		}
	}
	return nil
}

// lookUpLinked reads the links, and the keys of all spans, of the traces that have dataset run items.
func (h *handler) lookUpLinked(ctx context.Context, w *work) ([]linkedTrace, error) {
	var traces []linkedTrace
	var keys []entity.Key
	for _, trace := range w.traces {
		if trace.linkRecord == nil {
			continue
		}
		traces = append(traces, linkedTrace{traceID: trace.traceID})
		for _, kind := range spanKinds {
			keys = append(keys, trace.summaryKey(kind))
		}
	}
	summaries, err := h.Store.Summaries(ctx, keys)
	if err != nil {
		return nil, err
	}
	for i := range traces {
		trace := &traces[i]
		state, err := decodeState(trace.traceID, summaries)
		if err != nil {
			return nil, err
		}
		trace.links = state.links
		for _, span := range state.spans {
			if !span.hasLeft {
				trace.spans = append(trace.spans, span.SpanKey)
			}
		}
		// An observation and an OTLP span can have the same key.
		slices.SortFunc(trace.spans, compareKeys)
		trace.spans = slices.Compact(trace.spans)
	}
	return traces, nil
}

// dropRemovedLinks drops the links whose run items have gone, as they do when a run is deleted in Langfuse.
func (h *handler) dropRemovedLinks(ctx context.Context, traces []linkedTrace) error {
	var keys []RunItemKey
	for _, trace := range traces {
		for _, link := range trace.links {
			keys = append(keys, trace.runItemKey(link))
		}
	}
	found, err := h.Store.RunItems(ctx, keys)
	if err != nil {
		return err
	}
	isStored := map[RunItemKey]bool{}
	for _, key := range found {
		isStored[key] = true
	}
	for i, trace := range traces {
		traces[i].links = slices.DeleteFunc(trace.links, func(link entity.Link) bool {
			return !isStored[trace.runItemKey(link)]
		})
	}
	return nil
}

func (t linkedTrace) runItemKey(link entity.Link) RunItemKey {
	return RunItemKey{ProjectID: t.projectID, DatasetID: link.DatasetID, RunID: link.RunID, ID: link.ID}
}

// rowsByKey holds the live rows of one events table.
type rowsByKey map[row.SpanKey]*ExperimentRow

// liveRows returns the live row of a table at each key that has one.
func (h *handler) liveRows(ctx context.Context, w *work, table string, keys []row.SpanKey) (rowsByKey, error) {
	live := rowsByKey{}
	for keys := range slices.Chunk(keys, maxStatementKeys) {
		rows, err := h.Store.ExperimentRows(ctx, table, keys)
		if err != nil {
			return nil, err
		}
		slices.SortFunc(rows, func(a, b ExperimentRow) int { return compareRows(a.PhysicalRow, b.PhysicalRow) })
		for i, stored := range rows {
			if i+1 < len(rows) && rows[i+1].SpanKey == stored.SpanKey {
				// The row is superseded. An earlier attempt may have ended between its insert and its delete.
				w.replaced[stored.SpanKey] = true
			} else if stored.IsDeleted == 0 {
				live[stored.SpanKey] = &rows[i]
			}
		}
	}
	return live, nil
}

// linksToWrite returns a link for each of the trace's rows whose experiment columns are wrong in either table.
func (t linkedTrace) linksToWrite(full, core rowsByKey) []sizedLink {
	if len(t.links) == 0 {
		return nil
	}
	var rows []*ExperimentRow
	var spans []experiment.Span
	for _, key := range t.spans {
		if stored := full[key]; stored != nil {
			rows = append(rows, stored)
			spans = append(spans, experiment.Span{
				ID:              stored.SpanID,
				ParentID:        stored.ParentID,
				StartTime:       stored.StartTime,
				Stored:          stored.Columns,
				FromObservation: stored.Propagated,
			})
		}
	}
	memberships := experiment.Assign(t.id, spans, t.links)
	var links []sizedLink
	for _, stored := range rows {
		membership, isAssigned := memberships[stored.SpanID]
		inCore := core[stored.SpanKey]
		tablesAgree := inCore == nil || inCore.Columns == stored.Columns
		if isAssigned && (stored.Columns != membership.Columns() || !tablesAgree) {
			links = append(links, newLink(stored, membership))
		}
	}
	return links
}

func newLink(stored *ExperimentRow, membership experiment.Membership) sizedLink {
	link := SpanLink{SpanKey: stored.SpanKey, RowID: stored.RowID, RootID: membership.RootID}
	size := rowOverhead + int(stored.Bytes)
	if item := membership.Link; item != nil {
		link.DatasetID = item.DatasetID
		link.RunID = item.RunID
		link.RunItemID = item.ID
		link.LinkedAt = item.Arrival.Floor(row.Millisecond)
		size += min(item.Bytes, entity.MaxInheritedMetadata)
		// Only the root gets the item's texts whatever their size.
		if stored.SpanID == membership.RootID {
			size += item.Bytes
		}
	}
	return sizedLink{SpanLink: link, bytes: size}
}

// insertLinks writes rows again with their links. A row that ClickHouse refuses stays as it was, and its trace becomes
// one dead letter, however many of its rows are refused.
func (h *handler) insertLinks(ctx context.Context, w *work, links []sizedLink) error {
	insert := func(sized []sizedLink) (refusal, err error) {
		links := make([]SpanLink, len(sized))
		for i, link := range sized {
			links[i] = link.SpanLink
			w.written[link.SpanKey] = true
		}
		if err := h.Store.LinkSpans(ctx, links); err != nil {
			return classify(err)
		}
		h.linkedRows.Add(float64(len(links)))
		return nil, nil
	}
	return bisect.Run(links, insert, func(culprit sizedLink, refusal error) error {
		trace := w.traceOf(culprit.SpanKey)
		if trace.linkRecord == nil {
			return nil
		}
		// The item number keeps this letter apart from that of a refused copy, which may name the same record.
		const item = 1
		notice := avro.Notice{Action: avro.ActionLink, ProjectID: trace.projectID, TraceID: trace.id}
		if err := h.setAside(ctx, trace.linkRecord, item, notice, refusal); err != nil {
			return err
		}
		trace.linkRecord = nil
		return nil
	})
}

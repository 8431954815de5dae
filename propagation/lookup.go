package propagation

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// traceState is what the summaries say of one trace.
type traceState struct {
	// row is nil if the trace has no live row.
	row   *traceRow
	spans []spanState
	links []entity.Link
}

// spanState is what one summary says of a span.
type spanState struct {
	spanVersion
	// isObservation is false for the root that stands for the trace, and for a span that was written from OTLP.
	isObservation bool
	// hasLeft says that the observation has moved to another trace, or has lost its row.
	hasLeft bool
}

// spanKinds are the kinds of summary that tell where a trace's spans are: its root, its observations, its OTLP spans.
var spanKinds = []string{avro.KindTrace, entity.KindMembers, avro.KindSpans}

// decodeState reads those of the summaries that belong to a trace. It passes over a damaged summary. Its only error
// is avro.ErrUnknownSchema.
func decodeState(trace traceID, summaries map[entity.Key][]row.Summary) (traceState, error) {
	var state traceState
	for _, kind := range [...]string{avro.KindTrace, entity.KindMembers, avro.KindSpans, avro.KindRunItems} {
		for _, summary := range summaries[trace.summaryKey(kind)] {
			if err := state.add(&summary); errors.Is(err, avro.ErrUnknownSchema) {
				return traceState{}, err
			}
		}
	}
	return state, nil
}

func (s *traceState) add(summary *row.Summary) error {
	addSpan := func(spanID string, startTime, version row.Time) {
		key := row.SpanKey{ProjectID: summary.ProjectID, TraceID: summary.ID, SpanID: spanID, StartTime: startTime}
		s.spans = append(s.spans, spanState{spanVersion: spanVersion{SpanKey: key, version: version}})
	}
	switch summary.Kind {
	case avro.KindTrace:
		var trace entity.MergedSummary
		if err := entity.MergedSummaries.Decode(summary.Data, &trace); err != nil {
			return err
		}
		if trace.Live {
			s.row = &traceRow{timestamp: trace.Time, revision: trace.Revision, bytes: trace.Bytes}
		}
		addSpan(entity.RootPrefix+summary.ID, trace.Time, trace.Version)
	case avro.KindSpans:
		var span entity.SpanSummary
		if err := entity.SpanSummaries.Decode(summary.Data, &span); err != nil {
			return err
		}
		addSpan(summary.SubKey, span.StartTime, span.Version)
	case entity.KindMembers:
		// The summary is stored in the schema of a notice: it is the last one about the observation in this trace.
		var last avro.Notice
		if err := avro.Notices.Decode(summary.Data, &last); err != nil {
			return err
		}
		hasLeft := last.Action != avro.ActionCopy
		s.spans = append(s.spans, spanState{spanVersion: spanVersionOf(&last), isObservation: true, hasLeft: hasLeft})
	case avro.KindRunItems:
		var link entity.Link
		if err := entity.Links.Decode(summary.Data, &link); err != nil {
			return err
		}
		s.links = append(s.links, link)
	}
	return nil
}

// summaryKinds returns the kinds of summary that the work on a trace needs all of. A lookup of the trace's own summary
// also returns its links.
func (t *traceWork) summaryKinds() []string {
	switch {
	case t.refreshRecord != nil && t.refreshAfter == "":
		return []string{avro.KindTrace, entity.KindMembers}
	case t.refreshRecord != nil || t.hasCopies || len(t.rechecks) > 0:
		return []string{avro.KindTrace}
	default:
		return nil
	}
}

// recheckKeys returns each key at which a rechecked span may have a summary.
func (t *traceWork) recheckKeys() (keys []entity.SummaryKey) {
	for _, span := range t.rechecks {
		keys = append(keys,
			entity.SummaryKey{Key: t.summaryKey(entity.KindMembers), SubKey: span.SpanID},
			entity.SummaryKey{Key: t.summaryKey(avro.KindSpans), SubKey: span.SpanID},
			entity.SummaryKey{Key: t.summaryKey(avro.KindSpans), SubKey: span.SpanID, Spread: true})
	}
	return keys
}

// readSummaries usually takes one lookup.
func (h *handler) readSummaries(ctx context.Context, w *work) (map[entity.Key][]row.Summary, error) {
	var keys []entity.Key
	var recheckKeys []entity.SummaryKey
	for _, trace := range w.traces {
		for _, kind := range trace.summaryKinds() {
			keys = append(keys, trace.summaryKey(kind))
		}
		recheckKeys = append(recheckKeys, trace.recheckKeys()...)
	}
	found, crowded, err := h.Store.Uncrowded(ctx, keys)
	if err != nil {
		return nil, err
	}
	paged, err := h.readMemberPages(ctx, w, crowded)
	if err != nil {
		return nil, err
	}
	rechecked, err := h.Store.SummariesAt(ctx, recheckKeys)
	summaries := map[entity.Key][]row.Summary{}
	maps.Copy(summaries, found)
	for _, summary := range slices.Concat(paged, rechecked) {
		key := entity.SummaryKeyOf(&summary).Key
		summaries[key] = append(summaries[key], summary)
	}
	return summaries, err
}

// lookUpTraces completes the work from the summaries: where each trace's row is, whether the trace has dataset run
// items, which observations a refreshed trace has, and where the rechecked spans are now.
func (h *handler) lookUpTraces(ctx context.Context, w *work) error {
	summaries, err := h.readSummaries(ctx, w)
	if err != nil {
		return err
	}
	copiesInNotices := len(w.copies)
	for _, trace := range w.traces {
		state, err := decodeState(trace.traceID, summaries)
		if err != nil {
			return err
		}
		trace.row = state.row
		if len(state.links) > 0 {
			trace.linkRecord = trace.lastRecord
		}
		for _, span := range state.spans {
			if trace.refreshRecord != nil && span.isObservation && !span.hasLeft {
				w.requestCopy(span.spanVersion, trace, trace.refreshRecord)
			}
		}
		w.retireMoved(trace.rechecks, state.spans)
	}
	if len(w.copies) > copiesInNotices {
		w.stamps.From -= recentlyStaged
	}
	return nil
}

// retireMoved retires each of the keys whose span is somewhere else now. A span without a summary is left alone.
//
// A summary may lag behind a row that was just written at the key. Its tombstone then ranks below that row, and does
// no harm.
func (w *work) retireMoved(keys []row.SpanKey, spans []spanState) {
	if len(keys) == 0 {
		return
	}
	// An id has two states if both an observation and an OTLP span have it.
	statesByID := map[string][]spanState{}
	for _, span := range spans {
		statesByID[span.SpanID] = append(statesByID[span.SpanID], span)
	}
	for _, key := range keys {
		states := statesByID[key.SpanID]
		isAtKey := func(span spanState) bool { return !span.hasLeft && span.StartTime == key.StartTime }
		if slices.ContainsFunc(states, isAtKey) {
			continue
		}
		for _, span := range states {
			w.retire(key, span.version.Floor(row.Millisecond))
		}
	}
}

// searchLangfuseTraces finds the rows of the traces that only Langfuse has written, so that observations which arrive
// here later get their fields too.
func (h *handler) searchLangfuseTraces(ctx context.Context, w *work) error {
	if !h.SharedTables {
		return nil
	}
	var keys []entity.Key
	for _, trace := range w.traces {
		if trace.hasCopies && trace.row == nil {
			keys = append(keys, trace.summaryKey(avro.KindTrace))
		}
	}
	found, err := h.Store.Search(ctx, keys, row.MinTime)
	if err != nil {
		return err
	}
	for _, trace := range w.traces {
		stored := found[trace.summaryKey(avro.KindTrace)]
		if len(stored) > 0 && trace.row == nil {
			trace.row = &traceRow{timestamp: stored[0].Time, bytes: int(stored[0].Bytes)}
		}
	}
	return nil
}

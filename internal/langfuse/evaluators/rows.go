package evaluators

import (
	"context"
	"maps"
	"slices"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/chunk"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/state"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// readBytes bounds the rows that are in memory at once.
const readBytes, rowOverhead = 32 << 20, 1500

// sized is where a row lies, and about how large it is.
type sized struct {
	entity.Place
	bytes int
}

// eachRow calls f with the stored rows of traces or of observations, some at a time. One that is deleted has none.
func eachRow[R any](ctx context.Context, s *Stage, keys []entity.Key, f func([]*R) error) error {
	summaries, err := state.Summaries(ctx, s.ClickHouse, keys)
	if err != nil || len(keys) == 0 {
		return err
	}
	var places []sized
	for _, key := range keys {
		for _, summary := range summaries[key] {
			var merged entity.MergedSummary
			if entity.MergedSummaries.Decode(summary.Data, &merged) == nil && merged.Live {
				places = append(places, sized{entity.Place{ProjectID: key.ProjectID, ID: key.ID, Label: merged.Label, Time: merged.Time}, merged.Bytes})
			}
		}
	}
	return eachAt(ctx, s, keys[0].Table(), places, f)
}

func eachAt[R any](ctx context.Context, s *Stage, table string, all []sized, f func([]*R) error) error {
	for some := range chunk.ByWeight(all, readBytes, func(p sized) int { return rowOverhead + p.bytes }) {
		places := make([]entity.Place, len(some))
		for i, p := range some {
			places[i] = p.Place
		}
		found, err := state.Rows(ctx, s.ClickHouse, table, places)
		if err != nil {
			return err
		}
		var rows []*R
		for _, own := range found {
			for _, r := range own {
				rows = append(rows, r.(*R))
			}
		}
		if err := f(rows); err != nil {
			return err
		}
	}
	return nil
}

// eachSpan calls f with the spans that the notices' requests brought, some at a time.
func (s *Stage) eachSpan(ctx context.Context, notices []*avro.Notice, f func([]*row.Event) error) error {
	arrivals, observations := map[entity.Key][]row.Time{}, map[entity.Key]bool{}
	for _, n := range notices {
		if n.Action == avro.ActionEvaluateObservation {
			observations[entity.Key{ProjectID: n.ProjectID, Kind: avro.KindObservation, ID: n.SpanID}] = true
		} else {
			arrivals[keyOf(n, avro.KindSpans)] = append(arrivals[keyOf(n, avro.KindSpans)], n.Version)
		}
	}
	summaries, err := state.Summaries(ctx, s.ClickHouse, slices.Collect(maps.Keys(arrivals)))
	if err != nil {
		return err
	}
	var places []sized
	for key, own := range arrivals {
		for _, summary := range summaries[key] {
			// A span that has been sent again since has a notice of that request.
			var span entity.SpanSummary
			if entity.SpanSummaries.Decode(summary.Data, &span) == nil && slices.Contains(own, span.Arrival) {
				places = append(places, sized{entity.Place{ProjectID: key.ProjectID, ID: key.ID, Label: summary.SubKey, Time: span.StartTime}, span.Size})
			}
		}
	}
	if err := eachAt(ctx, s, row.EventsFull, places, f); err != nil {
		return err
	}
	return eachRow(ctx, s, slices.Collect(maps.Keys(observations)), func(observations []*row.Observation) error {
		spans, err := s.asSpans(ctx, observations)
		if err != nil {
			return err
		}
		return f(spans)
	})
}

// asSpans is for OTLP spans that were written as observations. Propagation may come later, or in the legacy mode never.
func (s *Stage) asSpans(ctx context.Context, observations []*row.Observation) (spans []*row.Event, err error) {
	byTrace := map[entity.Key][]*row.Event{}
	for _, o := range observations {
		e := &row.Event{
			ProjectID: o.ProjectID, TraceID: o.TraceID, SpanID: o.ID, ParentSpanID: row.Text(o.ParentObservationID), Name: o.Name, Type: o.Type,
			StartTime: o.StartTime, EndTime: o.EndTime, CompletionStartTime: o.CompletionStartTime,
			Environment: o.Environment, Version: row.Text(o.Version), Level: o.Level, StatusMessage: row.Text(o.StatusMessage),
			PromptID: row.Text(o.PromptID), PromptName: row.Text(o.PromptName), PromptVersion: o.PromptVersion,
			ModelID: row.Text(o.InternalModelID), ProvidedModelName: row.Text(o.ProvidedModelName), ModelParameters: row.Text(o.ModelParameters),
			Input: row.Text(o.Input), Output: row.Text(o.Output), Usage: o.Usage, Tools: o.Tools, Stamps: o.Stamps,
		}
		for _, entry := range o.Metadata {
			e.MetadataNames, e.MetadataValues = append(e.MetadataNames, entry.Key), append(e.MetadataValues, entry.Value)
		}
		trace := entity.Key{ProjectID: o.ProjectID, Kind: avro.KindTrace, ID: o.TraceID}
		spans, byTrace[trace] = append(spans, e), append(byTrace[trace], e)
	}
	return spans, eachRow(ctx, s, slices.Collect(maps.Keys(byTrace)), func(traces []*row.Trace) error {
		for _, t := range traces {
			for _, e := range byTrace[entity.Key{ProjectID: t.ProjectID, Kind: avro.KindTrace, ID: t.ID}] {
				e.TraceFields = row.TraceFields{TraceName: t.Name, UserID: row.Text(t.UserID), SessionID: row.Text(t.SessionID), Release: row.Text(t.Release), Tags: t.Tags}
			}
		}
		return nil
	})
}

package propagation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/state"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

type traceKey struct{ projectID, id string }

func (t traceKey) of(kind string) entity.Key {
	return entity.Key{ProjectID: t.projectID, Kind: kind, ID: t.id}
}

type spanKey struct {
	traceKey
	spanID string
}

// wanted is a span to copy, with the record that asked for it.
type wanted struct {
	*avro.Notice
	record *kgo.Record
}

// work is what a batch of notices asks for.
type work struct {
	copies    map[spanKey]wanted
	refreshes map[traceKey]*kgo.Record
	// records has a record of each trace, and linked of each that has dataset run items.
	records, linked map[traceKey]*kgo.Record
	// retired gives the version that left each place.
	retired map[entity.Place]row.Time
	// suspect places may hold a row of a span that has since moved.
	suspect map[entity.Place]bool
	// replaced places were written by a writer, and written ones by us. Both may hold superseded rows.
	replaced, written map[entity.Place]bool
	// staged spans the stamps of the staging rows that the notices name.
	staged window
	traces map[traceKey]entity.MergedSummary
}

func newWork() *work {
	return &work{
		copies: map[spanKey]wanted{}, refreshes: map[traceKey]*kgo.Record{}, retired: map[entity.Place]row.Time{},
		suspect: map[entity.Place]bool{}, replaced: map[entity.Place]bool{}, written: map[entity.Place]bool{},
		records: map[traceKey]*kgo.Record{}, linked: map[traceKey]*kgo.Record{},
		staged: window{row.MaxTime, 0}, traces: map[traceKey]entity.MergedSummary{},
	}
}

func placeOf(n *avro.Notice) entity.Place {
	return entity.Place{ProjectID: n.ProjectID, ID: n.TraceID, Label: n.SpanID, Time: n.StartTime}
}

func (w *work) add(n *avro.Notice, record *kgo.Record) error {
	trace := traceKey{n.ProjectID, n.TraceID}
	w.records[trace] = record
	switch n.Action {
	case avro.ActionLink:
		w.linked[trace] = record
	case avro.ActionCopy:
		w.want(n, record)
		w.staged.include(n.StagedAt)
	case avro.ActionRefresh:
		w.refreshes[trace] = record
		w.staged.include(n.StagedAt)
	case avro.ActionRetire:
		w.retired[placeOf(n)] = max(w.retired[placeOf(n)], n.Version)
	case avro.ActionRepeated:
		w.suspect[placeOf(n)], w.replaced[placeOf(n)] = true, true
	case avro.ActionPrune:
		w.replaced[placeOf(n)] = true
	default:
		return fmt.Errorf("%w (a notice with the action %q)", avro.ErrUnknownSchema, n.Action)
	}
	return nil
}

func (w *work) want(n *avro.Notice, record *kgo.Record) {
	key := spanKey{traceKey{n.ProjectID, n.TraceID}, n.SpanID}
	if earlier, found := w.copies[key]; !found || n.Version > earlier.Version {
		w.copies[key] = wanted{n, record}
	}
}

// expand reads the summaries that the work depends on, in one lookup: where each trace's row is, which observations
// a refreshed trace has, and where the suspect spans live now.
func (r *run) expand(ctx context.Context, w *work) error {
	keys := map[entity.Key]bool{}
	for span := range w.copies {
		keys[span.of(avro.KindTrace)] = true
	}
	for trace := range w.refreshes {
		keys[trace.of(avro.KindTrace)], keys[trace.of(entity.KindMembers)] = true, true
	}
	for place := range w.suspect {
		for _, kind := range []string{avro.KindTrace, entity.KindMembers, avro.KindSpans} {
			keys[traceKey{place.ProjectID, place.ID}.of(kind)] = true
		}
	}
	summaries, err := state.Summaries(ctx, r.ClickHouse, slices.Collect(maps.Keys(keys)))
	if err != nil {
		return err
	}
	homes, named := map[spanKey][]avro.Notice{}, len(w.copies)
	for key, parts := range summaries {
		if trace := (traceKey{key.ProjectID, key.ID}); key.Kind == avro.KindRunItems {
			if record := w.records[trace]; record != nil {
				w.linked[trace] = record
			}
			continue
		} else if key.Kind == avro.KindLogs {
			continue
		}
		for _, summary := range parts {
			home, err := w.learn(traceKey{key.ProjectID, key.ID}, summary)
			if errors.Is(err, avro.ErrUnknownSchema) {
				return err
			}
			if err == nil && len(w.suspect) > 0 {
				span := spanKey{traceKey{key.ProjectID, key.ID}, home.SpanID}
				homes[span] = append(homes[span], home)
			}
		}
	}
	if len(w.copies) > named {
		w.staged.from -= recentlyStaged
	}
	for place := range w.suspect {
		known := homes[spanKey{traceKey{place.ProjectID, place.ID}, place.Label}]
		if !slices.ContainsFunc(known, func(home avro.Notice) bool { return home.Action == avro.ActionCopy && home.StartTime == place.Time }) {
			// A summary that lags its row gives a tombstone that ranks below that row, which does no harm.
			for _, home := range known {
				w.retired[place] = max(w.retired[place], home.Version.Floor(row.Millisecond))
			}
		}
	}
	return nil
}

// adoptTraces finds the rows of the traces that only Langfuse has written, so that later observations get their fields.
func (r *run) adoptTraces(ctx context.Context, w *work) error {
	unknown := map[entity.Place]bool{}
	for span := range w.copies {
		if _, known := w.traces[span.traceKey]; r.SharedTables && !known {
			unknown[entity.Place{ProjectID: span.projectID, ID: span.id}] = true
		}
	}
	if len(unknown) == 0 {
		return nil
	}
	found, err := state.Search(ctx, r.ClickHouse, row.Traces, slices.Collect(maps.Keys(unknown)))
	for key, at := range found {
		if unknown[entity.Place{ProjectID: key.ProjectID, ID: key.ID}] {
			w.traces[traceKey{key.ProjectID, key.ID}] = entity.MergedSummary{Live: true, Position: at.Position, Bytes: int(at.Bytes)}
		}
	}
	return err
}

// learn takes in one summary of a trace, and returns where it says that its span lives, in the form of a notice.
func (w *work) learn(trace traceKey, summary row.Summary) (home avro.Notice, err error) {
	switch summary.Kind {
	case avro.KindTrace:
		var merged entity.MergedSummary
		if err = entity.MergedSummaries.Decode(summary.Data, &merged); err == nil && merged.Live {
			w.traces[trace] = merged
		}
		return avro.Notice{Action: avro.ActionCopy, SpanID: entity.RootPrefix + trace.id, StartTime: merged.Time, Version: merged.Version}, err
	case avro.KindSpans:
		var span entity.SpanSummary
		err = entity.SpanSummaries.Decode(summary.Data, &span)
		return avro.Notice{Action: avro.ActionCopy, SpanID: summary.SubKey, StartTime: span.StartTime, Version: span.Version}, err
	default:
		err = avro.Notices.Decode(summary.Data, &home)
		if record := w.refreshes[trace]; err == nil && record != nil && home.Action == avro.ActionCopy {
			w.want(&home, record)
		}
		return home, err
	}
}

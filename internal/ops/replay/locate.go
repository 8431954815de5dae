package replay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/pipeline/state"
	"github.com/tracefold/tracefold/internal/rules/entity"
	"github.com/tracefold/tracefold/internal/rules/spanlogs"
)

// KindSpan is one OTLP span. The other kinds of a Query are avro.KindTrace, KindObservation and KindScore.
const KindSpan = "span"

// ErrNotFound means that nothing is stored under an id.
var ErrNotFound = errors.New("nothing is stored under that id")

// Query names a row by the ids that the tables have.
type Query struct {
	// Project is an id or a name.
	Project string `json:"project"`
	ID      string `json:"id"`
	// Kind and TraceID are needed only where the id alone is ambiguous.
	Kind    string `json:"kind"`
	TraceID string `json:"traceId"`
}

// subject is what a query names, and when its events arrived.
type subject struct {
	entity.Key
	// kind is as in a Query. spanID is empty unless that is KindSpan.
	kind, spanID string
	// No event arrived before from or after to.
	from, to time.Time
	// needed is the arrival, to the millisecond, of the oldest event that is known to be part of the row.
	needed time.Time
}

// candidates lists what a query may mean. Of those that exist, only the first of each kind counts.
func (s Service) candidates(ctx context.Context, projectID string, q Query) (all []subject, err error) {
	add := func(kind, keyKind, id, spanID string) {
		// In events_full, observations and the roots that stand for traces are spans too.
		isSpanToo := keyKind == avro.KindObservation || keyKind == avro.KindTrace
		if q.Kind == "" || q.Kind == kind || (q.Kind == KindSpan && isSpanToo) {
			key := entity.Key{ProjectID: projectID, Kind: keyKind, ID: id}
			all = append(all, subject{Key: key, kind: kind, spanID: spanID})
		}
	}
	// The tables have OTLP's ids in lower case, unless they were sent as other text.
	spellings := func(id string) []string { return slices.Compact([]string{id, strings.ToLower(id)}) }
	traceIDs := spellings(q.TraceID)
	if q.TraceID == "" {
		traceIDs, err = s.tracesWithSpan(ctx, projectID, q)
		if err != nil {
			return nil, err
		}
	}
	for _, traceID := range traceIDs {
		for _, spanID := range spellings(q.ID) {
			add(KindSpan, avro.KindSpans, traceID, spanID)
		}
	}
	add(avro.KindObservation, avro.KindObservation, q.ID, "")
	if q.Kind != KindSpan && (q.TraceID == "" || q.TraceID == q.ID) {
		add(avro.KindTrace, avro.KindTrace, q.ID, "")
	}
	if traceID, isRoot := strings.CutPrefix(q.ID, entity.RootPrefix); isRoot {
		add(avro.KindTrace, avro.KindTrace, traceID, "")
	}
	if q.TraceID == "" {
		for _, traceID := range spellings(q.ID) {
			add(avro.KindTrace, avro.KindSpans, traceID, "")
		}
	}
	add(avro.KindScore, avro.KindScore, q.ID, "")
	return all, nil
}

func (s Service) tracesWithSpan(ctx context.Context, projectID string, q Query) ([]string, error) {
	if q.Kind != "" && q.Kind != KindSpan {
		return nil, nil
	}
	traces, err := clickhouse.Select[text](ctx, s.ClickHouse, fmt.Sprintf(
		"SELECT DISTINCT trace_id AS text FROM %s WHERE project_id = %s AND span_id IN (%s, "+
			"%s) AND is_deleted = 0 LIMIT 2",
		row.EventsFull, clickhouse.Quote(projectID), clickhouse.Quote(q.ID), clickhouse.Quote(strings.ToLower(q.ID))))
	switch {
	case err != nil:
		return nil, fmt.Errorf("find the span's trace: %w", err)
	case len(traces) > 1:
		return nil, invalidf("several traces have a span %q: give the trace id too", q.ID)
	case len(traces) == 1:
		return []string{traces[0].Text}, nil
	}
	return nil, nil
}

// locate returns the one entity that a query names.
func (s Service) locate(ctx context.Context, projectID string, q Query) (subject, error) {
	if !slices.Contains([]string{"", avro.KindTrace, avro.KindObservation, avro.KindScore, KindSpan}, q.Kind) {
		return subject{}, invalidf("the kind must be trace, observation, score or span, not %q", q.Kind)
	}
	candidates, err := s.candidates(ctx, projectID, q)
	if err != nil {
		return subject{}, err
	}
	var keys []entity.Key
	for _, c := range candidates {
		keys = append(keys, c.Key)
	}
	summaries, err := state.NewReader(s.ClickHouse).Summaries(ctx, keys)
	if err != nil {
		return subject{}, err
	}
	// own returns the summaries that a candidate has under a key: its entity's, or that of the indexes of its logs.
	own := func(c subject, key entity.Key) []row.Summary {
		ofOtherSpan := func(s row.Summary) bool { return c.spanID != "" && s.SubKey != c.spanID }
		return slices.DeleteFunc(slices.Clone(summaries[key]), ofOtherSpan)
	}
	seen := map[string]bool{}
	candidates = slices.DeleteFunc(candidates, func(c subject) bool {
		// A span that is also written as an observation is one thing, and the span is the original.
		exists := len(own(c, c.Key)) > 0 || len(own(c, entity.LogsOf(c.Key))) > 0
		if seen[c.kind] || (c.kind == avro.KindObservation && seen[KindSpan]) || !exists {
			return true
		}
		seen[c.kind] = true
		return false
	})
	switch len(candidates) {
	case 0:
		return subject{}, fmt.Errorf("%w in the project %s; its events may still be queued or wait for their "+
			"trace's root, and a row that was refused is among the dead letters", ErrNotFound, projectID)
	case 1:
		found := candidates[0]
		stored := own(found, found.Key)
		if found.Kind == avro.KindSpans {
			err = found.boundSpans(stored)
		} else if len(stored) > 0 {
			err = found.boundMerged(ctx, state.NewReader(s.ClickHouse), stored[0])
		}
		err = errors.Join(err, found.boundLogs(own(found, entity.LogsOf(found.Key))))
		return found, err
	default:
		return subject{}, invalidf("%q is the id of both the kinds %s and %s: give the kind too",
			q.ID, candidates[0].kind, candidates[1].kind)
	}
}

// boundSpans knows the arrival of each span's live copy. Only a span that was written again can have copies that
// are much older.
func (sub *subject) boundSpans(summaries []row.Summary) error {
	rewritten := false
	for _, summary := range summaries {
		var span entity.SpanSummary
		if err := entity.SpanSummaries.Decode(summary.Data, &span); err != nil {
			return fmt.Errorf("read the span's summary: %w", err)
		}
		if at := span.Arrival.Floor(row.Millisecond).Std(); sub.needed.IsZero() || at.Before(sub.needed) {
			sub.needed = at
		}
		if at := span.Arrival.Std(); at.After(sub.to) {
			sub.to = at
		}
		rewritten = rewritten || summary.Sequence > 1
	}
	if !rewritten {
		sub.from = sub.needed
	}
	return nil
}

// boundLogs widens the bounds to the arrivals of the subject's log events.
func (sub *subject) boundLogs(indexes []row.Summary) error {
	for _, summary := range indexes {
		var index spanlogs.Index
		if err := spanlogs.Indexes.Decode(summary.Data, &index); err != nil {
			return fmt.Errorf("read the index of the span's logs: %w", err)
		}
		first := index.First.Floor(row.Millisecond).Std()
		if first.Before(sub.from) {
			sub.from = first
		}
		if sub.needed.IsZero() || first.Before(sub.needed) {
			sub.needed = first
		}
		if newest := index.Newest.Std(); newest.After(sub.to) {
			sub.to = newest
		}
	}
	return nil
}

// boundMerged takes the first arrival from the row, if that is still there, and the last from the summary.
func (sub *subject) boundMerged(ctx context.Context, tables state.Reader, summary row.Summary) (err error) {
	var merged entity.MergedSummary
	if err := entity.MergedSummaries.Decode(summary.Data, &merged); err != nil {
		return fmt.Errorf("read the entity's summary: %w", err)
	}
	sub.to = merged.Newest.Std()
	switch sub.Kind {
	case avro.KindTrace:
		var traces []row.Trace
		traces, err = tables.Traces(ctx, []row.TraceKey{sub.TraceKey(merged.Position)})
		for _, trace := range traces {
			sub.from = trace.CreatedAt.Std()
		}
	case avro.KindObservation:
		var observations []row.Observation
		observations, err = tables.Observations(ctx, []row.ObservationKey{sub.ObservationKey(merged.Position)})
		for _, observation := range observations {
			sub.from = observation.CreatedAt.Std()
		}
	case avro.KindScore:
		var scores []row.Score
		scores, err = tables.Scores(ctx, []row.ScoreKey{sub.ScoreKey(merged.Position)})
		for _, score := range scores {
			sub.from = score.CreatedAt.Std()
		}
	}
	sub.needed = sub.from
	return err
}

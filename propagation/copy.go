package propagation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/chunk"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/pipeline/deadletter"
	"github.com/tracefold/tracefold/internal/pipeline/state"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

const (
	minute = 60_000 * row.Millisecond
	// stagingPartition is how long staging writes to one partition, where a repeat with a later stamp may replace a row.
	stagingPartition = 3 * minute
	// recentlyStaged is how far back staging is searched for the other observations of a changed trace.
	// Its primary key has no id, so for older ones it is cheaper to go to observations.
	recentlyStaged = 2 * minute
	// copyBytes bounds what one statement writes, and restageBytes what is in our memory on its way back into staging.
	copyBytes    = 256 << 20
	restageBytes = 32 << 20
	rowOverhead  = 1500
)

// stagedSQL selects the staged rows that the table spans names, within a window.
const stagedSQL = `
	SELECT * FROM tracefold_staging
	PREWHERE %s
		AND (project_id, trace_id, id, toUnixTimestamp64Micro(event_ts)) IN (SELECT project_id, trace_id, id, toUnixTimestamp64Micro(version) FROM spans)
	LIMIT 1 BY project_id, trace_id, id`

// window is a range of staging stamps.
type window struct{ from, to row.Time }

func (w *window) include(stamp row.Time) { w.from, w.to = min(w.from, stamp), max(w.to, stamp) }

func (w window) sql() string {
	return "s3_first_seen_timestamp BETWEEN " + clickhouse.Time(w.from) + " AND " + clickhouse.Time(w.to+stagingPartition)
}

// stagedSpan names one version of a staged row.
type stagedSpan struct {
	ProjectID string   `col:"project_id"`
	TraceID   string   `col:"trace_id"`
	ID        string   `col:"id"`
	Version   row.Time `col:"version"`
	StartTime row.Time `col:"started"`
}

func (s stagedSpan) key() spanKey { return spanKey{traceKey{s.ProjectID, s.TraceID}, s.ID} }

// copy puts the wanted spans into events_full. Those that staging no longer holds are staged again first.
func (r *run) copy(ctx context.Context, w *work) error {
	weigh := func(key spanKey) int {
		return rowOverhead + w.copies[key].Bytes + min(w.traces[key.traceKey].Bytes, entity.MaxInheritedMetadata)
	}
	for keys := range chunk.ByWeight(slices.Collect(maps.Keys(w.copies)), copyBytes, weigh) {
		found, missing, err := r.findStaged(ctx, w, keys)
		if err != nil {
			return err
		}
		if err := r.isolate(ctx, w, found, w.staged); err != nil {
			return err
		}
		now := row.TimeOf(time.Now()).Floor(row.Millisecond)
		restaged, err := r.restage(ctx, missing, now)
		if err != nil {
			return err
		}
		if err := r.isolate(ctx, w, restaged, window{now, now}); err != nil {
			return err
		}
		for _, key := range keys {
			delete(w.copies, key)
		}
	}
	return nil
}

// findStaged returns the newest staged version of each span, unless that is older than the one wanted.
func (r *run) findStaged(ctx context.Context, w *work, keys []spanKey) (found []stagedSpan, missing []*avro.Notice, err error) {
	spans := make([]stagedSpan, len(keys))
	for i, key := range keys {
		spans[i] = stagedSpan{ProjectID: key.projectID, TraceID: key.id, ID: key.spanID}
	}
	if found, err = r.newestStaged(ctx, spans, w.staged); err != nil {
		return nil, nil, err
	}
	found = slices.DeleteFunc(found, func(s stagedSpan) bool { return s.Version < w.copies[s.key()].Version })
	present := make(map[spanKey]bool, len(found))
	for _, s := range found {
		present[s.key()] = true
	}
	for _, key := range keys {
		if !present[key] {
			missing = append(missing, w.copies[key].Notice)
		}
	}
	return found, missing, nil
}

func (r *run) newestStaged(ctx context.Context, spans []stagedSpan, staged window) (found []stagedSpan, err error) {
	if len(spans) == 0 {
		return nil, nil
	}
	err = r.ClickHouse.Current(ctx, []string{row.Staging}, func(q clickhouse.Querier) (err error) {
		found, err = clickhouse.Select[stagedSpan](ctx, q, `
			SELECT project_id, trace_id, id, max(event_ts) AS version, argMax(start_time, event_ts) AS started
			FROM `+row.Staging+`
			WHERE `+staged.sql()+` AND (project_id, trace_id, id) IN (SELECT project_id, trace_id, id FROM spans)
			GROUP BY project_id, trace_id, id`, clickhouse.NewTable("spans", spans))
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("search staging: %w", err)
	}
	return found, nil
}

// restage copies spans from traces and observations into staging. One whose row has gone, or has moved to another
// trace, is left out: there is nothing to copy, or another notice says what.
func (r *run) restage(ctx context.Context, missing []*avro.Notice, now row.Time) (spans []stagedSpan, err error) {
	for notices := range chunk.ByWeight(missing, restageBytes, func(n *avro.Notice) int { return rowOverhead + n.Bytes }) {
		places := map[string][]entity.Place{}
		for _, n := range notices {
			table, place := sourceOf(n)
			places[table] = append(places[table], place)
		}
		stored := map[string]map[[2]string][]any{}
		for table := range places {
			if stored[table], err = state.Rows(ctx, r.ClickHouse, table, places[table]); err != nil {
				return nil, err
			}
		}
		var rows []*row.Staged
		for _, n := range notices {
			table, place := sourceOf(n)
			for _, source := range stored[table][[2]string{place.ProjectID, place.ID}] {
				staged := &row.Staged{Attribution: n.Attribution, StagedAt: now}
				switch source := source.(type) {
				case *row.Trace:
					staged.Observation = entity.TraceAsSpan(source)
				case *row.Observation:
					staged.Observation = *source
				}
				if staged.TraceID == n.TraceID {
					rows = append(rows, staged)
					spans = append(spans, stagedSpan{n.ProjectID, n.TraceID, n.SpanID, staged.EventTS, staged.StartTime})
				}
			}
		}
		if err := clickhouse.Insert(ctx, r.ClickHouse, row.Staging, rows); err != nil {
			return nil, fmt.Errorf("stage again: %s", clickhouse.Redact(err))
		}
	}
	return spans, nil
}

func sourceOf(n *avro.Notice) (table string, place entity.Place) {
	if n.Type == "" {
		return row.Traces, entity.Place{ProjectID: n.ProjectID, ID: n.TraceID, Time: n.StartTime}
	}
	return row.Observations, entity.Place{ProjectID: n.ProjectID, ID: n.SpanID, Label: n.Type, Time: n.StartTime}
}

// isolate inserts spans. If ClickHouse refuses the data, it halves them until it can set the culprits aside.
func (r *run) isolate(ctx context.Context, w *work, spans []stagedSpan, staged window) error {
	if len(spans) == 0 {
		return nil
	}
	err := r.insert(ctx, w, spans, staged)
	switch {
	case err == nil:
		r.copied.Add(float64(len(spans)))
		return nil
	case clickhouse.Classify(err) != clickhouse.Data:
		return errors.New(clickhouse.Redact(err))
	case len(spans) == 1:
		asked := w.copies[spans[0].key()]
		record := *asked.record
		record.Value = avro.Notices.Append(nil, asked.Notice)
		return r.dead.Send(ctx, r.client, deadletter.Letter{Record: &record, Cause: clickhouse.Redact(err)})
	}
	if err := r.isolate(ctx, w, spans[:len(spans)/2], staged); err != nil {
		return err
	}
	return r.isolate(ctx, w, spans[len(spans)/2:], staged)
}

func (r *run) insert(ctx context.Context, w *work, spans []stagedSpan, staged window) error {
	owners := map[traceKey]Owner{}
	for _, s := range spans {
		w.written[entity.Place{ProjectID: s.ProjectID, ID: s.TraceID, Label: s.ID, Time: s.StartTime}] = true
		if trace, exists := w.traces[s.key().traceKey]; exists {
			owners[s.key().traceKey] = Owner{s.ProjectID, s.TraceID, trace.Time, int64(min(trace.Revision, entity.MaxRevision))}
		}
	}
	query := CopyStatement(fmt.Sprintf(stagedSQL, staged.sql()), "dual-write")
	return r.ClickHouse.Current(ctx, []string{row.Staging, row.Traces}, func(q clickhouse.Querier) error {
		return q.Exec(ctx, query,
			clickhouse.NewTable("spans", spans), clickhouse.NewTable("owners", slices.Collect(maps.Values(owners))))
	})
}

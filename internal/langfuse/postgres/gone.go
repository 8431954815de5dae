package postgres

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/pipeline/state"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// tracesPerQuery bounds the ids that ClickHouse holds in memory to compare summaries with rows.
const tracesPerQuery = 2_000_000

// deleteGoneTraces passes on the traces of a finished selection that no statement has named.
//
// It does so once, and notes that in the bucket. Later, the traces that a loss has taken could pass for these.
func (f *Follower) deleteGoneTraces(ctx context.Context, s *selection, action batchAction) error {
	key := f.Raw.Prefix + "tracefold/langfuse/selections/" + url.PathEscape(s.ProjectID)
	finished := action.FinishedAt.UTC().Format(time.RFC3339Nano)
	noted, err := f.Raw.Objects.Get(ctx, key, 0, -1)
	if err != nil && !errors.Is(err, objstore.ErrNotFound) {
		return err
	}
	if string(noted) == finished {
		return nil
	}
	if unnamed := action.Deleted - len(s.named); unnamed > 0 {
		if err := f.deleteUnnamed(ctx, s, unnamed); err != nil {
			return err
		}
	}
	return f.Raw.Objects.Put(ctx, key, []byte(finished))
}

// deleteUnnamed takes the traces that have gone as deleted, if the number that Langfuse has deleted accounts for them.
// Fewer than that may have gone, because Langfuse has traces of its own, but then some of ours must be left.
func (f *Follower) deleteUnnamed(ctx context.Context, s *selection, deleted int) error {
	gone, someLeft, err := f.findGone(ctx, s, deleted+1)
	if err != nil {
		return fmt.Errorf("look for the traces that have gone: %w", err)
	}
	if len(gone) > deleted || (len(gone) > 0 && len(gone) < deleted && !someLeft) {
		f.Monitor.Log.Error("the traces that have gone are not those that Langfuse has deleted, "+
			"so no raw events are erased; if rows were lost, delete the traces by id and replay with --rebuild",
			"project", s.ProjectID, "deleted", deleted)
		return nil
	}
	deletedAt := make(map[deletion.Trace]time.Time, len(gone))
	for _, trace := range gone {
		deletedAt[trace] = s.At
	}
	return f.deleteTraces(ctx, deletedAt, 0)
}

// findGone returns the unmarked traces that were stored before a selection and have no row, until it has enough.
// It also reports whether any trace from before the selection has a row.
func (f *Follower) findGone(ctx context.Context,
	s *selection, enough int) (gone []deletion.Trace, someLeft bool, err error) {
	project := "project_id = " + clickhouse.Quote(s.ProjectID)
	summarized := fmt.Sprintf("%s PREWHERE %s AND kind IN ('%s', '%s')",
		row.Summaries, project, avro.KindTrace, avro.KindSpans)
	type count struct {
		Traces uint64 `col:"traces"`
	}
	counts, err := clickhouse.Select[count](ctx, f.ClickHouse, "SELECT uniq(id) AS traces FROM "+summarized)
	if err != nil {
		return nil, false, err
	}
	shares := counts[0].Traces/tracesPerQuery + 1
	for share := uint64(0); share < shares && len(gone) < enough; share++ {
		inShare := func(id string) string { return fmt.Sprintf("cityHash64(%s) %% %d = %d", id, shares, share) }
		var candidates []string
		var id string
		var hasOldRow uint8
		// The scan only proposes. It reads the tables at different moments, and perhaps on a replica that lags.
		query := fmt.Sprintf(`
			SELECT id, max(is_old) AS has_old_row FROM (
				SELECT id, 0 AS is_row, 0 AS is_old FROM %s WHERE %s
				UNION ALL SELECT id, 1, created_at <= %s FROM traces WHERE %[4]s AND %[2]s AND is_deleted = 0
				UNION ALL SELECT trace_id, 1, created_at <= %[3]s FROM events_core
				WHERE %[4]s AND %[5]s AND is_deleted = 0
			) GROUP BY id HAVING min(is_row) = 0 AND (max(is_row) = 0 OR has_old_row)`,
			summarized, inShare("id"), clickhouse.Time(row.TimeOf(s.At)), project, inShare("trace_id"))
		err := clickhouse.Each(ctx, f.ClickHouse, query, []any{&id, &hasOldRow}, func() error {
			if hasOldRow == 0 && isID(id) && !s.named[id] {
				candidates = append(candidates, id)
			}
			someLeft = someLeft || hasOldRow != 0
			return nil
		})
		if err != nil {
			return nil, false, err
		}
		for ids := range slices.Chunk(candidates, idsPerRequest) {
			confirmed, err := f.confirmGone(ctx, s, ids)
			if err != nil {
				return nil, false, err
			}
			gone = append(gone, confirmed...)
			if len(gone) >= enough {
				break
			}
		}
	}
	return gone, someLeft, nil
}

// confirmGone reads the summaries first and the rows afterwards. A writer inserts them the other way round, so a row
// that a summary vouches for and that is not found has gone.
func (f *Follower) confirmGone(ctx context.Context, s *selection, ids []string) ([]deletion.Trace, error) {
	var keys []entity.Key
	for _, id := range ids {
		keys = append(keys,
			entity.Key{ProjectID: s.ProjectID, Kind: avro.KindTrace, ID: id},
			entity.Key{ProjectID: s.ProjectID, Kind: avro.KindSpans, ID: id})
	}
	summaries, err := state.NewReader(f.ClickHouse).Summaries(ctx, keys)
	if err != nil {
		return nil, err
	}
	storedBefore := func(summary row.Summary) bool { return entity.HadRowBy(&summary, row.TimeOf(s.At)) }
	var traces []deletion.Trace
	for i, id := range ids {
		if slices.ContainsFunc(slices.Concat(summaries[keys[2*i]], summaries[keys[2*i+1]]), storedBefore) {
			traces = append(traces, deletion.Trace{ProjectID: s.ProjectID, ID: id})
		}
	}
	if len(traces) == 0 {
		return nil, nil
	}
	kept, err := f.Deleted(ctx, traces)
	if err != nil {
		return nil, err
	}
	err = f.ClickHouse.Current(ctx, []string{row.Traces, row.EventsFull}, func(q clickhouse.Querier) error {
		type traceID struct {
			ID string `col:"id"`
		}
		found, err := clickhouse.Select[traceID](ctx, q, fmt.Sprintf(`
			SELECT id FROM traces WHERE project_id = %s AND id IN (SELECT id FROM wanted) AND is_deleted = 0
			UNION DISTINCT
			SELECT trace_id FROM events_full
			WHERE project_id = %[1]s AND trace_id IN (SELECT id FROM wanted) AND is_deleted = 0`,
			clickhouse.Quote(s.ProjectID)), traceTable("wanted", traces))
		for _, trace := range found {
			kept[deletion.Trace{ProjectID: s.ProjectID, ID: trace.ID}] = true
		}
		return err
	})
	return slices.DeleteFunc(traces, func(t deletion.Trace) bool { return kept[t] }), err
}

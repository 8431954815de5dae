package writer

import (
	"context"
	"errors"
	"slices"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/pipeline/deadletter"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
)

// step inserts what the items hold for one table, and returns how many rows that was.
type step func(ctx context.Context, db *clickhouse.Client, items []*item) (int, error)

// store inserts the rows, then the staging rows, and the summaries last: a summary vouches for all the rest.
func (r *run) store(ctx context.Context, items []*item) error {
	if err := r.Monitor.Retry(ctx, "look up deletions", func() error { return r.dropDeleted(ctx, items) }); err != nil {
		return err
	}
	for i, insert := range []step{r.table.insertRows, r.table.insertStaged, insertSummaries} {
		count, err := r.isolate(ctx, insert, items)
		if err != nil {
			return err
		}
		if i == 0 {
			r.rows.Add(float64(count))
		}
	}
	return nil
}

// dropDeleted refuses what has been deleted since its processor looked, or has expired. The last check of a deletion
// relies on this: a batch that begins after the markers are written stores nothing of it.
func (r *run) dropDeleted(ctx context.Context, items []*item) error {
	if len(items) == 0 {
		return nil
	}
	if err := r.Deletions.Sync(ctx); err != nil {
		return err
	}
	writes := make([]deletion.Write, len(items))
	for i, it := range items {
		writes[i] = deletion.Write{Write: it.Write, Owner: r.table.owner(it)}
	}
	deleted, err := r.Deletions.DeletedWrites(ctx, writes)
	if err != nil {
		return err
	}
	for i, it := range items {
		it.refused = it.refused || deleted[i]
	}
	return nil
}

// isolate runs a step until it succeeds. If ClickHouse refuses the data, it halves the items until it has found
// each one that is to blame, and sets those aside. Any other error, such as a missing table, is waited out.
func (r *run) isolate(ctx context.Context, insert step, items []*item) (count int, err error) {
	var refusal error
	retrying := false
	err = r.Monitor.Retry(ctx, "insert", func() (err error) {
		// An outage may last long enough for rows to be deleted meanwhile.
		if retrying {
			if err := r.dropDeleted(ctx, items); err != nil {
				return err
			}
		}
		retrying = true
		// What belongs to a lost partition is its next owner's to store.
		items = slices.DeleteFunc(slices.Clone(items), func(it *item) bool { return it.refused || it.part.Ended() })
		if count, err = insert(ctx, r.ClickHouse, items); err == nil {
			return nil
		}
		// A failed insert may have stored any of its rows, or reached a table but not its view.
		for _, it := range items {
			it.repeated = true
		}
		if clickhouse.Classify(err) == clickhouse.Data {
			refusal = err
			return nil
		}
		return telemetry.At(errors.New(clickhouse.Redact(err)), items[0].origin())
	})
	if err != nil || refusal == nil {
		return count, err
	}
	if len(items) == 1 {
		it := items[0]
		it.refused = true
		telemetry.Fail(ctx, "insert", telemetry.At(errors.New(clickhouse.Redact(refusal)), it.origin()))
		return 0, r.dead.Send(ctx, r.client, deadletter.Letter{
			Record: it.record, Item: it.index, Cause: clickhouse.Redact(refusal), Sources: it.origins,
		})
	}
	first, err := r.isolate(ctx, insert, items[:len(items)/2])
	if err != nil {
		return first, err
	}
	second, err := r.isolate(ctx, insert, items[len(items)/2:])
	return first + second, err
}

func insertSummaries(ctx context.Context, db *clickhouse.Client, items []*item) (int, error) {
	summaries := make([]*row.Summary, 0, len(items))
	for _, it := range items {
		for i := range it.Summaries {
			summaries = append(summaries, &it.Summaries[i])
		}
	}
	return len(summaries), clickhouse.Insert(ctx, db, row.Summaries, summaries)
}

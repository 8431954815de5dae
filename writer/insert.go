package writer

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/bisect"
	"github.com/tracefold/tracefold/internal/base/guard"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/pipeline/deadletter"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
)

// insertFunc inserts what the items hold for one table.
type insertFunc[R any] func(context.Context, []*item[R]) error

// store inserts the rows, then the staging rows, then the summaries. The summaries come last because the processor
// takes a summary as proof that the rest is stored.
func (h *handler[R]) store(ctx context.Context, items []*item[R]) error {
	lookUpDeletions := func() error {
		kept := slices.DeleteFunc(slices.Clone(items), func(it *item[R]) bool { return it.dropped })
		return h.Monitor.Retry(ctx, "look up deletions", func() error { return h.dropDeleted(ctx, kept) })
	}
	if err := lookUpDeletions(); err != nil {
		return err
	}
	if err := h.insertOrSetAside(ctx, h.insertRows, items); err != nil {
		return err
	}
	if err := h.insertOrSetAside(ctx, h.insertStaged, items); err != nil {
		return err
	}
	// A trace's deletion that has begun meanwhile may remove an observation's or a score's row without noting its id,
	// and would then never find the summary.
	if h.table.isMember {
		if err := lookUpDeletions(); err != nil {
			return err
		}
	}
	return h.insertOrSetAside(ctx, h.insertSummaries, items)
}

func (h *handler[R]) insertOrSetAside(ctx context.Context, insert insertFunc[R], items []*item[R]) error {
	return bisect.Run(items,
		func(items []*item[R]) (refusal, err error) { return h.retryInsert(ctx, insert, items) },
		func(culprit *item[R], refusal error) error { return h.setAside(ctx, culprit, refusal) })
}

// dropDeleted drops the items that have expired, or have been deleted since the processor looked. The last check of a
// deletion relies on this: a batch that begins after the deletion's markers are written stores nothing of it.
func (h *handler[R]) dropDeleted(ctx context.Context, items []*item[R]) error {
	if len(items) == 0 {
		return nil
	}
	if err := h.Deletions.Sync(ctx); err != nil {
		return err
	}
	writes := make([]deletion.Write, len(items))
	for i, it := range items {
		writes[i].Write = it.Write
		if len(it.Row) > 0 {
			writes[i].Owner = deletion.OwnerOf(&it.rows[0])
		}
	}
	deleted, err := h.Deletions.DeletedWrites(ctx, writes)
	if err != nil {
		return err
	}
	for i, it := range items {
		it.dropped = it.dropped || deleted[i]
	}
	return nil
}

// retryInsert calls insert until it succeeds, ClickHouse refuses the data, or it panics on the data. It waits out any
// other error, such as a missing table.
func (h *handler[R]) retryInsert(ctx context.Context, insert insertFunc[R], items []*item[R]) (refusal, err error) {
	isRetry := false
	err = h.Monitor.Retry(ctx, "insert", func() error {
		// An outage may last long enough for rows to be deleted meanwhile.
		if isRetry {
			if err := h.dropDeleted(ctx, items); err != nil {
				return err
			}
		}
		isRetry = true
		// The items of a lost partition are left to its next owner.
		items = slices.DeleteFunc(slices.Clone(items), func(it *item[R]) bool {
			return it.dropped || it.partition.Ended()
		})
		if len(items) == 0 {
			return nil
		}
		err := guard.Run(func() error { return insert(ctx, items) })
		if err == nil {
			return nil
		}
		// A failed insert may have stored any of its rows, or reached a table but not its view.
		for _, it := range items {
			it.maybeRepeated = true
		}
		redacted := errors.New(clickhouse.Redact(err))
		if _, panicked := errors.AsType[*guard.Panic](err); panicked || clickhouse.Classify(err) == clickhouse.Data {
			refusal = redacted
			return nil
		}
		return telemetry.At(redacted, items[0].firstOrigin())
	})
	return refusal, err
}

// setAside makes a dead letter of an item that ClickHouse refuses, and keeps the item out of the later inserts.
func (h *handler[R]) setAside(ctx context.Context, it *item[R], refusal error) error {
	it.dropped = true
	telemetry.Fail(ctx, "insert", telemetry.At(refusal, it.firstOrigin()))
	letter := deadletter.Letter{Record: it.record, Item: it.index, Cause: refusal.Error(), Sources: it.origins}
	return h.deadLetters.Send(ctx, h.producer, letter)
}

func (it *item[R]) firstOrigin() *avro.Pointer {
	if len(it.origins) == 0 {
		return nil
	}
	return &it.origins[0]
}

func (h *handler[R]) insertRows(ctx context.Context, items []*item[R]) error {
	rows := make([]*R, 0, len(items))
	for _, it := range items {
		for i := range it.rows {
			rows = append(rows, &it.rows[i])
		}
	}
	if err := h.table.insert(h.Store, ctx, rows); err != nil {
		return err
	}
	h.insertedRows.Add(float64(len(rows)))
	return nil
}

// insertStaged stamps the staging rows with the time of the insert. They expire by that stamp, so even a row that
// arrives late stays for its whole lifetime.
func (h *handler[R]) insertStaged(ctx context.Context, items []*item[R]) error {
	var staged []*row.Staged
	now := row.TimeOf(time.Now()).Floor(row.Millisecond)
	for _, it := range items {
		it.stagedAt = now
		if len(it.Row) > 0 && it.Staged != nil && h.table.asSpan != nil {
			span := h.table.asSpan(&it.rows[0])
			staged = append(staged, &row.Staged{Observation: span, Attribution: *it.Staged, StagedAt: now})
		}
	}
	return h.Store.InsertStaged(ctx, staged)
}

func (h *handler[R]) insertSummaries(ctx context.Context, items []*item[R]) error {
	summaries := make([]*row.Summary, 0, len(items))
	for _, it := range items {
		for i := range it.Summaries {
			summaries = append(summaries, &it.Summaries[i])
		}
	}
	return h.Store.InsertSummaries(ctx, summaries)
}

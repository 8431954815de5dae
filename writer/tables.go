package writer

import (
	"context"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// table is the part of a writer that depends on its row type.
type table interface {
	decode(*avro.Write) (any, error)
	insertRows(ctx context.Context, db *clickhouse.Client, items []*item) (int, error)
	insertStaged(ctx context.Context, db *clickhouse.Client, items []*item) (int, error)
	// repeats returns the notices that clean up after an item that may have been inserted twice.
	repeats(*item) []avro.Notice
	// owner says whose the item's row is.
	owner(*item) deletion.Owner
}

var tables = map[string]table{
	row.Traces:       typed[row.Trace]{name: row.Traces, codec: avro.Traces, asSpan: entity.TraceAsSpan},
	row.Observations: typed[row.Observation]{name: row.Observations, codec: avro.Observations, asSpan: func(o *row.Observation) row.Observation { return *o }},
	row.Scores:       typed[row.Score]{name: row.Scores, codec: avro.Scores},
	row.RunItems:     typed[row.RunItem]{name: row.RunItems, codec: avro.RunItems},
	// Only the events tables are read without FINAL, so only there does a repeat show.
	row.EventsFull: typed[row.Event]{name: row.EventsFull, codec: avro.Events, repeat: func(e *row.Event) avro.Notice {
		return avro.Notice{Action: avro.ActionRepeated, ProjectID: e.ProjectID, TraceID: e.TraceID, SpanID: e.SpanID, StartTime: e.StartTime}
	}},
}

type typed[R any] struct {
	name   string
	codec  *avro.Codec[R]
	asSpan func(*R) row.Observation
	repeat func(*R) avro.Notice
}

// decode returns the write's row, if it has one, and then its tombstones.
func (t typed[R]) decode(write *avro.Write) (any, error) {
	encoded := write.Tombstones
	if len(write.Row) > 0 {
		encoded = append([][]byte{write.Row}, encoded...)
	}
	rows := make([]R, len(encoded))
	for i, data := range encoded {
		if err := t.codec.Decode(data, &rows[i]); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

func (t typed[R]) rows(items ...*item) []*R {
	rows := make([]*R, 0, len(items))
	for _, it := range items {
		decoded := it.decoded.([]R)
		for i := range decoded {
			rows = append(rows, &decoded[i])
		}
	}
	return rows
}

func (t typed[R]) insertRows(ctx context.Context, db *clickhouse.Client, items []*item) (int, error) {
	rows := t.rows(items...)
	return len(rows), clickhouse.Insert(ctx, db, t.name, rows)
}

// insertStaged stamps the rows as it writes them, so that however late they are they have their whole lifetime.
func (t typed[R]) insertStaged(ctx context.Context, db *clickhouse.Client, items []*item) (int, error) {
	var staged []*row.Staged
	now := row.TimeOf(time.Now()).Floor(row.Millisecond)
	for _, it := range items {
		it.stagedAt = now
		if len(it.Row) > 0 && it.Staged != nil && t.asSpan != nil {
			staged = append(staged, &row.Staged{Observation: t.asSpan(&it.decoded.([]R)[0]), Attribution: *it.Staged, StagedAt: now})
		}
	}
	return len(staged), clickhouse.Insert(ctx, db, row.Staging, staged)
}

func (t typed[R]) repeats(it *item) (notices []avro.Notice) {
	if t.repeat != nil {
		for _, r := range t.rows(it) {
			notices = append(notices, t.repeat(r))
		}
	}
	return notices
}

func (t typed[R]) owner(it *item) deletion.Owner {
	if len(it.Row) == 0 {
		return deletion.Owner{}
	}
	return deletion.OwnerOf(&it.decoded.([]R)[0])
}

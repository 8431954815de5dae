package main

import (
	"context"
	"fmt"
	"time"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
)

const (
	pollInterval = 100 * time.Millisecond
	// stallTimeout is how long a run waits for something that makes no progress.
	stallTimeout = 90 * time.Second

	// sentSpan leaves out the root that propagation adds to a trace of the batch API.
	sentSpan = "NOT startsWith(span_id, 't-')"
	// complete holds for a row that has its span's end and its trace's fields.
	complete = "end_time IS NOT NULL AND user_id != ''"
	// completeSpans are the rows that need no more writing.
	completeSpans = row.EventsFull + " WHERE " + complete + " AND " + sentSpan
)

// count runs a query for one number.
func (inst *installation) count(ctx context.Context, expression, from string) (int, error) {
	type number struct {
		N uint64 `col:"n"`
	}
	rows, err := clickhouse.Select[number](ctx, inst.DB, "SELECT toUInt64("+expression+") AS n FROM "+from)
	if err != nil {
		return 0, err
	}
	return int(rows[0].N), nil
}

// texts runs a query for one column of text.
func (inst *installation) texts(ctx context.Context, expression, from string) (texts []string, err error) {
	type text struct {
		Text string `col:"text"`
	}
	rows, err := clickhouse.Select[text](ctx, inst.DB, "SELECT "+expression+" AS text FROM "+from)
	for _, r := range rows {
		texts = append(texts, r.Text)
	}
	return texts, err
}

func (inst *installation) awaitMerges(ctx context.Context) error {
	for {
		if merges, err := inst.count(ctx, "count()", "system.merges"); err != nil || merges == 0 {
			return err
		}
		if !pace.Sleep(ctx, 5*pollInterval) {
			return ctx.Err()
		}
	}
}

// settle merges each events table into one part. Only then is every deferred index sure to have been built.
func (inst *installation) settle(ctx context.Context) error {
	for _, table := range []string{row.EventsFull, row.EventsCore} {
		if err := inst.DB.Exec(ctx, "OPTIMIZE TABLE "+table+" FINAL"); err != nil {
			return err
		}
	}
	return nil
}

// await waits until from has want rows. To take little from the inserts, from should name a table alone, which
// ClickHouse counts without reading it, or filter by narrow columns.
func (inst *installation) await(ctx context.Context, from string, want int) error {
	most := 0
	progressed := time.Now()
	for {
		started := time.Now()
		got, err := inst.count(ctx, "count()", from)
		switch {
		case err != nil || got >= want:
			return err
		case got > most:
			most = got
			progressed = time.Now()
		case time.Since(progressed) > stallTimeout:
			return fmt.Errorf("only %d of %d rows have reached %s", got, want, from)
		}
		if !pace.Sleep(ctx, max(pollInterval, 5*time.Since(started))) {
			return ctx.Err()
		}
	}
}

// audit is what a table holds of one tenant.
type audit struct {
	ledger
	Distinct uint64 `col:"different"`
	Complete uint64 `col:"complete"`
}

func (a audit) against(acked ledger) error {
	if a == (audit{acked, acked.Spans, acked.Spans}) {
		return nil
	}
	return fmt.Errorf("%d spans were acknowledged, but there are %d rows, %d of them complete, "+
		"with %d different ids, whose sum is off by %d",
		acked.Spans, a.Spans, a.Complete, a.Distinct, int64(a.IDSum-acked.IDSum))
}

func (inst *installation) audit(ctx context.Context, t *tenant, from, id, isComplete string) error {
	rows, err := clickhouse.Select[audit](ctx, inst.DB, fmt.Sprintf(`
		SELECT count() AS spans, sum(reinterpretAsUInt64(reverse(unhex(%[1]s)))) AS id_sum,
			uniqExact(%[1]s) AS different, countIf(%[2]s) AS complete
		FROM %[3]s WHERE project_id = %[4]s AND NOT startsWith(%[1]s, 't-')`,
		id, isComplete, from, clickhouse.Quote(t.ID)))
	if err == nil {
		err = rows[0].against(t.ledger())
	}
	if err != nil {
		return fmt.Errorf("%s: %w", from, err)
	}
	return nil
}

// verify checks, without FINAL, that both events tables hold one complete row for each acknowledged span and no other.
// It allows time for superseded rows to be deleted, and for an insert to pass from one table to the other.
func (inst *installation) verify(ctx context.Context, tenants ...*tenant) error {
	deadline := time.Now().Add(stallTimeout)
	for _, t := range tenants {
		for _, table := range []string{row.EventsFull, row.EventsCore} {
			for {
				err := inst.audit(ctx, t, table, "span_id", complete)
				if err == nil {
					break
				}
				if time.Now().After(deadline) {
					return err
				}
				if !pace.Sleep(ctx, 5*pollInterval) {
					return ctx.Err()
				}
			}
		}
	}
	return nil
}

package state

import (
	"context"
	"fmt"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// Summaries is going away: use Reader.
func Summaries(ctx context.Context, db *clickhouse.Client, keys []entity.Key) (map[entity.Key][]row.Summary, error) {
	return NewReader(db).Summaries(ctx, keys)
}

// Rows returns the live rows of table at the given places, by project and entity id. Each is a pointer to the
// table's row type. A row that was deleted is absent.
func Rows(ctx context.Context, db *clickhouse.Client, table string, places []entity.Place) (map[[2]string][]any, error) {
	switch table {
	case row.Traces:
		return rows(ctx, db, table, places, "project_id, toDate(timestamp), id", "project_id, toDate(time), id", "id",
			func(r *row.Trace) ([2]string, uint8) { return [2]string{r.ProjectID, r.ID}, r.IsDeleted })
	case row.Observations:
		return rows(ctx, db, table, places, "project_id, type, toDate(start_time), id", "project_id, label, toDate(time), id", "id",
			func(r *row.Observation) ([2]string, uint8) { return [2]string{r.ProjectID, r.ID}, r.IsDeleted })
	case row.Scores:
		return rows(ctx, db, table, places, "project_id, toDate(timestamp), name, id", "project_id, toDate(time), label, id", "id",
			func(r *row.Score) ([2]string, uint8) { return [2]string{r.ProjectID, r.ID}, r.IsDeleted })
	default:
		return rows(ctx, db, table, places, SpanKey("trace_id", "span_id", "start_time"), SpanKey("id", "label", "time"), "trace_id, span_id",
			func(r *row.Event) ([2]string, uint8) { return [2]string{r.ProjectID, r.TraceID}, r.IsDeleted })
	}
}

// SpanKey spells the sort key of the events tables, and the trace id, over columns of the given names.
func SpanKey(traceID, spanID, startTime string) string {
	return fmt.Sprintf("project_id, toStartOfMinute(%[3]s), xxHash32(%[1]s), %[1]s, %[2]s, %[3]s", traceID, spanID, startTime)
}

func rows[R any](ctx context.Context, db *clickhouse.Client, table string, places []entity.Place,
	key, placeKey, identity string, describe func(*R) (owner [2]string, isDeleted uint8),
) (map[[2]string][]any, error) {
	filter := fmt.Sprintf("(%s) IN (SELECT %s FROM places)", key, placeKey)
	if identity == "id" {
		// The primary key of these tables ends before the id. A skip index finds that.
		filter += " AND id IN (SELECT id FROM places)"
	}
	query := fmt.Sprintf("SELECT %s FROM %s PREWHERE %s ORDER BY event_ts DESC LIMIT 1 BY project_id, %s", columns[R](), table, filter, identity)
	var newest []R
	err := db.Current(ctx, []string{table}, func(q clickhouse.Querier) (err error) {
		newest, err = clickhouse.Select[R](ctx, q, query, clickhouse.NewTable("places", places))
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("look up rows of %s: %w", table, err)
	}
	live := map[[2]string][]any{}
	for _, r := range newest {
		if owner, isDeleted := describe(&r); isDeleted == 0 {
			live[owner] = append(live[owner], &r)
		}
	}
	return live, nil
}

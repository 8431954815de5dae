// Package state reads summaries and rows back from ClickHouse by primary key, many at a time.
package state

import (
	"context"
	"fmt"
	"strings"

	"github.com/tracefold/tracefold/internal/client/clickhouse"
)

// Reader sees every insert that was acknowledged before a call began, on whichever replica. It is safe for concurrent
// use, and a call without keys makes no query.
type Reader struct {
	db *clickhouse.Client
}

// NewReader returns a reader of the tables in db.
func NewReader(db *clickhouse.Client) Reader { return Reader{db} }

// selectAt runs a query of one table, in which the keys can be read as the table `keys`.
func selectAt[R, K any](ctx context.Context, r Reader, table, query string, keys []K) ([]R, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	return selectCurrent[R](ctx, r, table, query, clickhouse.NewTable("keys", keys))
}

func selectCurrent[R any](
	ctx context.Context, r Reader, table, query string, external ...clickhouse.Table,
) ([]R, error) {
	var rows []R
	err := r.db.Current(ctx, []string{table}, func(q clickhouse.Querier) (err error) {
		rows, err = clickhouse.Select[R](ctx, q, query, external...)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", table, err)
	}
	return rows, nil
}

func columns[R any]() string { return "`" + strings.Join(clickhouse.Columns[R](), "`, `") + "`" }

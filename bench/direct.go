package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"runtime"

	"github.com/tracefold/tracefold/internal/clickhouse"
	"github.com/tracefold/tracefold/internal/row"
)

// blockRows is about what a writer inserts at full rate.
const blockRows = 12_000

// insertDirectly reads the stored spans as blocks in the Native format, empties the tables, and times nothing but
// the insert of those blocks, one for each core at a time.
func (s *site) insertDirectly(ctx context.Context) (usage, error) {
	blocks := make([][]byte, (s.first.spans()+blockRows-1)/blockRows)
	for i := range blocks {
		var err error
		blocks[i], err = s.overHTTP(ctx, fmt.Sprintf("SELECT * FROM %s WHERE %s AND cityHash64(trace_id) %% %d = %d ORDER BY event_ts FORMAT Native",
			row.EventsFull, sentSpan, len(blocks), i), nil)
		if err != nil {
			return usage{}, fmt.Errorf("read blocks: %w", err)
		}
	}
	// This also ends the merges that the pipeline has left behind.
	for _, table := range []string{row.EventsFull, row.EventsCore, row.Observations, row.Traces, "tracefold_staging", "tracefold_summaries"} {
		if err := s.DB.Exec(ctx, "TRUNCATE TABLE "+table); err != nil {
			return usage{}, err
		}
	}
	u, err := s.measure(func() error {
		return each(ctx, len(blocks), runtime.NumCPU(), func(ctx context.Context, i int) error {
			_, err := s.overHTTP(ctx, "INSERT INTO "+row.EventsFull+" FORMAT Native", blocks[i])
			return err
		})
	})
	if err == nil {
		err = s.verify(ctx, s.first)
	}
	if err != nil {
		return u, fmt.Errorf("direct insert: %w", err)
	}
	return u, nil
}

// overHTTP runs a statement with no driver between, so that blocks pass as they are.
func (s *site) overHTTP(ctx context.Context, statement string, data []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.clickHouseURL, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	request.URL.Path, request.URL.RawQuery = "/", url.Values{
		"query": {statement}, "database": {s.DB.Database()}, "async_insert": {"0"}, "wait_end_of_query": {"1"},
		// The writers leave these to a part's first merge, so the limit must too.
		"exclude_materialize_skip_indexes_on_insert": {clickhouse.DeferredIndexes},
	}.Encode()
	return exchange(request, http.StatusOK)
}

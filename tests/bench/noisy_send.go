package main

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
)

// insist sends again for as long as the API asks for that, up to stallTimeout. A neighbour may be slowed down.
func insist(ctx context.Context, send func() error) error {
	began := time.Now()
	for {
		err := send()
		refused, ok := errors.AsType[*refusal](err)
		again := ok && (refused.status == http.StatusServiceUnavailable || refused.status == http.StatusTooManyRequests)
		if !again || time.Since(began) > stallTimeout {
			return err
		}
		if !pace.Sleep(ctx, pollInterval) {
			return ctx.Err()
		}
	}
}

// export sends the neighbour's spans until they are acknowledged.
func (h *neighbourhood) export(ctx context.Context, spans []span, rootOnly bool) error {
	return insist(ctx, func() error { return h.first.export(ctx, spans, rootOnly, time.Now()) })
}

func (h *neighbourhood) ownRows() string {
	return row.EventsFull + " WHERE project_id = " + clickhouse.Quote(h.first.ID)
}

// awaitOwnSpans waits until the neighbour has as many complete rows as acknowledged spans.
func (h *neighbourhood) awaitOwnSpans(ctx context.Context) error {
	return h.await(ctx, h.ownRows()+" AND "+complete+" AND "+sentSpan, h.first.spans())
}

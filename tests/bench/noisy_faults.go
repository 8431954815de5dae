package main

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
)

// These neighbours send scores while a server that the scores need is at fault.
const (
	scoresPerSecond = 10
	hangSeconds     = 20
	// blockedSeconds is long enough to fill the queues between the stages.
	blockedSeconds = 60
)

func (h *neighbourhood) scoresWhilePostgresHangs(ctx context.Context) error {
	h.langfuse.Exec(h.scope, `INSERT INTO score_configs (id, project_id, name, data_type)
		VALUES ('stars', $1, 'stars', 'NUMERIC')`, h.first.ID)
	const fields = `"configId":"stars",`
	// The first score makes the API read the config.
	if err := h.sendScore(ctx, 0, fields); err != nil {
		return err
	}
	h.postgres.Stall()
	sent, err := h.sendScores(ctx, hangSeconds, fields)
	h.postgres.Resume()
	if err != nil {
		return err
	}
	return h.awaitScores(ctx, sent)
}

func (h *neighbourhood) blockedTable(ctx context.Context) error {
	const away = row.Scores + "_away"
	if err := h.DB.Exec(ctx, "RENAME TABLE "+row.Scores+" TO "+away); err != nil {
		return err
	}
	sent, err := h.sendScores(ctx, blockedSeconds, "")
	if err != nil {
		return err
	}
	if err := h.DB.Exec(ctx, "RENAME TABLE "+away+" TO "+row.Scores); err != nil {
		return err
	}
	return h.awaitScores(ctx, sent)
}

// sendScores sends scores with the ids from 0 on, and returns how many.
func (h *neighbourhood) sendScores(ctx context.Context, seconds int, fields string) (int, error) {
	count := h.scaled(seconds) * scoresPerSecond
	return count, paced(ctx, count, time.Second/scoresPerSecond, func(ctx context.Context, n int, _ time.Time) error {
		return h.sendScore(ctx, n, fields)
	})
}

func (h *neighbourhood) sendScore(ctx context.Context, n int, fields string) error {
	score := fmt.Appendf(nil, `{%s"id":"%d","traceId":"t","name":"stars","value":1}`, fields, n)
	return insist(ctx, func() error {
		_, err := h.first.call(ctx, http.MethodPost, "/api/public/scores", "application/json", score, http.StatusOK)
		return err
	})
}

func (h *neighbourhood) awaitScores(ctx context.Context, sent int) error {
	ids := "(SELECT DISTINCT id FROM " + row.Scores + " WHERE project_id = " + clickhouse.Quote(h.first.ID) + ")"
	return h.await(ctx, ids, sent)
}

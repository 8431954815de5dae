package state

import (
	"context"
	"errors"
	"fmt"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/clickhouse"
	"github.com/tracefold/tracefold/internal/rules/entity"
	"github.com/tracefold/tracefold/internal/rules/spanlogs"
)

// Logs returns the log records at each place that has any. Those of a damaged summary count as gone.
func Logs(ctx context.Context, db *clickhouse.Client, places []entity.LogPlace) (entity.StoredLogs, error) {
	if len(places) == 0 {
		return nil, nil
	}
	type slot struct {
		Key  uint64 `col:"key"`
		Part string `col:"part"`
	}
	slots := make([]slot, len(places))
	for i, place := range places {
		slots[i] = slot{place.Hash(), place.Part}
	}
	query := "SELECT " + columns[row.Summary]() + " FROM " + row.Summaries +
		" PREWHERE (key, part) IN wanted ORDER BY sequence DESC LIMIT 1 BY project_id, kind, id, part"
	var live []row.Summary
	err := db.Current(ctx, []string{row.Summaries}, func(q clickhouse.Querier) (err error) {
		live, err = clickhouse.Select[row.Summary](ctx, q, query, clickhouse.NewTable("wanted", slots))
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("look up log records: %w", err)
	}
	stored := make(entity.StoredLogs, len(live))
	for _, summary := range live {
		var list spanlogs.RecordList
		err := spanlogs.RecordLists.Decode(summary.Data, &list)
		if errors.Is(err, avro.ErrUnknownSchema) {
			return nil, fmt.Errorf("log records of project %s: %w", summary.ProjectID, err)
		}
		if err == nil {
			key := entity.Key{ProjectID: summary.ProjectID, Kind: summary.Kind, ID: summary.ID}
			stored[entity.LogPlace{Key: key, Part: summary.SubKey}] = list.Records
		}
	}
	return stored, nil
}

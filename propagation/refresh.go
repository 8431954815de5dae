package propagation

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// A trace may have any number of observations. If it has very many, a batch copies only a page of them, and sends a
// notice for the rest. So a refresh takes bounded memory, and the notices of other traces get in between.

// defaultRefreshPage is how many observations of such traces one batch copies.
const defaultRefreshPage = 10_000

// readMemberPages returns the next members of the crowded traces, and of those whose refresh goes on.
func (h *handler) readMemberPages(ctx context.Context, w *work, crowded []entity.Key) ([]row.Summary, error) {
	var traces []*traceWork
	for _, trace := range w.traces {
		if trace.refreshAfter != "" || slices.Contains(crowded, trace.summaryKey(entity.KindMembers)) {
			traces = append(traces, trace)
		}
	}
	var all []row.Summary
	for _, trace := range traces {
		key := trace.summaryKey(entity.KindMembers)
		page := entity.Page{
			Trace: key,
			After: entity.PagePlace{Hash: key.Hash(), Kind: key.Kind, SubKey: trace.refreshAfter},
			Limit: max(cmp.Or(h.RefreshPage, defaultRefreshPage)/len(traces), 1),
		}
		members, err := h.Store.Page(ctx, page)
		if err != nil {
			return nil, err
		}
		trace.refreshRest = ""
		if len(members) == page.Limit {
			trace.refreshRest = members[len(members)-1].SubKey
		}
		all = append(all, members...)
	}
	return all, nil
}

// continueRefreshes sends a notice for each refresh that the batch has not ended.
func (h *handler) continueRefreshes(ctx context.Context, w *work) error {
	var records []*kgo.Record
	for _, trace := range w.traces {
		if trace.refreshRest == "" {
			continue
		}
		records = append(records, h.Kafka.NoticeRecord(&avro.Notice{
			Action:    avro.ActionRefresh,
			ProjectID: trace.projectID,
			TraceID:   trace.id,
			SpanID:    trace.refreshRest,
			StagedAt:  row.TimeOf(time.Now()).Floor(row.Millisecond),
		}))
	}
	return kafka.Send(h.producer, records...)(ctx)
}

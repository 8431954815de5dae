package writer

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/announce"
	"github.com/tracefold/tracefold/internal/pipeline/fence"
)

// sendNotices sends the notices of each item, and waits until Kafka has them.
func (h *handler[R]) sendNotices(ctx context.Context, items []*item[R]) error {
	var records []*kgo.Record
	for _, it := range items {
		for _, notice := range h.noticesAfterInsert(it) {
			if h.isOnlyForFeed(&notice) {
				continue
			}
			notice.StagedAt = it.stagedAt
			records = append(records, h.Kafka.NoticeRecord(&notice))
		}
	}
	sent := kafka.Send(h.producer, records...)
	if err := h.announce(ctx, items); err != nil {
		return err
	}
	return sent(ctx)
}

// announce tells the feed of every row that the items may have stored, also after their partition was lost.
func (h *handler[R]) announce(ctx context.Context, items []*item[R]) error {
	feed := h.Kafka.FeedState()
	if h.table.place == nil || !feed.NeedsRemovals {
		return nil
	}
	places := make([]avro.Place, 0, len(items))
	var left []avro.Place
	for _, it := range items {
		if it.dropped && !it.maybeRepeated {
			continue
		}
		// The write's tombstones need no notice: they leave the new row as the only one.
		if len(it.Row) > 0 {
			places = append(places, h.table.place(&it.rows[0]))
		}
		for _, notice := range it.Notices {
			if h.isOnlyForFeed(&notice) {
				left = append(left, avro.SpanPlace(notice.SpanKey()))
			}
		}
	}
	keep := func() error { return announce.KeepRemoval(ctx, h.Raw, h.Table, left) }
	if err := h.Monitor.Retry(ctx, "note the keys that have left the feed", keep); err != nil || !feed.IsOn {
		return err
	}
	return announce.Send(ctx, h.producer, h.Kafka.Names, h.Table, append(places, left...))
}

// isOnlyForFeed reports whether a notice says that a score has left a trace.
func (h *handler[R]) isOnlyForFeed(notice *avro.Notice) bool {
	return h.Table == row.Scores && notice.Action == avro.ActionRetire
}

// noticesAfterInsert returns the notices that the processor gave a stored item. If the item may have been inserted
// twice, it also asks propagation to recheck the item's sort keys.
func (h *handler[R]) noticesAfterInsert(it *item[R]) []avro.Notice {
	var notices []avro.Notice
	if !it.dropped && !it.partition.Ended() {
		notices = it.Notices
	}
	if it.maybeRepeated {
		notices = slices.Concat(notices, h.rechecks(it))
	}
	return notices
}

// reportLoss appends the notices of items whose partition we have lost to that partition, as changes without rows. The
// new owner sends them on after it has stored the items too. Were we to send them, propagation could act on them
// before that, and the new owner does not know that a record past its backlog is a repeat.
func (h *handler[R]) reportLoss(ctx context.Context, items []*item[R]) error {
	var records []*kgo.Record
	for _, it := range items {
		notices := h.noticesAfterLoss(it)
		if len(notices) == 0 {
			continue
		}
		change := fence.Unowned(avro.Write{Notices: notices})
		records = append(records, &kgo.Record{
			Topic:     it.record.Topic,
			Partition: it.record.Partition,
			Value:     avro.Changes.Append(nil, change),
		})
	}
	return kafka.Send(h.producer, records...)(ctx)
}

// noticesAfterLoss is for an item whose partition we lost before the commit. The new owner handles the item too, so
// our row or our request for a copy may have landed after the new owner's cleanup. It asks propagation to recheck
// each sort key that we wrote to or asked for a copy at.
func (h *handler[R]) noticesAfterLoss(it *item[R]) []avro.Notice {
	notices := h.rechecks(it)
	for _, notice := range it.Notices {
		if notice.Action == avro.ActionCopy {
			notice.Action = avro.ActionRepeated
			notices = append(notices, notice)
		}
	}
	return notices
}

// rechecks returns a notice for each sort key of events_full that the item writes to.
func (h *handler[R]) rechecks(it *item[R]) []avro.Notice {
	if h.table.spanKey == nil {
		return nil
	}
	notices := make([]avro.Notice, len(it.rows))
	for i := range it.rows {
		notices[i] = avro.SpanNotice(avro.ActionRepeated, h.table.spanKey(&it.rows[i]))
	}
	return notices
}

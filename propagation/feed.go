package propagation

import (
	"context"
	"maps"
	"slices"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/announce"
)

// announce tells the feed of the rows that the batch has written or retired. It names all spans of the linked traces,
// because a batch that is handled again finds their rows right, and does not know whether they were announced.
func (h *handler) announce(ctx context.Context, w *work) error {
	feed := h.Kafka.FeedState()
	if !feed.NeedsRemovals {
		return nil
	}
	// A span that has moved to another trace has left its key in the feed for good.
	retired := placesOf(slices.Collect(maps.Keys(w.retired)))
	if err := announce.KeepRemoval(ctx, h.Raw, row.EventsFull, retired); err != nil || !feed.IsOn {
		return err
	}
	changed := placesOf(slices.AppendSeq(slices.Clone(w.linked), maps.Keys(w.written)))
	return announce.Send(ctx, h.producer, h.Kafka.Names, row.EventsFull, changed)
}

func placesOf(keys []row.SpanKey) []avro.Place {
	slices.SortFunc(keys, compareKeys)
	places := make([]avro.Place, len(keys))
	for i, key := range keys {
		places[i] = avro.SpanPlace(key)
	}
	return places
}

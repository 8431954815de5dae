package processor

import (
	"context"
	"slices"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/media"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/rules/entity"
	"github.com/tracefold/tracefold/internal/rules/pricing"
)

const (
	// changeBytes is the size at which an entity's writes go on in another record.
	changeBytes = 256 << 10
	// smallValueBytes is enough for most summaries, tombstones and pointers.
	smallValueBytes = 320
)

// finisher turns the drafts of one wave into the records of the row topics.
type finisher struct {
	*handler
	prices     *pricing.Book
	promptIDs  map[entity.Prompt]string
	fieldLimit int
}

// finishAndSend prices and encodes the drafts of a wave, and queues them for Kafka. An entity that needs tokens counted
// or a field stored is finished in the background, so that it holds up no other entity.
func (h *handler) finishAndSend(ctx context.Context, wave []*job) (*shipment, error) {
	promptIDs, err := h.enrich(ctx, wave)
	if err != nil {
		return nil, err
	}
	f := &finisher{handler: h, prices: h.Catalog.Prices(), promptIDs: promptIDs, fieldLimit: h.Media.FieldLimit()}
	sent := new(shipment)
	var quick []*job
	for _, j := range wave {
		switch {
		case len(j.drafts) == 0:
		case j.finishing != nil || f.isSlow(j.drafts):
			f.finishInBackground(ctx, sent, j)
		default:
			quick = append(quick, j)
		}
	}
	envelopes := make([][]envelope, len(quick))
	err = inParallel(len(quick), func(i int) (err error) {
		envelopes[i], err = f.finish(ctx, quick[i].key, quick[i].drafts)
		quick[i].drafts = nil
		return err
	})
	if err != nil {
		return nil, err
	}
	h.send(sent, slices.Concat(envelopes...))
	return sent, nil
}

func (f *finisher) isSlow(drafts []entity.Draft) bool {
	for i := range drafts {
		if drafts[i].IsSlow(f.prices, f.fieldLimit) {
			return true
		}
	}
	return false
}

// finishInBackground keeps the order of an entity's writes, because a tombstone must not be overtaken. So once some
// drafts of an entity are in the background, its later drafts follow them there, and wait for their turn.
func (f *finisher) finishInBackground(ctx context.Context, sent *shipment, j *job) {
	drafts := j.drafts
	previous := j.finishing
	queued := make(chan struct{})
	j.finishing = queued
	sent.background.Go(func() error {
		if previous != nil {
			select {
			case <-previous:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		if f.isSlow(drafts) {
			if err := f.slowSlots.Acquire(ctx, 1); err != nil {
				return err
			}
			defer f.slowSlots.Release(1)
		}
		envelopes, err := f.finish(ctx, j.key, drafts)
		if err != nil {
			return err
		}
		f.send(sent, envelopes)
		close(queued)
		return nil
	})
}

// finish returns the records of one entity's drafts.
func (f *finisher) finish(ctx context.Context, key cacheKey, drafts []entity.Draft) ([]envelope, error) {
	var envelopes []envelope
	change := key.owner.newChange()
	change.Writes = make([]avro.Write, 0, len(drafts))
	size := 0
	listed := map[*avro.Pointer]bool{}
	for i := range drafts {
		draft := &drafts[i]
		write, err := f.finishDraft(ctx, key.ProjectID, draft)
		if err != nil {
			return nil, err
		}
		change.Writes = append(change.Writes, write)
		size += len(write.Row) + smallValueBytes*(1+len(write.Tombstones))
		for _, source := range draft.Sources {
			if !listed[source] {
				listed[source] = true
				change.Origins = append(change.Origins, *source)
				size += smallValueBytes
			}
		}
		if nextFits := size < changeBytes && i+1 < len(drafts) && drafts[i+1].Table == draft.Table; nextFits {
			continue
		}
		value, err := f.fitInRecord(ctx, key, avro.Changes.Append(make([]byte, 0, size), &change))
		if err != nil {
			return nil, err
		}
		envelopes = append(envelopes, f.address(key.owner, draft.Table, value))
		change.Origins = change.Origins[:0]
		change.Writes = change.Writes[:0]
		size = 0
		clear(listed)
	}
	return envelopes, nil
}

// finishDraft takes a draft through the steps that entity.Draft describes. It fails only if ctx has ended.
func (f *finisher) finishDraft(ctx context.Context, projectID string, draft *entity.Draft) (avro.Write, error) {
	if draft.NeedsWholeText() {
		draft.ReplaceTexts(func(field, text string) string {
			if field == "metadata" || !media.Overflowed(text) {
				return text
			}
			return f.retryText(ctx, "read a large field", func() (string, error) {
				return f.Media.Inflate(ctx, projectID, text)
			})
		})
	}
	f.metrics.countAdjustments(draft.Price(f.prices, f.promptIDs))
	if draft.MayOverflow(f.fieldLimit) {
		traceID, spanID := draft.IDs()
		draft.ReplaceTexts(func(field, text string) string {
			if len(text) <= f.fieldLimit {
				return text
			}
			link := media.Link{ProjectID: projectID, TraceID: traceID, ObservationID: spanID, Field: field}
			return f.retryText(ctx, "store a large field", func() (string, error) {
				return f.Media.Overflow(ctx, link, text)
			})
		})
	}
	return draft.Encode(), ctx.Err()
}

// retryText returns no text if ctx ends first. The caller must then send nothing.
func (f *finisher) retryText(ctx context.Context, action string, try func() (string, error)) (text string) {
	_ = f.Monitor.Retry(ctx, action, func() (err error) {
		text, err = try()
		return err
	})
	return text
}

// fitInRecord puts an encoded change that is too large for Kafka in the object store, and returns a reference to it.
func (f *finisher) fitInRecord(ctx context.Context, key cacheKey, change []byte) ([]byte, error) {
	if len(change) <= kafka.MaxRecordBytes {
		return change, nil
	}
	reference := key.owner.newChange()
	reference.Size = int64(len(change))
	err := f.Monitor.Retry(ctx, "store a large row", func() error {
		reference.Object = f.Raw.NewKey(raw.Rows, key.ProjectID, time.Now())
		return f.Raw.Objects.Put(ctx, reference.Object, change)
	})
	return avro.Changes.Append(nil, &reference), err
}

package processor

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// read gives each job its state, and each delivery its compressed events.
func (h *handler) read(ctx context.Context, jobs []*job) error {
	reads, ctx := errgroup.WithContext(ctx)
	reads.Go(func() error { return h.readFrames(ctx, jobs) })
	reads.Go(func() error { return h.readStates(ctx, jobs) })
	return reads.Wait()
}

func deliveriesOf(jobs []*job) (deliveries []*delivery) {
	for _, j := range jobs {
		for i := range j.deliveries {
			deliveries = append(deliveries, &j.deliveries[i])
		}
	}
	return deliveries
}

// readFrames fetches what the pointers point to.
func (h *handler) readFrames(ctx context.Context, jobs []*job) error {
	unread := slices.DeleteFunc(deliveriesOf(jobs), func(d *delivery) bool { return d.hasWaited })
	pointers := make([]*avro.Pointer, len(unread))
	for i, d := range unread {
		pointers[i] = d.pointer
	}
	var frames []raw.Frame
	err := h.Monitor.Retry(ctx, "read raw events", func() (err error) {
		frames, err = h.Raw.Read(ctx, pointers)
		return err
	})
	if err != nil {
		return err
	}
	for i, d := range unread {
		d.frame = frames[i]
	}
	return nil
}

// readStates restores the entities that are not cached, with one lookup for them all.
func (h *handler) readStates(ctx context.Context, jobs []*job) error {
	var uncached []*job
	var keys []entity.Key
	for _, j := range jobs {
		if j.state == nil {
			uncached = append(uncached, j)
			keys = append(keys, j.key.Key)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	h.metrics.lookups.Add(float64(len(keys)))
	var summaries map[entity.Key][]row.Summary
	err := h.Monitor.Retry(ctx, "look up state", func() (err error) {
		summaries, err = h.Tables.States(ctx, keys)
		return telemetry.At(err, uncached[0].deliveries[0].pointer)
	})
	if err != nil {
		return err
	}
	for _, j := range uncached {
		j.state, err = entity.Restore(j.key.Key, summaries)
		if err != nil {
			return err
		}
	}
	return nil
}

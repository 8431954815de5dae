package processor

import (
	"context"
	"fmt"
	"runtime/debug"

	"golang.org/x/sync/errgroup"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// load gives each job its events, its state, and what has happened to its entity outside the pipeline.
func (h *handler) load(ctx context.Context, jobs []*job) error {
	reads, readCtx := errgroup.WithContext(ctx)
	reads.Go(func() error { return h.loadEvents(readCtx, jobs) })
	reads.Go(func() error { return h.loadStates(readCtx, jobs) })
	if err := reads.Wait(); err != nil {
		return err
	}
	for _, j := range jobs {
		j.before = j.state.Info()
	}
	if err := h.findUnknownRows(ctx, jobs); err != nil {
		return err
	}
	if err := h.loadDeletions(ctx, jobs); err != nil {
		return err
	}
	return h.loadEdits(ctx, jobs)
}

// loadEvents fetches and decodes what the pointers point to.
func (h *handler) loadEvents(ctx context.Context, jobs []*job) error {
	var deliveries []*delivery
	var pointers []*avro.Pointer
	for _, j := range jobs {
		for i := range j.deliveries {
			deliveries = append(deliveries, &j.deliveries[i])
			pointers = append(pointers, j.deliveries[i].pointer)
		}
	}
	var frames []raw.Frame
	err := h.Monitor.Retry(ctx, "read raw events", func() (err error) {
		frames, err = h.Raw.Read(ctx, pointers)
		return err
	})
	if err != nil {
		return err
	}
	return inParallel(len(deliveries), func(i int) error {
		d := deliveries[i]
		d.input, d.failure = h.decode(d.pointer, frames[i])
		d.input.Pointer = d.pointer
		if d.failure == nil {
			h.metrics.events.WithLabelValues(d.pointer.Kind).Add(float64(max(d.pointer.Events, 0)))
		}
		return nil
	})
}

// decode turns a panic into an error, so that no event can stop its partition for ever.
func (h *handler) decode(pointer *avro.Pointer, frame raw.Frame) (input entity.Input, err error) {
	defer func() {
		if recover() != nil {
			err = fmt.Errorf("the events made the decoder fail: %s", debug.Stack())
		}
	}()
	var payload []byte
	if pointer.Object != "" {
		payload, err = frame.Payload(pointer)
		if err != nil {
			return input, err
		}
	}
	return entity.Read(pointer, payload, h.metrics.countAdjustments)
}

// loadStates restores the entities that are not cached, with one lookup for them all.
func (h *handler) loadStates(ctx context.Context, jobs []*job) error {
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
		summaries, err = h.Tables.Summaries(ctx, keys)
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

// loadDeletions finds out which of the jobs' events and states have been deleted.
func (h *handler) loadDeletions(ctx context.Context, jobs []*job) error {
	var checked []*job
	var subjects []deletion.Subject
	for _, j := range jobs {
		if !h.Deletions.Concerns(j.key.ProjectID) {
			continue
		}
		subject := deletion.Subject{Key: j.key.Key, State: j.before.Deletion}
		if adopted := j.batch.Adopt; adopted != nil && j.before.LastArrival == 0 {
			subject.State.TraceID = adopted.TraceID
		}
		for _, d := range j.deliveries {
			subject.Deliveries = append(subject.Deliveries, d.input.Delivery())
		}
		checked = append(checked, j)
		subjects = append(subjects, subject)
	}
	if len(subjects) == 0 {
		return nil
	}
	var results []deletion.Result
	err := h.Monitor.Retry(ctx, "look up deletions", func() (err error) {
		results, err = h.Deletions.CheckAndRequeue(ctx, subjects)
		return err
	})
	if err != nil {
		return err
	}
	for n, j := range checked {
		j.batch.DeletedThrough = results[n].Through
		for i, described := range subjects[n].Deliveries {
			if results[n].Drops(described) {
				j.deliveries[i].failure = raw.ErrDeleted
			}
		}
	}
	return nil
}

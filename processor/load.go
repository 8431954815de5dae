package processor

import (
	"context"
	"fmt"
	"runtime/debug"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// load gives each job its events, and what has happened to its entity outside the pipeline.
func (h *handler) load(ctx context.Context, jobs []*job) error {
	if err := h.decodeEvents(jobs); err != nil {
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

func (h *handler) decodeEvents(jobs []*job) error {
	deliveries := deliveriesOf(jobs)
	return inParallel(len(deliveries), func(i int) error {
		d := deliveries[i]
		d.input, d.failure = h.decode(d.pointer, d.frame)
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

// loadDeletions finds out which of the jobs' events and states have been deleted.
func (h *handler) loadDeletions(ctx context.Context, jobs []*job) error {
	var checked []*job
	var subjects []deletion.Subject
	for _, j := range jobs {
		if !h.Deletions.Concerns(j.key.ProjectID) {
			continue
		}
		subject := deletion.Subject{Key: j.key.Key, State: j.before.Deletion}
		if found := j.batch.Found; len(found) > 0 && j.before.LastArrival == 0 {
			subject.State.TraceID = found[0].TraceID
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

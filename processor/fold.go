package processor

import (
	"context"
	"errors"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/pipeline/deadletter"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// apply gives each entity its inputs. An input that could not be read, or that is refused, is set aside alone.
func (h *handler) apply(ctx context.Context, jobs []*job) error {
	for _, j := range jobs {
		j.applyInputs(h.Budget.ReadBack)
		h.learnFromRoot(j)
		for i := range j.deliveries {
			d := &j.deliveries[i]
			if d.failure == nil {
				h.noteEvaluation(j, d)
			} else if err := h.handleFailure(ctx, j, d); err != nil {
				return err
			}
		}
		// The state has what it needs of the events, and the rest can be freed.
		j.deliveries = nil
	}
	return nil
}

func (j *job) applyInputs(readLimit int) {
	batch := j.batch
	batch.ReadLimit = readLimit
	var offered []*delivery
	for i, d := range j.deliveries {
		if d.failure == nil {
			batch.Inputs = append(batch.Inputs, d.input)
			offered = append(offered, &j.deliveries[i])
		}
	}
	var refusals map[int]error
	j.needs, refusals = j.state.Apply(batch)
	for i, refusal := range refusals {
		offered[i].failure = refusal
	}
}

func (h *handler) handleFailure(ctx context.Context, j *job, d *delivery) error {
	switch {
	case errors.Is(d.failure, raw.ErrDeleted):
		h.metrics.deleted.Inc()
	case errors.Is(d.failure, raw.ErrGone) && h.hasExpired(j, d.pointer):
		h.metrics.expired.Inc()
	default:
		telemetry.Fail(ctx, "read events", telemetry.At(d.failure, d.pointer))
		letter := deadletter.Letter{Record: d.record, Cause: d.failure.Error(), Sources: []avro.Pointer{*d.pointer}}
		return h.deadLetters.Send(ctx, h.producer, letter)
	}
	return nil
}

// hasExpired reports whether a replay or rewind has reached events that were stored in their time, and whose raw object
// has been swept since. That is no loss.
func (h *handler) hasExpired(j *job, pointer *avro.Pointer) bool {
	wasStored := pointer.Kind == avro.KindRunItems || pointer.Arrival <= j.before.LastArrival
	return pointer.Force && wasStored && time.Since(pointer.Arrival.Std()) > h.Retention
}

// nextWave splits off the first jobs, as many as one read has room for.
func nextWave(jobs []*job, limit int) (wave, later []*job) {
	bytes := 0
	for i, j := range jobs {
		if j.needs == nil || j.needs.Bytes == 0 {
			continue
		}
		if bytes > 0 && bytes+j.needs.Bytes > limit {
			return jobs[:i], jobs[i:]
		}
		bytes += j.needs.Bytes
	}
	return jobs, nil
}

// fold reads back what the jobs of a wave need, and gives each job its drafts.
func (h *handler) fold(ctx context.Context, wave []*job) error {
	var needs entity.Needs
	for _, j := range wave {
		if j.needs != nil {
			needs.Add(j.needs)
		}
	}
	var stored *entity.Stored
	err := h.Monitor.Retry(ctx, "read rows back", func() (err error) {
		stored, err = h.readBack(ctx, &needs)
		return err
	})
	if err != nil {
		return err
	}
	return inParallel(len(wave), func(i int) error {
		j := wave[i]
		if j.needs == nil {
			return nil
		}
		j.drafts, j.needs = j.state.Fold(stored)
		if j.needs == nil {
			j.drafts = append(j.drafts, j.evaluations...)
			h.reportGoneRows(j)
		}
		return nil
	})
}

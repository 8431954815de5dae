package processor

import (
	"context"
	"errors"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/guard"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/pipeline/cost"
	"github.com/tracefold/tracefold/internal/pipeline/deadletter"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
	"github.com/tracefold/tracefold/internal/rules/entity"
	"github.com/tracefold/tracefold/internal/rules/spanlogs"
)

// apply gives each entity its inputs. An input that could not be read, or that is refused, is set aside alone.
func (h *handler) apply(ctx context.Context, b *batchWork, jobs []*job) error {
	for _, j := range jobs {
		began := time.Now()
		failure := guard.Run(func() error {
			j.applyInputs(h.Budget.ReadBack)
			h.learnFromRoot(j)
			return nil
		})
		h.chargeSince(began, j.key.ProjectID, cost.Cost{})
		for i := range j.deliveries {
			d := &j.deliveries[i]
			// Log records that do not all fit are taken in part.
			if d.failure == nil || errors.Is(d.failure, spanlogs.ErrFull) {
				j.applied = append(j.applied, d.receipt)
			}
			if d.failure == nil {
				h.noteEvaluation(j, d)
			} else if err := h.handleFailure(ctx, j, d); err != nil {
				return err
			}
		}
		// The state has what it needs of the events, and the rest can be freed.
		j.deliveries = nil
		if failure != nil {
			if err := h.setAside(ctx, b, j, failure); err != nil {
				return err
			}
		}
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

// fold reads back what the jobs of a wave need, a table at a time, and gives each job its drafts.
func (h *handler) fold(ctx context.Context, b *batchWork, wave []*job) error {
	byTable := map[string][]*job{}
	for _, j := range wave {
		if j.needs != nil {
			byTable[j.key.Table()] = append(byTable[j.key.Table()], j)
		}
	}
	for _, table := range kafka.Tables {
		jobs := byTable[table]
		if len(jobs) == 0 {
			continue
		}
		var needs entity.Needs
		for _, j := range jobs {
			needs.Add(j.needs)
		}
		var stored *entity.Stored
		err := h.readTable(ctx, b, "read rows back", jobs, func() (err error) {
			stored, err = h.readBack(ctx, &needs)
			return err
		})
		if err != nil {
			return err
		}
		if err := h.foldWith(ctx, b, stored, ongoing(jobs)); err != nil {
			return err
		}
	}
	return nil
}

func (h *handler) foldWith(ctx context.Context, b *batchWork, stored *entity.Stored, jobs []*job) error {
	failures := make([]error, len(jobs))
	err := inParallel(len(jobs), func(i int) error {
		j := jobs[i]
		defer h.chargeSince(time.Now(), j.key.ProjectID, cost.Cost{Memory: j.needs.Bytes})
		failures[i] = guard.Run(func() error {
			j.drafts, j.needs = j.state.Fold(stored)
			return nil
		})
		if j.needs == nil {
			j.drafts = append(j.drafts, j.evaluations...)
			h.reportGoneRows(j)
		}
		return nil
	})
	for i, failure := range failures {
		if failure != nil {
			err = errors.Join(err, h.setAside(ctx, b, jobs[i], failure))
		}
	}
	return err
}

package processor

import (
	"context"
	"errors"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/deadletter"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// waveBytes bounds the rows that are read back at once. A few small events can touch many large rows.
const waveBytes = 32 << 20

// apply gives each entity its inputs. An input that could not be read, or that is refused, is set aside alone.
func (h *handler) apply(ctx context.Context, jobs []*job) error {
	for _, j := range jobs {
		j.applyInputs()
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

func (j *job) applyInputs() {
	batch := j.batch
	batch.ReadLimit = waveBytes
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
func nextWave(jobs []*job) (wave, later []*job) {
	bytes := 0
	for i, j := range jobs {
		if j.needs == nil || j.needs.Bytes == 0 {
			continue
		}
		if bytes > 0 && bytes+j.needs.Bytes > waveBytes {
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
	stored, err := h.readBack(ctx, &needs)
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

func (h *handler) readBack(ctx context.Context, needs *entity.Needs) (stored *entity.Stored, err error) {
	err = h.Monitor.Retry(ctx, "read rows back", func() error {
		var rows entity.Rows
		err := errors.Join(
			readInto(ctx, &rows.Traces, h.Tables.Traces, needs.Traces),
			readInto(ctx, &rows.Observations, h.Tables.Observations, needs.Observations),
			readInto(ctx, &rows.Scores, h.Tables.Scores, needs.Scores),
			readInto(ctx, &rows.Spans, h.Tables.Spans, needs.Spans),
			readInto(ctx, &rows.LogRecords, h.Tables.SummariesAt, needs.LogRecords),
		)
		if err != nil {
			return err
		}
		if err := h.inflateRows(ctx, &rows, needs.Bytes+waveBytes); err != nil {
			return err
		}
		stored, err = entity.NewStored(rows)
		return err
	})
	return stored, err
}

// readInto reads the rows at the keys, if there are any keys.
func readInto[K, R any](
	ctx context.Context, rows *[]R, read func(context.Context, []K) ([]R, error), keys []K,
) (err error) {
	if len(keys) > 0 {
		*rows, err = read(ctx, keys)
	}
	return err
}

// inflateRows puts back the fields that have overflowed into media, because a merge goes on from what its events said.
// The rows' own fields fit in the budget. A client can copy more tokens into a row, and past the budget those stay.
func (h *handler) inflateRows(ctx context.Context, rows *entity.Rows, budget int) (err error) {
	inflate := func(projectID string) row.Replace {
		return func(_, text string) string {
			if err == nil && budget > 0 {
				text, err = h.Media.Inflate(ctx, projectID, text)
				budget -= len(text)
			}
			return text
		}
	}
	for i := range rows.Traces {
		rows.Traces[i].ReplaceTexts(inflate(rows.Traces[i].ProjectID))
	}
	for i := range rows.Observations {
		rows.Observations[i].ReplaceTexts(inflate(rows.Observations[i].ProjectID))
	}
	return err
}

package processor

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/deadletter"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/pipeline/state"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
	"github.com/tracefold/tracefold/internal/rules/entity"
	"github.com/tracefold/tracefold/internal/rules/spanlogs"
)

const (
	// waveBytes bounds the rows that are read back at once. A few small events can touch many large rows.
	waveBytes = 32 << 20
	// pinnedBytes is how far state that cannot be evicted may take the cache past its limit before the processor waits.
	pinnedBytes = 192 << 20
)

// fold applies the inputs and sends the outputs, and returns a function that waits until those are stored.
// That is one wave, unless too many rows must be read back; then each wave is stored before the next begins.
func (r *run) fold(ctx context.Context, jobs []*job) (wait func(context.Context) error, err error) {
	for _, j := range jobs {
		if err := r.apply(ctx, j); err != nil {
			return nil, err
		}
	}
	for {
		wave, err := r.nextWave(ctx, jobs)
		if err != nil {
			return nil, err
		}
		var finished []*entry
		jobs = slices.Clone(jobs[len(wave):])
		for _, j := range wave {
			if j.state.Done() {
				r.countGone(j)
				finished = append(finished, j.entry)
			} else {
				jobs = append(jobs, j)
			}
		}
		size := r.cache.resize(wave)
		promptIDs, err := r.enrich(ctx, wave)
		if err != nil {
			return nil, err
		}
		sent, err := r.out.send(ctx, wave, entity.Finisher{Prices: r.Catalog.Prices(), PromptIDs: promptIDs, FieldLimit: r.Media.FieldLimit()})
		if err != nil {
			return nil, err
		}
		wait = func(ctx context.Context) error {
			err := r.out.awaitStored(ctx, sent)
			if err == nil {
				r.cacheBytes.Set(float64(r.cache.release(finished)))
			}
			return err
		}
		if len(jobs) == 0 && size <= r.CacheBytes+pinnedBytes {
			return wait, nil
		}
		if err := wait(ctx); err != nil || len(jobs) == 0 {
			return func(context.Context) error { return nil }, err
		}
	}
}

// apply gives an entity its inputs. One that could not be read, or is refused, is set aside alone.
func (r *run) apply(ctx context.Context, j *job) error {
	if r.Langfuse.Postgres != nil {
		r.noteEvaluations(j)
	}
	for i, failure := range j.failures {
		p := &j.pointers[i]
		if failure == nil {
			failure = j.state.Apply(j.inputs[i])
			j.applied = j.applied || failure == nil || errors.Is(failure, spanlogs.ErrFull)
		}
		switch {
		case failure == nil:
		case errors.Is(failure, raw.ErrDeleted):
			r.deleted.Inc()
		case p.Force && errors.Is(failure, raw.ErrGone) && time.Since(p.Arrival.Std()) > r.Retention && j.state.HasSeen(p.Arrival):
			r.expired.Inc()
		default:
			telemetry.Fail(ctx, "read events", telemetry.At(failure, p))
			if err := r.dead.Send(ctx, r.client, deadletter.Letter{Record: j.records[i], Cause: failure.Error(), Sources: []avro.Pointer{*p}}); err != nil {
				return err
			}
		}
	}
	j.inputs = nil
	return nil
}

// nextWave gives outputs to the first of the jobs, as many as a wave has room for, and returns those.
func (r *run) nextWave(ctx context.Context, jobs []*job) (wave []*job, err error) {
	wanted, bytes := map[string][]entity.Place{}, 0
	var wantedLogs []entity.LogPlace
	for ; len(wave) < len(jobs) && bytes < waveBytes; wave = jobs[:len(wave)+1] {
		j := jobs[len(wave)]
		if !j.applied {
			continue
		}
		wants := j.state.Wanted(waveBytes - bytes)
		if len(wants.Rows) > 0 {
			wanted[j.key.Table()] = append(wanted[j.key.Table()], wants.Rows...)
		}
		wantedLogs = append(wantedLogs, wants.Logs...)
		bytes += wants.Bytes
	}
	var logs entity.StoredLogs
	if err := r.Monitor.Retry(ctx, "read log records back", func() (err error) {
		logs, err = state.Logs(ctx, r.ClickHouse, wantedLogs)
		return err
	}); err != nil {
		return nil, err
	}
	stored := map[string]map[[2]string][]any{}
	for table, places := range wanted {
		if err := r.Monitor.Retry(ctx, "read rows back", func() (err error) {
			if stored[table], err = state.Rows(ctx, r.ClickHouse, table, places); err == nil && table != row.EventsFull {
				err = r.inflate(ctx, stored[table], bytes+waveBytes)
			}
			return err
		}); err != nil {
			return nil, err
		}
	}
	return wave, inParallel(wave, func(j *job) error {
		if j.applied {
			j.outputs = j.state.Outputs(stored[j.key.Table()][[2]string{j.key.ProjectID, j.key.ID}], logs)
			j.followUp()
		}
		return nil
	})
}

// inflate puts back the fields that have overflowed, because a merge goes on from what its events said.
// What the rows' own fields can come to is within budget. Tokens that a client has copied in are left, once past it.
func (r *run) inflate(ctx context.Context, stored map[[2]string][]any, budget int) (failure error) {
	for owner, rows := range stored {
		if texts, ok := rows[0].(interface{ ReplaceTexts(row.Replace) }); ok {
			texts.ReplaceTexts(func(_, text string) string {
				if failure == nil && budget > 0 {
					text, failure = r.Media.Inflate(ctx, owner[0], text)
					budget -= len(text)
				}
				return text
			})
		}
	}
	return failure
}

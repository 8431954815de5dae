package processor

import (
	"context"
	"fmt"
	"runtime/debug"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
	"github.com/tracefold/tracefold/internal/pipeline/state"
	"github.com/tracefold/tracefold/internal/pipeline/telemetry"
	"github.com/tracefold/tracefold/internal/rules/entity"
)

// job is one entity's share of a batch.
type job struct {
	*entry
	pointers []avro.Pointer
	// records are those of the pointers, in the same order.
	records []*kgo.Record
	// Each pointer has its input, or else a failure.
	inputs   []entity.Input
	failures []error
	// applied says that the entity has taken an input. One that has not writes nothing.
	applied bool
	outputs []entity.Output
	// followUps are notices that wait for all of the outputs.
	followUps []avro.Notice
}

// readEvents fetches and decodes what the pointers point to.
func (r *run) readEvents(ctx context.Context, jobs []*job) error {
	type task struct {
		*job
		index, frame int
	}
	var tasks []task
	var pointers []*avro.Pointer
	for _, j := range jobs {
		j.inputs, j.failures = make([]entity.Input, len(j.pointers)), make([]error, len(j.pointers))
		for i := range j.pointers {
			tasks, pointers = append(tasks, task{j, i, len(pointers)}), append(pointers, &j.pointers[i])
		}
	}
	var frames []raw.Frame
	if err := r.Monitor.Retry(ctx, "read raw events", func() (err error) {
		frames, err = r.Raw.Read(ctx, pointers)
		return err
	}); err != nil {
		return err
	}
	return inParallel(tasks, func(t task) error {
		p := pointers[t.frame]
		if t.inputs[t.index], t.failures[t.index] = r.decode(p, frames[t.frame]); t.failures[t.index] == nil {
			r.events.WithLabelValues(p.Kind).Add(float64(max(p.Events, 0)))
		}
		return nil
	})
}

// decode turns a panic into an error, so that no event can stop its partition for ever.
func (r *run) decode(p *avro.Pointer, frame raw.Frame) (input entity.Input, err error) {
	defer func() {
		if recover() != nil {
			err = fmt.Errorf("the events made the decoder fail: %s", debug.Stack())
		}
	}()
	var payload []byte
	if p.Object != "" {
		if payload, err = frame.Payload(p); err != nil {
			return input, err
		}
	}
	return entity.Read(p, payload, r.countAdjustments)
}

// restore gives each entity that is not cached its state, with one lookup for them all.
func (r *run) restore(ctx context.Context, jobs []*job) error {
	var missing []*job
	var keys []entity.Key
	for _, j := range jobs {
		if j.state == nil {
			missing, keys = append(missing, j), append(keys, j.key.Key)
		}
	}
	r.misses.Add(float64(len(keys)))
	var summaries map[entity.Key][]row.Summary
	if err := r.Monitor.Retry(ctx, "look up state", func() (err error) {
		if summaries, err = state.Summaries(ctx, r.ClickHouse, keys); err != nil {
			return telemetry.At(err, &missing[0].pointers[0])
		}
		return nil
	}); err != nil {
		return err
	}
	for _, j := range missing {
		var err error
		j.state, err = entity.Restore(j.key.Key, summaries[j.key.Key], summaries[entity.LogsOf(j.key.Key)])
		if err != nil {
			return err
		}
		j.linked = j.linked || (j.key.Kind == avro.KindSpans && summaries[entity.LinksOf(j.key.Key)] != nil)
	}
	return nil
}

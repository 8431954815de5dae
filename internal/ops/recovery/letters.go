package recovery

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/internal/client/objstore"
	"github.com/tracefold/tracefold/internal/pipeline/deadletter"
	"github.com/tracefold/tracefold/internal/pipeline/raw"
)

// sendDeadLetters tries again the events of the dead letters that Kafka has lost, from their copies in the bucket.
// Those that fail again become new letters.
func (r *run) sendDeadLetters(ctx context.Context) error {
	var lostBy time.Time
	for _, gap := range r.plan.Gaps {
		if gap.Topic == r.Kafka.DeadLetters() && gap.To.After(lostBy) {
			lostBy = gap.To
		}
	}
	if lostBy.IsZero() {
		return nil
	}
	queue := deadletter.Queue{Kafka: r.Kafka, Client: r.Client, Raw: r.Raw, Log: r.Log}
	letters, err := queue.List(ctx, deadletter.Filter{})
	if err != nil {
		return err
	}
	inLetters := map[string]bool{}
	for _, letter := range letters {
		for _, source := range letter.Sources {
			inLetters[source.Object] = true
		}
		for _, record := range letter.Records {
			inLetters[record] = true
		}
	}
	for key, err := range r.Raw.Objects.List(ctx, r.Raw.Folder(raw.Dead)) {
		if err != nil {
			return err
		}
		if madeAt, _ := raw.KeyTime(key); inLetters[key] || madeAt.After(lostBy) {
			continue
		}
		if err := r.sendCopy(ctx, key); err != nil {
			return err
		}
	}
	return nil
}

// sendCopy moves a letter's copy among the raw events, where it stays for as long as its pointers need it.
func (r *run) sendCopy(ctx context.Context, key string) error {
	pointers, err := r.Raw.Index(ctx, key)
	switch {
	case errors.Is(err, objstore.ErrNotFound), raw.ProjectOf(key) == raw.NoProject:
		// The copy has been erased since it was listed, or holds a record that no release can decode.
		return nil
	case errors.Is(err, raw.ErrNoIndex), errors.Is(err, raw.ErrGone):
		r.Log.Warn("cannot recover the copy of a dead letter", "object", key, "error", err)
		r.plan.Unindexed++
		return nil
	case err != nil:
		return err
	}
	pointers = slices.DeleteFunc(pointers, func(p *avro.Pointer) bool { return p.Length == 0 })
	if len(pointers) == 0 {
		return nil
	}
	last := pointers[len(pointers)-1]
	moved := r.Raw.NewObject(raw.Events, last.ProjectID, time.Now())
	moved.Data, err = r.Raw.Objects.Get(ctx, key, 0, last.Offset+last.Length)
	if err != nil {
		return err
	}
	if err := r.Raw.Put(ctx, moved, pointers); err != nil {
		return err
	}
	for _, p := range pointers {
		// A row that was refused may have left a summary, and must not count as deleted for that.
		p.Rebuild = true
		if err := r.sender.Add(ctx, *p); err != nil {
			return err
		}
	}
	if _, err := r.sender.Flush(ctx); err != nil {
		return err
	}
	r.plan.DeadLetters++
	return r.Raw.Objects.Delete(ctx, key)
}

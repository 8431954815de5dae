package export

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tracefold/tracefold/internal/client/clickhouse"
)

// maxErrorBytes bounds the error that a run keeps.
const maxErrorBytes = 1000

// round exports all that is due for one export, in as many runs as that takes.
type round struct {
	ledger
	reader     Reader
	worker     string
	windowRows int64
	// open is called once the first run is claimed, so that its failure is recorded there.
	open func(context.Context) (*Destination, error)

	run   Run
	began time.Time
	// months have yet to be searched, and changes yet to be put in a batch.
	months, changes []change
}

// play goes on from the latest run, which is zero if there is none.
func (r *round) play(ctx context.Context, latest Run) (err error) {
	r.run = latest
	defer func() {
		if err != nil && ctx.Err() == nil && !errors.Is(err, errReplaced) && r.run.Finished.IsZero() {
			text := clickhouse.Redact(err)
			r.run.Error, r.run.Failed = valid(text[:min(len(text), maxErrorBytes)]), time.Now().UTC()
			err = errors.Join(err, r.save(ctx, &r.run))
		}
	}()
	var to *Destination
	for {
		if r.run.Number == 0 || !r.run.Finished.IsZero() {
			r.run = Run{Number: r.run.Number + 1, Window: Window{From: cmp.Or(r.run.To, r.export.From)}}
		}
		if err := r.claim(ctx, &r.run, r.worker); err != nil {
			return err
		}
		if to == nil {
			if to, err = r.open(ctx); err != nil {
				return err
			}
			defer to.Close()
		}
		if r.run.Batch == 0 {
			if err := r.fill(ctx); err != nil {
				return err
			}
		}
		if err := r.deliver(ctx, to); err != nil || !r.run.Behind {
			return err
		}
	}
}

// fill chooses the rows of the run, oldest first, and with them where its window ends.
func (r *round) fill(ctx context.Context) (err error) {
	if r.began.IsZero() {
		r.began = time.Now().UTC()
		if r.months, err = r.changedMonths(ctx); err != nil {
			return err
		}
	}
	batch, from := rand.Uint64()|1, r.run.From
	for room := r.windowRows; ; {
		if err := r.search(ctx); err != nil {
			return err
		}
		if len(r.changes) == 0 || (room <= 0 && !firstMinute(r.changes).IsZero()) {
			break
		}
		var taken []change
		// Few of a changed minute's rows may be due, so even a nearly full window takes a good step.
		taken, r.changes = take(r.changes, max(room, r.windowRows/8))
		chosen, err := r.choose(ctx, batch, taken)
		if err != nil {
			return err
		}
		if room -= chosen; from.IsZero() && chosen > 0 {
			from = firstMinute(taken)
		}
	}
	if from.IsZero() || (r.run.From.IsZero() && from.After(r.began)) {
		from = r.began.Add(-time.Second).Truncate(time.Second)
	}
	r.run.Batch, r.run.Began, r.run.Asked, r.run.Behind = batch, r.began, r.export.Asked, len(r.changes) > 0
	r.run.From, r.run.To = from, nextEnd(from, cmp.Or(firstMinute(r.changes), r.began), r.began)
	return r.save(ctx, &r.run)
}

// search goes through the months until it has a changed minute. A month's own marks follow those of its minutes.
func (r *round) search(ctx context.Context) error {
	for len(r.months) > 0 && firstMinute(r.changes).IsZero() {
		n := 1
		for n < len(r.months) && r.months[n].Minute == r.months[0].Minute {
			n++
		}
		minutes, err := r.changedMinutes(ctx, r.months[:n])
		if err != nil {
			return err
		}
		r.changes, r.months = slices.Concat(r.changes, minutes, r.months[:n]), r.months[n:]
	}
	return nil
}

func (r *round) deliver(ctx context.Context, to *Destination) error {
	v := delivery{Reader: r.reader, Destination: to, layout: r.export.Layout, permit: func(ctx context.Context) error { return r.owns(ctx, &r.run) }}
	err := v.deliver(ctx, &r.run.Window, func(d *directory) scope { return r.chosen(d, r.run.Batch) }, func() error { return r.save(ctx, &r.run) })
	if err != nil {
		return err
	}
	r.run.Finished, r.run.Error, r.run.Failed = time.Now().UTC(), "", time.Time{}
	return r.save(ctx, &r.run)
}

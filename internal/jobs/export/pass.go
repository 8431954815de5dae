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

// pass exports all that is due for one export, in as many runs as that takes.
type pass struct {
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

// execute goes on from the latest run, which is zero if there is none.
func (p *pass) execute(ctx context.Context, latest Run) (err error) {
	p.run = latest
	defer func() {
		if err != nil && ctx.Err() == nil && !errors.Is(err, errReplaced) && !p.run.isFinished() {
			text := clickhouse.Redact(err)
			p.run.Error = validUTF8(text[:min(len(text), maxErrorBytes)])
			p.run.Failed = time.Now().UTC()
			err = errors.Join(err, p.save(ctx, &p.run))
		}
	}()
	var to *Destination
	for {
		if p.run.Number == 0 || p.run.isFinished() {
			p.run = Run{Number: p.run.Number + 1, Window: Window{From: cmp.Or(p.run.To, p.export.From)}}
		}
		if err := p.claim(ctx, &p.run, p.worker); err != nil {
			return err
		}
		if to == nil {
			to, err = p.open(ctx)
			if err != nil {
				return err
			}
			defer to.Close()
		}
		if p.run.Batch == 0 {
			if err := p.chooseRows(ctx); err != nil {
				return err
			}
		}
		if err := p.writeWindow(ctx, to); err != nil || !p.run.Behind {
			return err
		}
	}
}

// chooseRows chooses the rows of the run, oldest first, and with them where its window ends.
func (p *pass) chooseRows(ctx context.Context) (err error) {
	if p.began.IsZero() {
		p.began = time.Now().UTC()
		p.months, err = p.changedMonths(ctx)
		if err != nil {
			return err
		}
	}
	batch := rand.Uint64() | 1 // Zero means that no rows are chosen yet.
	from := p.run.From
	for room := p.windowRows; ; {
		if err := p.search(ctx); err != nil {
			return err
		}
		if len(p.changes) == 0 || (room <= 0 && !firstMinute(p.changes).IsZero()) {
			break
		}
		var taken []change
		// Few of a changed minute's rows may be due, so even a nearly full window takes a good step.
		taken, p.changes = takeRows(p.changes, max(room, p.windowRows/8))
		chosen, err := p.choose(ctx, batch, taken)
		if err != nil {
			return err
		}
		room -= chosen
		if from.IsZero() && chosen > 0 {
			from = firstMinute(taken)
		}
	}
	if from.IsZero() || (p.run.From.IsZero() && from.After(p.began)) {
		from = p.began.Add(-time.Second).Truncate(time.Second)
	}
	p.run.Batch = batch
	p.run.Began = p.began
	p.run.Asked = p.export.Asked
	p.run.Behind = len(p.changes) > 0
	p.run.From = from
	p.run.To = nextEnd(from, cmp.Or(firstMinute(p.changes), p.began), p.began)
	return p.save(ctx, &p.run)
}

// search goes through the months until it has a changed minute. A month's own marks follow those of its minutes.
func (p *pass) search(ctx context.Context) error {
	for len(p.months) > 0 && firstMinute(p.changes).IsZero() {
		n := 1
		for n < len(p.months) && p.months[n].Minute == p.months[0].Minute {
			n++
		}
		minutes, err := p.changedMinutes(ctx, p.months[:n])
		if err != nil {
			return err
		}
		p.changes = slices.Concat(p.changes, minutes, p.months[:n])
		p.months = p.months[n:]
	}
	return nil
}

func (p *pass) writeWindow(ctx context.Context, to *Destination) error {
	permit := func(ctx context.Context) error { return p.owns(ctx, &p.run) }
	pick := func(d *directory) scope { return p.chosen(d, p.run.Batch) }
	writer := windowWriter{Reader: p.reader, Destination: to, format: p.export.Format, permit: permit}
	err := writer.writeWindow(ctx, &p.run.Window, pick, func() error { return p.save(ctx, &p.run) })
	if err != nil {
		return err
	}
	p.run.Finished = time.Now().UTC()
	p.run.Error, p.run.Failed = "", time.Time{}
	return p.save(ctx, &p.run)
}

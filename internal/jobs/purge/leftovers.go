package purge

import (
	"context"
	"slices"
	"sync/atomic"
)

// leftovers are the files that may still hold erased rows. They cannot be searched, and the servers delete them by
// themselves within minutes.
type leftovers struct {
	// parts are the parts that ClickHouse had replaced when its active parts were found clean.
	parts map[string]bool
	// writers says which row records had been stored by then. The sweeper trims them.
	writers positions
	gone    atomic.Bool
}

// noteLeftovers is called when a search has found the active parts clean.
func (p *Purger) noteLeftovers(ctx context.Context) (*leftovers, error) {
	parts, err := p.Tables.OldParts(ctx)
	if err != nil {
		return nil, err
	}
	left := &leftovers{parts: map[string]bool{}}
	for _, part := range parts {
		left.parts[part] = true
	}
	left.writers, err = p.readPositions(ctx, writerStages()...)
	if err != nil {
		return nil, err
	}
	return left, p.Topics.FreeHandled(ctx)
}

// anyIn reports whether the servers still have any of the leftovers. A topic's last record is never trimmed.
func (left *leftovers) anyIn(oldParts []string, writers positions) bool {
	for stage, partitions := range left.writers {
		for partition, then := range partitions {
			at := writers[stage][partition]
			if at.Start < min(then.Committed, at.End-1) {
				return true
			}
		}
	}
	return slices.ContainsFunc(oldParts, func(part string) bool { return left.parts[part] })
}

// watchLeftovers notes which requests' leftovers have gone.
func (l *leader) watchLeftovers(ctx context.Context) error {
	waiting := map[*leftovers]bool{}
	l.queue.each(func(e *entry) {
		if e.leftovers != nil && !e.leftovers.gone.Load() {
			waiting[e.leftovers] = true
		}
	})
	if len(waiting) == 0 {
		return nil
	}
	parts, err := l.Tables.OldParts(ctx)
	if err != nil {
		return err
	}
	writers, err := l.readPositions(ctx, writerStages()...)
	if err != nil {
		return err
	}
	for left := range waiting {
		left.gone.Store(!left.anyIn(parts, writers))
	}
	return nil
}

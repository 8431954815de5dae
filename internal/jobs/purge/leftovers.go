package purge

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tracefold/tracefold/internal/client/kafka"
)

// leftovers are what may still hold erased rows, cannot be searched, and is deleted by itself within minutes.
type leftovers struct {
	// parts are those that ClickHouse had replaced when its active parts were found clean.
	parts map[part]bool
	// writers says which row records had been stored by then. The sweeper trims them.
	writers positions
	gone    atomic.Bool
}

// noteLeftovers also ends the topics' newest files, because a broker frees only whole files, and never the newest.
func (p *Purger) noteLeftovers(ctx context.Context) (*leftovers, error) {
	parts, err := p.oldParts(ctx)
	if err != nil {
		return nil, err
	}
	left := &leftovers{parts: map[part]bool{}}
	for _, old := range parts {
		left.parts[old] = true
	}
	left.writers, err = p.readPositions(ctx, writerStages()...)
	if err != nil {
		return nil, err
	}
	deletions, err := kafka.Positions(ctx, p.admin, p.Kafka.Deletion())
	if err != nil {
		return nil, err
	}
	topics := []string{p.Kafka.Deletions()}
	for _, table := range kafka.Tables {
		topics = append(topics, p.Kafka.Rows(table))
	}
	if err := p.Kafka.Roll(ctx, p.Client, topics...); err != nil {
		return nil, err
	}
	// The records that the first release wrote to the topic of deletions name users.
	cuts := kadm.Offsets{}
	cuts.AddOffset(p.Kafka.Deletions(), 0, deletions[0].Committed, -1)
	answers, err := p.admin.DeleteRecords(ctx, cuts)
	return left, errors.Join(err, answers.Error())
}

func (l *leftovers) anyIn(oldParts []part, writers positions) bool {
	for stage, partitions := range l.writers {
		for partition, then := range partitions {
			at := writers[stage][partition]
			if at.Start < min(then.Committed, at.End-1) {
				return true
			}
		}
	}
	return slices.ContainsFunc(oldParts, func(p part) bool { return l.parts[p] })
}

func (t *term) watchLeftovers(ctx context.Context) error {
	waiting := map[*leftovers]bool{}
	t.queue.each(func(e *entry) {
		if e.leftovers != nil && !e.leftovers.gone.Load() {
			waiting[e.leftovers] = true
		}
	})
	if len(waiting) == 0 {
		return nil
	}
	parts, err := t.oldParts(ctx)
	if err != nil {
		return err
	}
	writers, err := t.readPositions(ctx, writerStages()...)
	if err != nil {
		return err
	}
	for left := range waiting {
		left.gone.Store(!left.anyIn(parts, writers))
	}
	return nil
}

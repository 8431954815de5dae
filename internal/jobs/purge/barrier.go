package purge

import (
	"context"
	"sync/atomic"

	"github.com/tracefold/tracefold/internal/client/kafka"
)

// positions gives how far each of some stages has come in each partition.
type positions map[string]map[int32]kafka.Position

// barrier is passed once every row that a stage had begun to store before a request's markers were written is stored.
//
// A writer looks up markers for each batch, so only the records that its topic held at that moment can slip past
// them. Propagation and the evaluators copy what the writers have stored, so they are waited for next. The processor
// is not: all that it sends goes through a writer.
type barrier struct {
	// writers and followers hold the ends that their topics had. The followers are propagation and the evaluators, and
	// their ends are taken once the writers have reached theirs.
	writers, followers positions
	passed             atomic.Bool
}

// advance takes the stages' positions. The followers' positions must have been read after the writers'.
func (b *barrier) advance(writers, followers positions) {
	if b.writers == nil {
		b.writers = writers
	}
	if b.followers == nil && writers.haveReached(b.writers) {
		b.followers = followers
	}
	if b.followers != nil && followers.haveReached(b.followers) {
		b.passed.Store(true)
	}
}

// haveReached reports whether the commits are at the ends that the topics had earlier. A topic that is shorter now
// has been recreated, and its records are gone.
func (now positions) haveReached(earlier positions) bool {
	for stage, partitions := range earlier {
		for partition, then := range partitions {
			at := now[stage][partition]
			if at.Committed < min(then.End, at.End) {
				return false
			}
		}
	}
	return true
}

// watchStages gives a barrier to each request that waits for its last check, and advances all barriers.
func (l *leader) watchStages(ctx context.Context) error {
	fresh := new(barrier)
	waiting := map[*barrier]bool{}
	l.queue.each(func(e *entry) {
		if e.busy || e.Removed == 0 || e.Checked > 0 {
			return
		}
		if e.barrier == nil {
			e.barrier = fresh
		}
		if !e.barrier.passed.Load() {
			waiting[e.barrier] = true
		}
	})
	if len(waiting) == 0 {
		return nil
	}
	writers, err := l.readPositions(ctx, writerStages()...)
	if err != nil {
		return err
	}
	followers, err := l.readPositions(ctx, kafka.Propagation, kafka.Evaluators)
	if err != nil {
		return err
	}
	for b := range waiting {
		b.advance(writers, followers)
	}
	return nil
}

func writerStages() []string {
	var stages []string
	for _, table := range kafka.Tables {
		stages = append(stages, kafka.Writer(table))
	}
	return stages
}

func (p *Purger) readPositions(ctx context.Context, stages ...string) (positions, error) {
	all := positions{}
	for _, stage := range stages {
		partitions, err := p.Topics.Positions(ctx, p.Names.Stage(stage))
		if err != nil {
			return nil, err
		}
		all[stage] = partitions
	}
	return all, nil
}

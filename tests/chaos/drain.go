package main

import (
	"context"
	"fmt"
	"time"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/client/kafka"
)

// drainLimit ends the wait for a pipeline that keeps committing and never catches up, as it would in a loop.
const drainLimit = 15 * time.Minute

// backlog holds the committed offset of each partition that has records left, by a name for people.
type backlog map[string]int64

// backlogOf asks in the order of the pipeline, so that no record slips through from a stage that it has yet to ask
// to one that it has asked. A Kafka that does not answer counts as a backlog that does not move.
func (c *cluster) backlogOf(ctx context.Context, stages []kafka.Stage) backlog {
	waiting := backlog{}
	for _, stage := range stages {
		for _, lane := range stage.Lanes() {
			positions, err := kafka.Positions(ctx, c.admin, lane)
			if err != nil {
				waiting[lane.Name+", which Kafka cannot tell of,"] = 0
			}
			for partition, position := range positions {
				if position.Committed < position.End {
					waiting[fmt.Sprintf("%s in %s/%d", lane.Name, lane.Topic, partition)] = position.Committed
				}
			}
		}
	}
	return waiting
}

// progress knows since when each partition with a backlog has not moved. It follows each partition by itself, so that
// the commits of the others cannot hide one that is stuck.
type progress map[string]commit

type commit struct {
	offset int64
	seen   time.Duration
}

// observe takes the backlog at a work time, and returns the partition that has stood still the longest.
func (p progress) observe(waiting backlog, now time.Duration) (partition string, standstill time.Duration) {
	for name := range p {
		if _, waits := waiting[name]; !waits {
			delete(p, name)
		}
	}
	for name, offset := range waiting {
		last, known := p[name]
		if !known || offset > last.offset {
			last = commit{offset: offset, seen: now}
			p[name] = last
		}
		if now-last.seen >= standstill {
			partition = name
			standstill = now - last.seen
		}
	}
	return partition, standstill
}

// drain waits until every stage has committed all its records, and returns the longest work time for which a partition
// with a backlog had no commit. How long the backlog takes depends on the machine, so only a standstill fails it.
func (c *cluster) drain(ctx context.Context, stallLimit time.Duration) (longest time.Duration, err error) {
	const consequence = "so rows that were only late count as differences"
	began := workTime()
	// Pointers go from the lanes to the held topic, and from there to the overflow lane.
	stages := append([]kafka.Stage{c.names.Stage(kafka.Processor), c.names.Release()}, c.names.Stages()...)
	stages = append(stages, c.names.Feed())
	commits := progress{}
	for {
		waiting := c.backlogOf(ctx, stages)
		partition, standstill := commits.observe(waiting, workTime())
		longest = max(longest, standstill)
		switch {
		case len(waiting) == 0:
			return longest, nil
		case standstill > stallLimit:
			return longest, fmt.Errorf("%s committed nothing for %v, %s", partition, stallLimit, consequence)
		case workTime()-began > drainLimit:
			return longest, fmt.Errorf("%s had not caught up after %v, %s", partition, drainLimit, consequence)
		case !pace.Sleep(ctx, 500*time.Millisecond):
			return longest, context.Cause(ctx)
		}
	}
}

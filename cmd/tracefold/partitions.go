package main

import (
	"context"
	"fmt"

	"github.com/tracefold/tracefold/internal/node"
	"github.com/tracefold/tracefold/internal/ops/connect"
	"github.com/tracefold/tracefold/internal/ops/replay"
)

type partitionsCommand struct {
	Show partitionsShow `cmd:"" default:"withargs" help:"Show the number of partitions."`
	Grow partitionsGrow `cmd:"" help:"Add partitions while the pipeline runs. They cannot be removed again."`
	outputFlags
	targetFlags
}

func (c *partitionsCommand) act(
	ctx context.Context, target *node.Target, f func(connect.Topics) (connect.PartitionCounts, error),
) error {
	return target.WithPipeline(ctx, func(s replay.Service) error {
		counts, err := f(connect.Topics{Names: s.Kafka.Names, Client: s.Client, Catalog: s.Catalog, Log: target.Log})
		if err != nil {
			return err
		}
		return c.print(counts, func() {
			fmt.Printf("Keys are spread over %d partitions.\n", counts.InUse)
			if counts.Created > counts.InUse {
				fmt.Printf("A growth to %[1]d is unfinished: run `tracefold partitions grow %[1]d`.\n", counts.Created)
			}
		})
	})
}

type partitionsShow struct{}

func (*partitionsShow) Run(ctx context.Context, target *node.Target, parent *partitionsCommand) error {
	return parent.act(ctx, target, func(t connect.Topics) (connect.PartitionCounts, error) { return t.Describe(ctx) })
}

type partitionsGrow struct {
	Count int32 `arg:"" help:"The number of partitions in all."`
}

func (c *partitionsGrow) Run(ctx context.Context, target *node.Target, parent *partitionsCommand) error {
	return parent.act(ctx, target, func(t connect.Topics) (connect.PartitionCounts, error) {
		return t.Grow(ctx, c.Count)
	})
}

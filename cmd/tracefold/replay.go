package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/tracefold/tracefold/internal/node"
	"github.com/tracefold/tracefold/internal/ops/replay"
)

type replayCommand struct {
	projectFlag
	periodFlags
	Restart bool `help:"Start over, where the same command was interrupted before."`
	Rebuild bool `help:"Beside Langfuse, also make rows again that were stored and have gone, which otherwise count as deleted."`
	outputFlags
	targetFlags
}

func (c *replayCommand) Run(ctx context.Context, target *node.Target) error {
	return target.WithPipeline(ctx, func(s replay.Service) error {
		project, err := c.find(s.Catalog)
		if err != nil {
			return err
		}
		plan, err := s.Plan(ctx, replay.Request{
			Project: project.ID, Period: replay.Period(c.periodFlags), Restart: c.Restart, Rebuild: c.Rebuild,
		})
		if err != nil {
			return err
		}
		if plan.Resumed {
			fmt.Fprintf(os.Stderr, "Going on with the replay that began at %s UTC, after %d events. "+
				"--restart starts over.\n", cell(plan.StartedAt), plan.Events)
		}
		if warning := plan.Warning(); warning != "" {
			warn(warning)
		}
		var line progressLine
		plan.Replay, err = s.Run(ctx, plan, line.replaying("event"))
		line.end()
		if errors.Is(err, context.Canceled) {
			return errInterrupted
		}
		if err != nil {
			return err
		}
		return c.print(plan, func() {
			fmt.Printf("Replayed %d events of %s that arrived from %s to %s UTC.\n",
				plan.Events, project.Name, cell(plan.From), cell(plan.To))
		})
	})
}

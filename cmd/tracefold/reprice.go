package main

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/tracefold/tracefold/internal/replay"
)

type repriceCommand struct {
	Model   string `required:"" help:"A model name as clients send it, or the id or name of a model with prices."`
	Project string `help:"Id or name of the project. By default all are repriced."`
	periodFlags
	outputFlags
	target
}

func (c *repriceCommand) Run(ctx context.Context, log *slog.Logger) error {
	return c.withTables(ctx, log, func(s replay.Service) error {
		var line progressLine
		done, err := s.Reprice(ctx, replay.RepriceRequest{Model: c.Model, Project: c.Project, Period: replay.Period(c.periodFlags)}, line.replaying("rows"))
		line.end()
		if err != nil {
			return err
		}
		for _, projectID := range done.Paused {
			warn("The project " + projectID + " is paused. Its rows are repriced once it is resumed.")
		}
		return c.print(done, func() {
			if done.Spans+done.Observations == 0 {
				fmt.Printf("No call of %q started from %s to %s UTC.\n", c.Model, cell(done.From), cell(done.To))
				return
			}
			fmt.Printf("Repriced %d spans and %d observations that started from %s to %s UTC.\n", done.Spans, done.Observations, cell(done.From), cell(done.To))
		})
	})
}

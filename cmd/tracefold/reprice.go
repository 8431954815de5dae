package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/tracefold/tracefold/internal/jobs/unpriced"
	"github.com/tracefold/tracefold/internal/node"
	"github.com/tracefold/tracefold/internal/ops/replay"
)

type repriceCommand struct {
	Model    string `help:"A model name as clients send it, or the id or name of a model with prices."`
	All      bool   `help:"Reprice the calls of every model, and those without one."`
	Unpriced bool   `help:"Reprice only the calls that have no cost. Then --from and --to may be left out."`
	Project  string `help:"Id or name of the project. By default all are repriced."`
	From     string `placeholder:"TIME" help:"Start: a time with its zone, a date (UTC), or a duration before now such as 2h or 3d."`
	To       string `placeholder:"TIME" help:"End, which is not included. It may also be \"now\"."`
	outputFlags
	targetFlags
}

func (c *repriceCommand) Run(ctx context.Context, target *node.Target) error {
	if c.Model == "" && !c.All && !c.Unpriced {
		return errors.New("choose the calls with --model, --all or --unpriced")
	}
	request := replay.RepriceRequest{
		Model: unpriced.Unescape(c.Model), All: c.All, Unpriced: c.Unpriced, Project: c.Project,
		Period: replay.Period{From: c.From, To: c.To},
	}
	return target.WithTables(ctx, func(s replay.Service) error {
		var line progressLine
		done, err := s.Reprice(ctx, request, line.replaying("row"))
		line.end()
		if err != nil {
			return err
		}
		for _, projectID := range done.Paused {
			warn("The project " + projectID + " is paused. Its rows are repriced once it is resumed.")
		}
		return c.print(done, func() { fmt.Println(c.outcome(done)) })
	})
}

func (c *repriceCommand) outcome(done replay.Repriced) string {
	period := fmt.Sprintf("from %s to %s UTC", cell(done.From), cell(done.To))
	if c.From == "" && c.To == "" {
		period = "at any time"
	}
	if done.Spans+done.Observations > 0 {
		return fmt.Sprintf("Repriced %s and %s that started %s.",
			counted(done.Spans, "span"), counted(done.Observations, "observation"), period)
	}
	calls := "call"
	if c.Unpriced {
		calls = "unpriced call"
	}
	if c.Model != "" {
		calls += fmt.Sprintf(" of %q", unpriced.Unescape(c.Model))
	}
	return fmt.Sprintf("No %s started %s.", calls, period)
}

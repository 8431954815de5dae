package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/node"
	"github.com/tracefold/tracefold/internal/ops/replay"
	"github.com/tracefold/tracefold/internal/pipeline/deadletter"
)

type dlqCommand struct {
	List    dlqList    `cmd:"" default:"withargs" help:"List the open dead letters."`
	Show    dlqShow    `cmd:"" help:"Show a dead letter with its events."`
	Replay  dlqReplay  `cmd:"" help:"Process dead letters again. One that fails again comes back under a new id."`
	Discard dlqDiscard `cmd:"" help:"Give up dead letters, and delete the copies of their events."`
	outputFlags
	targetFlags
}

type letterFilter struct {
	Project string `help:"Only those of the project with this id or name."`
	Stage   string `help:"Only those of this stage, such as processor or writer-events_full."`
}

func (c *dlqCommand) withQueue(
	ctx context.Context, target *node.Target, flags letterFilter, f func(deadletter.Queue, deadletter.Filter) error,
) error {
	return target.WithPipeline(ctx, func(s replay.Service) error {
		filter := deadletter.Filter{Stage: strings.ToLower(flags.Stage)}
		var stages []string
		for _, stage := range s.Kafka.Stages() {
			stages = append(stages, stage.Name)
		}
		if filter.Stage != "" && !slices.Contains(stages, filter.Stage) {
			return fmt.Errorf("--stage must be one of %s", strings.Join(stages, ", "))
		}
		if flags.Project != "" {
			project, err := s.Catalog.FindProject(flags.Project)
			if err != nil {
				return err
			}
			filter.ProjectID = project.ID
		}
		store, err := target.OpenRaw(ctx)
		if err != nil {
			return err
		}
		return f(deadletter.Queue{Kafka: s.Kafka, Client: s.Client, Raw: store, Log: target.Log}, filter)
	})
}

type dlqList struct{ letterFilter }

func (c *dlqList) Run(ctx context.Context, target *node.Target, parent *dlqCommand) error {
	return parent.withQueue(ctx, target, c.letterFilter, func(queue deadletter.Queue, filter deadletter.Filter) error {
		entries, err := queue.List(ctx, filter)
		if err != nil {
			return err
		}
		return parent.print(entries, func() {
			if len(entries) == 0 {
				fmt.Println("There are no open dead letters.")
				return
			}
			const header = "ID\tTIME\tSTAGE\tPROJECT\tKIND\tENTITY\tEVENTS\tCAUSE"
			printTable(header, entries, func(e deadletter.Entry) []any {
				cause, _, _ := strings.Cut(e.Cause, "\n")
				entity := fmt.Sprintf("%.64s", cmp.Or(e.EntityID, "-"))
				project, kind := cmp.Or(e.ProjectID, "-"), cmp.Or(e.Kind, "-")
				return []any{e.ID, e.At, e.Stage, project, kind, entity, e.Events, fmt.Sprintf("%.100s", cause)}
			})
		})
	})
}

type dlqShow struct {
	ID int64 `arg:"" help:"The letter's id."`
}

func (c *dlqShow) Run(ctx context.Context, target *node.Target, parent *dlqCommand) error {
	return parent.withQueue(ctx, target, letterFilter{}, func(queue deadletter.Queue, _ deadletter.Filter) error {
		d, err := replay.ShowDeadLetter(ctx, queue, c.ID)
		if err != nil {
			return err
		}
		for _, warning := range d.Warnings {
			warn(warning)
		}
		return parent.print(d, func() {
			fmt.Printf("Id:       %d\nTime:     %s UTC\nStage:    %s\nCause:    %s\n",
				d.ID, cell(d.At), cell(d.Stage), cell(d.Cause))
			fmt.Printf("Origin:   %s, partition %d, offset %d, item %d\n", cell(d.Topic), d.Partition, d.Offset, d.Item)
			if d.ProjectID != "" {
				fmt.Printf("Project:  %s\nEntity:   %s %s\n", cell(d.ProjectID), cell(d.Kind), cell(d.EntityID))
			}
			for _, key := range d.Records {
				fmt.Printf("Record:   %s\n", cell(key))
			}
			printEvents(d.Kept)
		})
	})
}

// letterChoice makes the operator say which letters are meant.
type letterChoice struct {
	IDs []int64 `arg:"" optional:"" name:"id" help:"The letters' ids."`
	All bool    `help:"Every open letter."`
	letterFilter
}

func (c letterChoice) resolve(ctx context.Context, target *node.Target, parent *dlqCommand, verb string,
	act func(deadletter.Queue, context.Context, deadletter.Filter) (deadletter.Outcome, error),
) error {
	if c.All && len(c.IDs) > 0 {
		return errors.New("give either ids or --all")
	}
	if !c.All && len(c.IDs) == 0 && c.letterFilter == (letterFilter{}) {
		return errors.New("give ids, --project, --stage or --all")
	}
	return parent.withQueue(ctx, target, c.letterFilter, func(queue deadletter.Queue, filter deadletter.Filter) error {
		filter.IDs = c.IDs
		outcome, err := act(queue, ctx, filter)
		if err != nil {
			return err
		}
		err = parent.print(outcome, func() {
			fmt.Printf("Dead letters %s: %d\n", verb, len(outcome.Resolved))
			for _, left := range outcome.Left {
				fmt.Printf("Letter %d stays open: %s\n", left.ID, cell(left.Reason))
			}
		})
		if err != nil || len(outcome.Left) == 0 {
			return err
		}
		total := len(outcome.Left) + len(outcome.Resolved)
		return fmt.Errorf("%d of %d letters could not be %s", len(outcome.Left), total, verb)
	})
}

type dlqReplay struct{ letterChoice }

func (c *dlqReplay) Run(ctx context.Context, target *node.Target, parent *dlqCommand) error {
	return c.resolve(ctx, target, parent, "replayed", deadletter.Queue.Replay)
}

type dlqDiscard struct{ letterChoice }

func (c *dlqDiscard) Run(ctx context.Context, target *node.Target, parent *dlqCommand) error {
	return c.resolve(ctx, target, parent, "discarded", deadletter.Queue.Discard)
}

package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tracefold/tracefold/internal/node"
	"github.com/tracefold/tracefold/internal/ops/connect"
	"github.com/tracefold/tracefold/internal/ops/status"
)

type connectCommands struct {
	Status     statusCommand     `cmd:"" help:"Show how each stage is doing, who keeps it busy, and what blocks it."`
	Connectors connectorsCommand `cmd:"" help:"Inspect, tune, pause and restart the stages."`
	Offsets    offsetsCommand    `cmd:"" help:"Rewind a stage."`
}

type connectorsCommand struct {
	List    connectorsList    `cmd:"" default:"1" help:"List the connectors."`
	Status  connectorsStatus  `cmd:"" help:"Show a connector's tasks."`
	Config  connectorsConfig  `cmd:"" help:"Show a connector's config."`
	Set     connectorsSet     `cmd:"" help:"Change batch.bytes, batch.rows or batch.interval.ms while it runs."`
	Pause   connectorsPause   `cmd:"" help:"Make its tasks take no more records. They keep their partitions."`
	Resume  connectorsResume  `cmd:"" help:"End a pause or a stop."`
	Stop    connectorsStop    `cmd:"" help:"Make its tasks leave their group."`
	Restart connectorsRestart `cmd:"" help:"Make its tasks start over from their commits."`
	Offsets connectorsOffsets `cmd:"" help:"Show how far it has come in each partition."`
	outputFlags
	targetFlags
}

type connectorArg struct {
	Connector string `arg:"" help:"processor, propagation, evaluators, feed or writer-TABLE."`
}

type connectorsList struct{}

func (connectorsList) Run(ctx context.Context, target *node.Target, parent *connectorsCommand) error {
	return target.WithConnectors(ctx, func(service *connect.Service) error {
		var all []connect.Status
		for _, name := range service.Names() {
			current, err := service.Status(ctx, name)
			if err != nil {
				return err
			}
			all = append(all, current)
		}
		return parent.print(all, func() {
			printTable("CONNECTOR\tSTATE\tTASKS\tFAILED", all, func(s connect.Status) []any {
				failed := where(s.Tasks, func(t connect.Task) bool { return t.State.State == status.Failed })
				return []any{s.Name, s.Connector.State, len(s.Tasks), len(failed)}
			})
		})
	})
}

type connectorsStatus struct{ connectorArg }

func (c *connectorsStatus) Run(ctx context.Context, target *node.Target, parent *connectorsCommand) error {
	return target.WithConnectors(ctx, func(service *connect.Service) error {
		current, err := service.Status(ctx, c.Connector)
		if err != nil {
			return err
		}
		return parent.printStatus(current)
	})
}

func (c *connectorsCommand) printStatus(current connect.Status) error {
	return c.print(current, func() {
		fmt.Printf("%s is %s.\n", current.Name, current.Connector.State)
		if len(current.Tasks) == 0 {
			fmt.Println("It has no tasks.")
			return
		}
		fmt.Println()
		printTable("TASK\tSTATE\tWORKER\tERROR", current.Tasks, func(t connect.Task) []any {
			return []any{t.ID, t.State.State, t.Worker, t.Trace}
		})
	})
}

type connectorsConfig struct{ connectorArg }

func (c *connectorsConfig) Run(ctx context.Context, target *node.Target, parent *connectorsCommand) error {
	return target.WithConnectors(ctx, func(service *connect.Service) error {
		return parent.printConfig(service.Info(ctx, c.Connector))
	})
}

func (c *connectorsCommand) printConfig(info connect.Info, err error) error {
	if err != nil {
		return err
	}
	return c.print(info.Config, func() {
		printTable("KEY\tVALUE", slices.Sorted(maps.Keys(info.Config)), func(key string) []any {
			return []any{key, info.Config[key]}
		})
	})
}

type connectorsSet struct {
	connectorArg
	Settings []string `arg:"" name:"key=value" sep:"none" help:"An empty value gives the key back to each process's own setting."`
}

func (c *connectorsSet) Run(ctx context.Context, target *node.Target, parent *connectorsCommand) error {
	changes := map[string]*string{}
	for _, setting := range c.Settings {
		key, value, found := strings.Cut(setting, "=")
		if !found {
			return fmt.Errorf("%q is not KEY=VALUE, such as %s=1000", setting, connect.KeyInterval)
		}
		changes[key] = nil
		if value != "" {
			changes[key] = &value
		}
	}
	return target.WithConnectors(ctx, func(service *connect.Service) error {
		return parent.printConfig(service.Configure(ctx, c.Connector, changes))
	})
}

type (
	connectorsPause  struct{ connectorArg }
	connectorsResume struct{ connectorArg }
	connectorsStop   struct{ connectorArg }
)

func (c *connectorsPause) Run(ctx context.Context, target *node.Target, parent *connectorsCommand) error {
	return parent.changeState(ctx, target, c.Connector, (*connect.Service).Pause)
}

func (c *connectorsResume) Run(ctx context.Context, target *node.Target, parent *connectorsCommand) error {
	return parent.changeState(ctx, target, c.Connector, (*connect.Service).Resume)
}

func (c *connectorsStop) Run(ctx context.Context, target *node.Target, parent *connectorsCommand) error {
	return parent.changeState(ctx, target, c.Connector, (*connect.Service).Stop)
}

func (c *connectorsCommand) changeState(
	ctx context.Context, target *node.Target, name string, change func(*connect.Service, context.Context, string) error,
) error {
	return target.WithConnectors(ctx, func(service *connect.Service) error {
		if err := change(service, ctx, name); err != nil {
			return err
		}
		current, err := service.Status(ctx, name)
		if err != nil {
			return err
		}
		state := current.Connector.State
		return c.print(map[string]any{"name": name, "state": state}, func() { fmt.Printf("%s is %s.\n", name, state) })
	})
}

type connectorsRestart struct {
	connectorArg
	Task       *int `xor:"which" placeholder:"N" help:"Restart only this task."`
	OnlyFailed bool `xor:"which" help:"Restart only the tasks that are FAILED."`
}

func (c *connectorsRestart) Run(ctx context.Context, target *node.Target, parent *connectorsCommand) error {
	return target.WithConnectors(ctx, func(service *connect.Service) error {
		if c.Task != nil {
			if err := service.RestartTask(ctx, c.Connector, *c.Task); err != nil {
				return err
			}
			return parent.print(connect.TaskID{Connector: c.Connector, Task: *c.Task}, func() {
				fmt.Printf("Task %d of %s restarts.\n", *c.Task, c.Connector)
			})
		}
		current, err := service.Restart(ctx, c.Connector, c.OnlyFailed)
		if err != nil {
			return err
		}
		return parent.printStatus(current)
	})
}

type connectorsOffsets struct{ connectorArg }

func (c *connectorsOffsets) Run(ctx context.Context, target *node.Target, parent *connectorsCommand) error {
	return target.WithConnectors(ctx, func(service *connect.Service) error {
		offsets, err := service.Offsets(ctx, c.Connector)
		if err != nil {
			return err
		}
		return parent.print(offsets, func() {
			printTable("TOPIC\tPARTITION\tSTART\tOFFSET\tEND\tLAG", offsets, func(at connect.Offset) []any {
				return []any{at.Topic, at.Partition.Partition, at.Start, at.Offset, at.End, at.Lag}
			})
		})
	})
}

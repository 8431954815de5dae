package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/tracefold/tracefold/internal/base/isotime"
	"github.com/tracefold/tracefold/internal/node"
	"github.com/tracefold/tracefold/internal/ops/connect"
)

type offsetsCommand struct {
	Reset offsetsReset `cmd:"" help:"Show a plan to move a connector's offsets, and carry it out with --execute."`
	outputFlags
	targetFlags
}

type offsetsReset struct {
	Name      string `arg:"" optional:"" name:"connector" help:"processor, propagation, evaluators, feed or writer-TABLE."`
	Connector string `placeholder:"NAME" help:"The same as the argument."`

	ToEarliest bool     `group:"Where to" help:"The oldest record that Kafka has."`
	ToDatetime string   `group:"Where to" placeholder:"TIME" help:"The first record since a time with its zone, such as 2026-01-31T09:00Z, or since a while ago, such as 2h."`
	ToOffset   *decimal `group:"Where to" placeholder:"N" help:"This offset in each partition."`
	ShiftBy    *decimal `group:"Where to" placeholder:"N" help:"So many records on in each partition, or back if negative."`

	Topic      string  `help:"Only this one of the processor's two topics."`
	Partitions []int32 `name:"partition" placeholder:"N" help:"Only these partitions."`
	Execute    bool    `help:"Stop the connector, move its offsets, and put it back in the state that it had."`
	SkipEvents bool    `help:"Allow moving past records that have not been handled, which loses them."`
}

// decimal is a number that may begin with a minus, which the parser would otherwise take for a flag.
type decimal int64

func (d *decimal) Decode(ctx *kong.DecodeContext) error {
	text := ctx.Scan.Pop().String()
	n, err := strconv.ParseInt(text, 10, 64)
	*d = decimal(n)
	if err != nil {
		return fmt.Errorf("expected a whole number but got %q", text)
	}
	return nil
}

func (c *offsetsReset) where() (connect.Target, error) {
	to := connect.Target{
		Earliest: c.ToEarliest, Offset: (*int64)(c.ToOffset), Shift: (*int64)(c.ShiftBy), Topic: c.Topic,
		Partitions: c.Partitions,
	}
	if c.ToDatetime != "" {
		moment, err := isotime.Moment(c.ToDatetime, time.Now())
		if err != nil {
			return to, fmt.Errorf("--to-datetime: %w", err)
		}
		to.Datetime = &moment
	}
	if !to.Single() {
		return to, errors.New("give exactly one of --to-earliest, --to-datetime, --to-offset and --shift-by")
	}
	return to, nil
}

func (c *offsetsReset) Run(ctx context.Context, target *node.Target, parent *offsetsCommand) error {
	name := cmp.Or(c.Name, c.Connector)
	if name == "" || (c.Connector != "" && c.Connector != name) {
		return errors.New("name one connector, as in: tracefold offsets reset processor --to-datetime 2h")
	}
	to, err := c.where()
	if err != nil {
		return err
	}
	// A terminal or pipe that closes must not leave the connector stopped either.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	return target.WithConnectors(ctx, func(service *connect.Service) (err error) {
		var plan connect.Plan
		if c.Execute {
			plan, err = service.Reset(ctx, name, to, c.SkipEvents)
		} else {
			plan, err = service.Plan(ctx, name, to)
		}
		if err != nil {
			return err
		}
		return parent.print(struct {
			connect.Plan
			Executed bool `json:"executed"`
		}{plan, c.Execute}, func() { c.printPlan(plan) })
	})
}

func (c *offsetsReset) printPlan(plan connect.Plan) {
	printTable("TOPIC\tPARTITION\tFROM\tTO\tSHIFT", plan.Moves, func(m connect.Move) []any {
		return []any{m.Topic, m.Partition.Partition, m.From, m.To, fmt.Sprintf("%+d", m.To-m.From)}
	})
	fmt.Println()
	for _, warning := range plan.Warnings {
		fmt.Println(warning)
	}
	switch {
	case c.Execute:
		fmt.Printf("The offsets are moved. %s handles %d records again.\n", plan.Connector, plan.Repeated)
	case plan.Skipped > 0:
		fmt.Println("This is only the plan. To carry it out, add --execute and --skip-events.")
	default:
		fmt.Printf("This is only the plan. Add --execute, and %s handles %d records again.\n",
			plan.Connector, plan.Repeated)
	}
}

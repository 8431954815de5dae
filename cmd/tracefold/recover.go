package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/jobs/gaps"
	"github.com/tracefold/tracefold/internal/jobs/purge"
	"github.com/tracefold/tracefold/internal/langfuse/postgres"
	"github.com/tracefold/tracefold/internal/ops/connect"
	"github.com/tracefold/tracefold/internal/ops/recovery"
	"github.com/tracefold/tracefold/internal/ops/replay"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
	"github.com/tracefold/tracefold/internal/pipeline/deletion"
	"github.com/tracefold/tracefold/internal/pipeline/stage"
)

// restartWait is long enough for a processor that hears of a restart to stop taking batches.
const restartWait = 500 * time.Millisecond

type recoverCommand struct {
	From       string `placeholder:"TIME" xor:"from" help:"Send the events that arrived since this time, whatever the gaps say: a time with its zone, a date (UTC), or a duration before now such as 2h."`
	To         string `placeholder:"TIME" xor:"to" help:"Send only those that arrived before this time."`
	Rebuild    bool   `xor:"rebuild" help:"Beside Langfuse, also make rows again that were stored and have gone. A restored ClickHouse implies it."`
	AcceptLoss bool   `xor:"from,to,rebuild" help:"Close the open gaps without filling them."`
	Partitions int32  `env:"TRACEFOLD_PARTITIONS" default:"12" help:"Partitions of each topic that has to be made again, if the installation had no more."`
	outputFlags
	target
	Media mediaFlags `embed:"" group:"Media, from which deletions are removed"`
}

func (c *recoverCommand) Run(ctx context.Context, log *slog.Logger) error {
	if c.local() != "" {
		c.Partitions = embeddedPartitions
	}
	if err := c.migrate(ctx, c.Partitions, log); err != nil {
		return err
	}
	err := c.withTables(ctx, log, func(s replay.Service) (err error) {
		if s.Raw, err = c.openStore(ctx); err != nil {
			return err
		}
		// The gaps are printed below, so the watcher need not log them.
		watcher := &gaps.Watcher{
			Kafka: s.Kafka, Admin: kadm.NewClient(s.Client), ClickHouse: s.ClickHouse, Raw: s.Raw, Catalog: s.Catalog,
			Log: slog.New(slog.DiscardHandler),
		}
		if err := watcher.Check(ctx); err != nil {
			return fmt.Errorf("look for gaps: %w", err)
		}
		if c.AcceptLoss {
			return c.giveUp(ctx, recovery.Service{Service: s})
		}
		return c.recover(ctx, recovery.Service{Service: s})
	})
	if errors.Is(err, context.Canceled) {
		return errors.New("interrupted: run the same command to go on")
	}
	return err
}

func (c *recoverCommand) giveUp(ctx context.Context, s recovery.Service) error {
	closed, err := s.GiveUp(ctx)
	if err != nil {
		return err
	}
	return c.print(closed, func() { fmt.Printf("Closed %d gaps without filling them.\n", len(closed)) })
}

func (c *recoverCommand) recover(ctx context.Context, s recovery.Service) error {
	plan, resumed, err := s.Plan(ctx, recovery.Request{From: c.From, To: c.To, Rebuild: c.Rebuild})
	if err != nil {
		return err
	}
	if len(plan.Gaps) == 0 && len(plan.Windows) == 0 {
		return c.print(plan, func() { fmt.Println("There is no gap. To send events again all the same, give --from.") })
	}
	printGaps(os.Stderr, s.Catalog.OpenGaps())
	if resumed {
		fmt.Fprintf(os.Stderr, "Going on with an interrupted recovery, after %d events.\n", plan.Events)
	}
	if err := c.prepare(ctx, s); err != nil {
		return err
	}
	var line progressLine
	plan, err = s.Run(ctx, plan, line.replaying("events"))
	line.end()
	if err != nil {
		return err
	}
	warnOfWhatIsLeft(s.Catalog, plan)
	return c.print(plan, func() {
		fmt.Printf("Recovered %d events from %d objects and %d dead letters, and filled %d gaps.\n",
			plan.Events, plan.Objects, plan.DeadLetters, len(plan.Gaps))
	})
}

// prepare readies the pipeline for the events: deletions are in force, and no processor remembers a row that has gone.
func (c *recoverCommand) prepare(ctx context.Context, s recovery.Service) error {
	fmt.Fprintln(os.Stderr, "Putting deletions back in force.")
	if err := c.restoreDeletions(ctx, s); err != nil {
		return fmt.Errorf("restore the deletions: %w", err)
	}
	if err := connect.OrderRestart(ctx, s.Catalog, kafka.Processor); err != nil {
		return err
	}
	pace.Sleep(ctx, restartWait)
	fmt.Fprintln(os.Stderr, "The pipeline stores the events, so this waits while a stage is not running.")
	return ctx.Err()
}

func (c *recoverCommand) restoreDeletions(ctx context.Context, s recovery.Service) error {
	pool, err := c.Langfuse.open(c.local() != "")
	if err != nil {
		return err
	}
	if pool != nil {
		defer pool.Close()
	}
	files, err := c.Media.open(ctx, s.Raw, "", postgres.Media{Pool: pool, Bucket: c.Events.Bucket}, s.Log)
	if err != nil {
		return err
	}
	return purge.Restore(ctx, purge.Config{
		Service: deletion.New(s.Catalog, s.Raw, deletion.MarkersIn(s.ClickHouse)),
		Stores:  purge.StoresOn(s.Kafka, s.Client, s.ClickHouse, s.Raw, s.Log),
		Media:   files,
		Monitor: stage.NewMonitor("deletion", s.Log, prometheus.NewRegistry()),
	})
}

func warnOfWhatIsLeft(current *catalog.Catalog, plan recovery.Plan) {
	if plan.Unindexed > 0 {
		warn(fmt.Sprintf("%d objects could not be recovered: an earlier release wrote them without an index, "+
			"and Kafka has no pointer to them. Their events are missing unless they had been stored.", plan.Unindexed))
	}
	if plan.Unreadable > 0 {
		warn(fmt.Sprintf("%d objects could not be recovered: they are damaged or gone.", plan.Unreadable))
	}
	for _, gap := range plan.Gaps {
		if !gap.ExpiredBefore.IsZero() {
			warn("The gap begins before the raw retention. Events that arrived before " + cell(gap.ExpiredBefore) +
				" UTC may have expired, and are missing then.")
			break
		}
	}
	for _, project := range current.Projects.All() {
		if current.Tenant(project.ID).Paused {
			warn("The project " + project.Name + " is paused. Its events are held, and are stored once it is resumed.")
		}
	}
	if open := len(current.OpenGaps()); open > 0 {
		warn(fmt.Sprintf("%d gaps are still open. Run `tracefold recover` without times, or with --accept-loss.", open))
	}
}

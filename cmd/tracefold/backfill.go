package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tracefold/tracefold/avro"
	"github.com/tracefold/tracefold/ddl"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/node"
	"github.com/tracefold/tracefold/internal/ops/replay"
	"github.com/tracefold/tracefold/internal/pipeline/announce"
	"github.com/tracefold/tracefold/propagation/backfill"
)

// maxChunk keeps the keys of a chunk within a few hundred megabytes.
const maxChunk = 500_000

type backfillCommand struct {
	Project []string `placeholder:"ID" help:"Only these projects. By default all that the tables hold."`
	Rate    int      `placeholder:"SPANS" help:"Write at most this many spans a second."`
	Chunk   int      `default:"${backfill_chunk}" placeholder:"SPANS" help:"Most spans of one statement (${default})."`
	Threads int      `default:"${backfill_threads}" placeholder:"N" help:"Threads of one statement in ClickHouse (${default})."`
	Check   bool     `help:"Only compare the counts."`
	outputFlags
	targetFlags
}

func (c *backfillCommand) Run(ctx context.Context, target *node.Target) error {
	if c.Rate < 0 || c.Threads < 1 || c.Chunk < 1 || c.Chunk > maxChunk {
		return fmt.Errorf("--rate must not be negative, --threads must be at least 1, and --chunk from 1 to %d",
			maxChunk)
	}
	return target.WithStores(ctx, func(s replay.Service) error { return c.backfill(ctx, s) })
}

func (c *backfillCommand) backfill(ctx context.Context, s replay.Service) error {
	if err := ddl.Check(ctx, s.ClickHouse); err != nil {
		return err
	}
	var line progressLine
	began := time.Now()
	report, err := backfill.Run(ctx, backfill.Config{
		ClickHouse: s.ClickHouse,
		Projects:   trimmed(c.Project),
		Chunk:      c.Chunk,
		Threads:    c.Threads,
		Rate:       c.Rate,
		CheckOnly:  c.Check,
		Deleted:    node.Deletions(s).Deleted,
		Announce: func(ctx context.Context, places []avro.Place) error {
			if !s.Kafka.HasFeed() {
				return nil
			}
			return announce.Send(ctx, s.Client, s.Kafka.Names, row.EventsFull, places)
		},
		Progress: line.backfilling,
		Log:      s.Log,
	})
	line.end()
	if ctx.Err() != nil {
		return errors.New("interrupted; the next run goes on from here")
	}
	if err == nil {
		err = c.print(report, func() { printBackfill(report, time.Since(began)) })
	}
	if err == nil && !report.Agree {
		err = fmt.Errorf("the counts do not agree: %d spans differ", report.Differing)
	}
	return err
}

func printBackfill(report backfill.Report, took time.Duration) {
	if len(report.Projects) == 0 && report.Agree {
		fmt.Println("The tables traces and observations hold no history.")
		return
	}
	const header = "PROJECT\tTRACES\tOBSERVATIONS\tDELETED\tLIVE\tEXPECTED\tEVENTS_FULL\tEVENTS_CORE"
	printTable(header, report.Projects, func(c backfill.Counts) []any {
		return []any{c.ProjectID, c.Traces, c.Observations, c.Deleted, c.Live, c.Expected(), c.EventsFull, c.EventsCore}
	})
	fmt.Printf("\nWrote %d spans in %s.", report.Written, took.Round(100*time.Millisecond))
	if report.Agree {
		fmt.Println(" The counts agree.")
		return
	}
	fmt.Print(" Among the spans that differ:\n\n")
	printTable("PROJECT\tTRACE\tSPAN\tPROBLEM", report.Differences, func(d backfill.Difference) []any {
		return []any{d.ProjectID, d.TraceID, d.SpanID, d.Problem}
	})
}

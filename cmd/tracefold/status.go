package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/tracefold/tracefold/internal/node"
	"github.com/tracefold/tracefold/internal/ops/status"
	"github.com/tracefold/tracefold/internal/pipeline/catalog"
)

const (
	// statusLines is how many tenants and partitions people are shown.
	statusLines = 5
	gapLines    = 12
	// recentError is how long an error that has been overcome is still worth a line.
	recentError = 10 * time.Minute
)

type statusCommand struct {
	outputFlags
	targetFlags
}

func (c *statusCommand) Run(ctx context.Context, target *node.Target) error {
	return target.WithTracker(ctx, func(tracker *status.Tracker) error {
		overview, err := tracker.Overview(ctx)
		if err != nil {
			return err
		}
		return c.print(overview, func() { printOverview(overview) })
	})
}

func printOverview(o *status.Overview) {
	printProblems(o)
	if o.API.Workers == 0 {
		fmt.Print("No API process runs.\n\n")
	} else {
		fmt.Printf("API (processes: %d) accepts %.1f events/s, and refuses %.1f events/s and %.1f requests/s.\n\n",
			o.API.Workers, o.API.Accepted, o.API.Refused, o.API.RefusedRequests)
	}
	printTable("STAGE\tSTATE\tTASKS\tRECORDS/S\tLAG\tLAG SECONDS", o.Stages, func(s status.Stage) []any {
		return []any{s.Name, s.State, len(s.Members), tenths(s.RecordsPerSecond), s.LagRecords, tenths(s.LagSeconds)}
	})
	for _, s := range o.Stages {
		if s.WaitingRecords > 0 {
			fmt.Printf("\nOf the lag of %s, %d wait for their trace's root, and do not count in its seconds.\n",
				s.Name, s.WaitingRecords)
		}
	}
	erring := where(o.Stages, func(s status.Stage) bool {
		return s.State == status.Failed || o.At.Sub(s.LastErrorAt) <= recentError
	})
	printSection("STAGE\tAT (UTC)\tLAST ERROR", erring, len(erring), func(s status.Stage) []any {
		return []any{s.Name, s.LastErrorAt, s.LastError}
	})
	const tenantHeader = "TENANT\tID\tEVENTS/S\tKIB/S\tREFUSED/S\tBACKLOG KIB\tCORES\tPARTS/S\tLANE"
	printSection(tenantHeader, o.Tenants, statusLines, tenantCells)
	busy := where(o.Partitions, func(p status.Partition) bool { return p.LagRecords != 0 || p.RecordsPerSecond != 0 })
	printSection("LANE\tPARTITION\tRECORDS/S\tLAG\tOWNER", busy, statusLines, func(p status.Partition) []any {
		return []any{p.Lane, p.Partition, tenths(p.RecordsPerSecond), p.LagRecords, cmp.Or(p.Owner, "none")}
	})
	printJobs(o.Jobs)
	printFailingDeletions(o.FailingDeletions)
	if o.HeldRecords > 0 {
		fmt.Printf("\n%d records are held for paused or throttled tenants, or for a table that cannot be written.\n",
			o.HeldRecords)
	}
	printUnpriced(o.Unpriced)
}

// printProblems prints what has lost events, refuses them or holds them up.
func printProblems(o *status.Overview) {
	var open []catalog.Gap
	for _, gap := range o.Gaps {
		open = append(open, gap.Gap)
	}
	if len(open) > 0 {
		printGaps(os.Stdout, open)
		fmt.Print("Run `tracefold recover` to bring them back from the bucket.\n\n")
	}
	if o.DiskFull {
		fmt.Printf("DISK FULL: %s.\n\n", status.DiskFullText)
	}
	if o.Diagnosis != nil {
		fmt.Println("STUCK:", o.Diagnosis.Message)
		if o.Diagnosis.LastError != "" {
			fmt.Println("Its last error:", cell(o.Diagnosis.LastError))
		}
		fmt.Println()
	}
}

// printSection prints the first items as a table after an empty line, unless there are none.
func printSection[T any](header string, items []T, limit int, cells func(T) []any) {
	if len(items) > 0 {
		fmt.Println()
		printTable(header, items[:min(len(items), limit)], cells)
	}
}

func tenantCells(t status.Tenant) []any {
	lane := t.Lane
	if t.Reason != "" {
		lane += " (" + t.Reason + ")"
	}
	return []any{
		t.Name, t.ProjectID, tenths(t.EventsPerSecond), tenths(t.BytesPerSecond / 1024), tenths(t.RefusedPerSecond),
		t.BacklogBytes / 1024, hundredths(t.Cost.Cores), tenths(t.Cost.PartsPerSecond), lane,
	}
}

func printJobs(jobs status.Jobs) {
	fmt.Println()
	switch {
	case jobs.Leader == "":
		fmt.Println("NO LEADER: no process runs the background jobs, so nothing is deleted or swept. " +
			"Start one with the roles processor and jobs.")
	case jobs.NeedsStandIns():
		fmt.Printf("The processor %s stands in for the role jobs, and propagation runs the exports.\n",
			cell(jobs.Leader))
	default:
		fmt.Printf("%s runs the background jobs.\n", cell(jobs.Leader))
	}
	for _, reason := range jobs.Excluded {
		fmt.Println(cell(reason) + ".")
	}
}

// printGaps prints the first few.
func printGaps(to io.Writer, gaps []catalog.Gap) {
	for _, gap := range gaps[:min(len(gaps), gapLines)] {
		_, _ = fmt.Fprintf(to, "GAP: %s.\n", gap)
	}
	if len(gaps) > gapLines {
		_, _ = fmt.Fprintf(to, "There are %d more gaps, which `tracefold status --json` lists.\n", len(gaps)-gapLines)
	}
}

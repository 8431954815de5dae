package main

import (
	"context"
	"fmt"
	"os"
	"syscall"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/testenv"
)

// The history is one day's requests, copied to so many days: a million observations.
const backfillGroups = 521
const backfillDays = 20

var backfillScenario = scenario{
	name: "backfill", about: "`tracefold backfill` on a million observations", runs: 1,
	run: func(ctx context.Context, b *bench, f *figures) error {
		return onInstallation([]string{"--write-mode", "legacy"}, func(inst *installation) error {
			if err := b.writeHistory(ctx, inst); err != nil {
				return err
			}
			// This starts the peak of its resident set afresh.
			clearRefs := fmt.Sprintf("/proc/%d/clear_refs", inst.database.PID)
			if err := os.WriteFile(clearRefs, []byte("5"), 0o600); err != nil {
				return err
			}
			cmd := testenv.Command(inst.scope, inst.Env, "backfill")
			cmd.Stderr = os.Stderr
			u, err := inst.measure(cmd.Run)
			if err != nil {
				return err
			}
			observations := backfillDays * inst.first.spans()
			f.add("history", "observations", float64(observations))
			f.add("copied and compared", "observations/s", perSecond(observations, u.took))
			peakKiB := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss
			f.add("the command's peak RSS", "MB", float64(peakKiB)*1024/1e6)
			f.add("ClickHouse peak RSS", "MB", u.database.peakMB)
			return nil
		})
	},
}

func (b *bench) writeHistory(ctx context.Context, inst *installation) error {
	if err := each(ctx, b.scaled(backfillGroups), burstSenders, func(ctx context.Context, n int) error {
		return inst.first.ingest(ctx, b.wholeGroup(n))
	}); err != nil {
		return err
	}
	if err := inst.await(ctx, row.Observations+" WHERE end_time IS NOT NULL", inst.first.spans()); err != nil {
		return err
	}
	for day := 1; day < backfillDays; day++ {
		for _, statement := range []string{
			`INSERT INTO traces
				SELECT * REPLACE (concat(id, '-%d') AS id, timestamp - INTERVAL %[1]d DAY AS timestamp)
				FROM traces AS t FINAL WHERE t.id NOT LIKE '%%-%%'`,
			`INSERT INTO observations
				SELECT * REPLACE (concat(id, '-%d') AS id, concat(trace_id, '-%[1]d') AS trace_id,
					start_time - INTERVAL %[1]d DAY AS start_time)
				FROM observations AS o FINAL WHERE o.start_time > now() - INTERVAL 12 HOUR`,
		} {
			if err := inst.DB.Exec(ctx, fmt.Sprintf(statement, day)); err != nil {
				return err
			}
		}
	}
	return inst.awaitMerges(ctx)
}

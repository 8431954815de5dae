//go:build !quick

package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/internal/client/kafka"
	"github.com/tracefold/tracefold/internal/ops/connect"
	"github.com/tracefold/tracefold/testenv"
)

func TestPartitionsGrowUnderLoad(t *testing.T) {
	t.Parallel()
	t.Run("up", func(t *testing.T) {
		t.Parallel()
		inst := startUp(t, brisk...)
		growUnderLoad(t, inst.as(t, inst.Project))
	})
	t.Run("serve", func(t *testing.T) {
		t.Parallel()
		inst := deploy(t, sharedServers())
		inst.serve(t, allRoles, brisk...)
		inst.serve(t, "processor,writer", brisk...)
		growUnderLoad(t, inst.as(t, inst.Project))
	})
}

func growUnderLoad(t *testing.T, c *tenant) {
	t.Helper()
	// Each of these entities gets a tag in every step, so a merge that was split would lack some.
	const keys = 24
	long, steps := c.tenant(t), 0
	step := func() {
		var events []obj
		for n := range keys {
			events = append(events, event("trace-create", time.Duration(steps)*time.Millisecond, obj{
				"id": fmt.Sprint("t", n), "tags": []string{fmt.Sprint("step ", steps)},
			}))
		}
		long.sendEvents(events...)
		steps++
	}
	names, client := c.kafka(t)
	admin := kadm.NewClient(client)
	l := startLoad(c)
	for _, count := range []int32{5, 7} {
		step()
		l.awaitMore(10)
		if count == 7 {
			// A growth that was interrupted after its first topic.
			_, err := admin.UpdatePartitions(t.Context(), int(count), names.Rows(row.EventsFull))
			noError(t, err)
			testenv.Eventually(t, patience, func() error {
				got := printed[connect.PartitionCounts](c, "partitions")
				if got != (connect.PartitionCounts{InUse: 5, Created: 7}) {
					return fmt.Errorf("the partition counts are %+v", got)
				}
				return nil
			})
		}
		for range 2 {
			wantPhrases(t, c.Run(t, "partitions", "grow", fmt.Sprint(count)), fmt.Sprint(count, " partitions"))
			step()
		}
		// The load goes on until the API uses the last partition, and a processor has committed there.
		testenv.Eventually(t, patience, func() error {
			step()
			time.Sleep(200 * time.Millisecond)
			commits, err := kafka.Commits(t.Context(), admin, names.Stage(kafka.Processor))
			if err == nil && commits[count-1].Offset == 0 {
				err = fmt.Errorf("nothing is committed in partition %d", count-1)
			}
			return err
		})
	}
	l.stopAndCheck()
	long.wantRows("SELECT length(tags), count() FROM traces FINAL WHERE $mine GROUP BY 1",
		fmt.Sprintf("%d|%d", steps, keys))
	for n := range 4 {
		if found := long.rawEvents(fmt.Sprint("t", n)); len(found.Events) != steps {
			t.Errorf("raw finds %d of %d events", len(found.Events), steps)
		}
	}
	c.wantComplaint("can only grow", "partitions", "grow", "6")
}

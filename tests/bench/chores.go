package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/tracefold/tracefold/internal/base/pace"
	"github.com/tracefold/tracefold/internal/base/row"
	"github.com/tracefold/tracefold/testenv"
)

// idleSample is how long the CPU of an idle installation is measured.
const idleSample = 5 * time.Second

// chore is work on the stored spans of the first tenant. It returns all its CPU for a span, in microseconds.
type chore struct {
	name string
	run  func(context.Context, *installation) (float64, error)
}

// chores run one after another on one installation, so deletion comes last.
var chores = []chore{
	{"export", func(ctx context.Context, inst *installation) (float64, error) {
		return inst.timeCommand(ctx, "export", inst.scope.TempDir())
	}},
	{"replay", func(ctx context.Context, inst *installation) (float64, error) {
		return inst.timeCommand(ctx, "replay")
	}},
	{"deletion", deleteHalf},
}

// timeCommand runs a command on all of the first tenant's spans, and counts the command's own CPU too.
func (inst *installation) timeCommand(ctx context.Context, args ...string) (float64, error) {
	args = append(args, "--project", inst.first.ID, "--from", "1d", "--to", "now")
	cmd := testenv.Command(inst.scope, inst.Env, args...)
	u, err := inst.measure(func() error {
		if output, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		return inst.finish(ctx)
	})
	if err != nil {
		return 0, err
	}
	return microsEach(u.cpu()+cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime(), inst.spans()), nil
}

// deleteHalf deletes half the traces, so that erasure has parts and objects to rewrite. The CPU is for a deleted span.
// An erasure mostly waits for ClickHouse to drop old parts, so what the processes use when idle is taken off.
func deleteHalf(ctx context.Context, inst *installation) (float64, error) {
	const doomed = row.EventsCore + " WHERE cityHash64(trace_id) % 2 = 0"
	spans, err := inst.count(ctx, "count()", doomed)
	if err != nil {
		return 0, err
	}
	traceIDs, err := inst.texts(ctx, "DISTINCT trace_id", doomed)
	if err != nil {
		return 0, err
	}
	if err := inst.dropOldPartsSoon(ctx); err != nil {
		return 0, err
	}
	idle, err := inst.measure(func() error {
		pace.Sleep(ctx, idleSample)
		return ctx.Err()
	})
	if err != nil {
		return 0, err
	}
	u, err := inst.measure(func() error {
		const mostInRequest = 1000
		requests := slices.Collect(slices.Chunk(traceIDs, mostInRequest))
		return each(ctx, len(requests), len(requests), func(ctx context.Context, n int) error {
			return inst.first.erase(ctx, requests[n])
		})
	})
	if err != nil {
		return 0, err
	}
	left, err := inst.count(ctx, "count()", row.EventsFull)
	if err == nil && left != inst.spans()-spans {
		err = fmt.Errorf("%d of %d spans were deleted, but %d are left", spans, inst.spans(), left)
	}
	idleCPU := time.Duration(float64(idle.cpu()) * ratio(u.took.Seconds(), idle.took.Seconds()))
	return microsEach(max(0, u.cpu()-idleCPU), spans), err
}

// dropOldPartsSoon shortens an erasure's wait for ClickHouse.
func (inst *installation) dropOldPartsSoon(ctx context.Context) error {
	for _, table := range spanTables {
		err := inst.DB.Exec(ctx, "ALTER TABLE "+table+` MODIFY SETTING old_parts_lifetime = 1,
			cleanup_delay_period = 1, max_cleanup_delay_period = 1, cleanup_delay_period_random_add = 0`)
		if err != nil {
			return err
		}
	}
	return nil
}

// erase deletes traces, and waits until their bytes are destroyed.
func (t *tenant) erase(ctx context.Context, traceIDs []string) error {
	var deletion struct{ DeletionID, State string }
	ask := func(method, path string, content []byte) error {
		answer, err := t.call(ctx, method, path, "application/json", content, http.StatusOK)
		if err != nil {
			return err
		}
		return json.Unmarshal(answer, &deletion)
	}
	content, err := json.Marshal(map[string][]string{"traceIds": traceIDs})
	if err == nil {
		err = ask(http.MethodDelete, "/api/public/traces", content)
	}
	for deadline := time.Now().Add(3 * stallTimeout); err == nil && deletion.State != "erased"; {
		if time.Now().After(deadline) {
			return fmt.Errorf("the deletion is still %s", deletion.State)
		}
		if !pace.Sleep(ctx, time.Second) {
			return ctx.Err()
		}
		err = ask(http.MethodGet, "/api/public/deletions/"+deletion.DeletionID, nil)
	}
	return err
}
